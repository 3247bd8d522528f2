//! One batch, from its first key until it ends.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use tokio::time::Instant;

use super::demand::Demand;
use super::timing::{self, MAX_ATTEMPTS, MAX_GATHER, NOMINEE_PATIENCE};
use super::waiters::{WaiterId, Waiters};
use super::{Effect, Effects, Step};
use crate::collapser::batch::Batch;
use crate::collapser::gate::Permit;
use crate::collapser::{Cause, Slot};
use crate::rt::Alarm;

pub(in crate::collapser) struct Schedule {
    pub(in crate::collapser) batch: Arc<Batch>,
    pub(in crate::collapser) tally: Tally,
    pub(super) waiters: Waiters,
    pub(super) demand: Demand,
    pub(super) alarm: Alarm,
    /// A copy, because every call writes to the count beside `batch.limits`.
    max_batch_size: usize,
    phase: Phase,
    /// Outlives `Phase::Running` when the runner stalls: it may come back before a successor does.
    run: Option<Run>,
    /// Kept through a take-over, or the successor would queue behind younger batches.
    permit: Option<Permit>,
}

#[derive(Clone, Copy)]
enum Phase {
    /// Waits for its period to pass.
    Gathering,
    /// Should leave, and one caller has been asked to start it. Any that is polled may.
    Due {
        since: Instant,
        nominee: WaiterId,
        /// The batch yields again if it has more callers than this. `None`: it yields no more.
        gathered: Option<usize>,
    },
    /// The nominee did not come, so every caller has been woken.
    Overdue {
        since: Instant,
    },
    /// Waits for a slot under `max_concurrent_batches`.
    Queued,
    Running,
}

struct Run {
    runner: WaiterId,
    /// The runner is inside the batch future now, which is no stall however long it takes.
    is_polling: bool,
    next_check: Instant,
    /// The first check that found the runner woken, unless it has been polled since.
    unanswered_since: Option<Instant>,
}

/// A runner has left a wake unanswered since this time.
#[derive(Clone, Copy)]
pub(in crate::collapser) struct Suspicion(Instant);

/// What a batch adds to its function's stats when it ends.
pub(in crate::collapser) struct Tally {
    pub(in crate::collapser) opened: Instant,
    pub(in crate::collapser) calls: u64,
    pub(in crate::collapser) merged: u64,
    pub(in crate::collapser) attempts: u8,
    /// When the batch function was first called, and with how many keys.
    pub(in crate::collapser) started: Option<(Instant, usize)>,
    /// How many more callers this batch left waiting in its scope than the last to end did.
    pub(in crate::collapser) backlog_change: isize,
}

impl Schedule {
    pub(super) fn new(batch: Arc<Batch>, opened: Instant, capacity: usize) -> Self {
        Self {
            max_batch_size: batch.limits.max_batch_size,
            batch,
            tally: Tally {
                opened,
                calls: 0,
                merged: 0,
                attempts: 0,
                started: None,
                backlog_change: 0,
            },
            waiters: Waiters::with_capacity(capacity),
            demand: Demand::default(),
            alarm: Alarm::default(),
            phase: Phase::Gathering,
            run: None,
            permit: None,
        }
    }

    #[inline]
    pub(super) fn add(&mut self, slot: Slot, waker: Waker) -> WaiterId {
        self.tally.calls += 1;
        self.tally.merged += u64::from(self.demand.add(slot));
        self.waiters.add(waker)
    }

    pub(super) fn is_full(&self) -> bool {
        self.demand.keys() >= self.max_batch_size
    }

    pub(super) fn is_overdue(&self) -> bool {
        matches!(self.phase, Phase::Overdue { .. })
    }

    /// Whether its callers have stalled for so long that a newcomer should not share the deadline.
    /// Reads the clock only when no timer is watching the batch.
    #[inline]
    pub(super) fn is_stale(&self, now: impl FnOnce() -> Instant) -> bool {
        let since = match self.phase {
            Phase::Due { since, .. } if self.waiters.len() == 1 => since,
            Phase::Overdue { since } => since,
            _ => return false,
        };
        now() - since > (self.batch.deadline - since) / 4
    }

    /// Has `waiter`, which is being polled, yield so that other ready callers can join.
    pub(super) fn gather(&mut self, waiter: WaiterId, since: Instant, effects: &mut Effects) {
        self.waiters.will_wake_itself(waiter, effects);
        self.phase = Phase::Due {
            since,
            nominee: waiter,
            gathered: Some(self.waiters.len()),
        };
    }

    /// Lets `waiter`, which is being polled, start the batch at once.
    pub(super) fn fill(&mut self, waiter: WaiterId, now: Instant) {
        self.phase = Phase::Due {
            since: now,
            nominee: waiter,
            gathered: None,
        };
    }

    /// Asks the youngest caller to start the batch: the oldest is the next to give up.
    fn nominate(&mut self, gathered: Option<usize>, now: Instant, effects: &mut Effects) {
        let nominee = self.waiters.youngest();
        self.waiters.wake(nominee, effects);
        self.phase = Phase::Due {
            since: now,
            nominee,
            gathered,
        };
    }

    pub(super) fn poll(
        &mut self,
        waiter: WaiterId,
        waker: &Waker,
        permit: &mut Option<Permit>,
        now: Instant,
        effects: &mut Effects,
    ) -> Result<Step, Cause> {
        if now >= self.batch.deadline {
            return Err(Cause::Timeout);
        }
        self.waiters.sleep(waiter, waker, effects);
        if let Some(run) = self.run.as_mut().filter(|run| run.runner == waiter) {
            run.is_polling = true;
            run.unanswered_since = None;
            self.phase = Phase::Running;
            return Ok(Step::Resume);
        }
        match self.phase {
            Phase::Gathering | Phase::Running => Ok(Step::Wait),
            Phase::Due {
                since,
                gathered: Some(gathered),
                ..
            } if self.waiters.len() > gathered && now < since + MAX_GATHER => {
                self.gather(waiter, since, effects);
                Ok(Step::Yield)
            }
            Phase::Due { .. } | Phase::Overdue { .. } | Phase::Queued => {
                self.start(waiter, permit, now)
            }
        }
    }

    fn start(
        &mut self,
        runner: WaiterId,
        permit: &mut Option<Permit>,
        now: Instant,
    ) -> Result<Step, Cause> {
        if self.tally.attempts == MAX_ATTEMPTS {
            return Err(Cause::Abandoned);
        }
        if self.permit.is_none() {
            self.permit = permit.take();
        }
        if let (Some(limit), None) = (self.batch.limits.max_concurrent_batches, &self.permit) {
            // Set before the caller asks, so that an offer that follows a refusal is not missed.
            self.phase = Phase::Queued;
            return Ok(Step::NeedSlot(limit));
        }
        self.tally.attempts += 1;
        self.tally.started.get_or_insert((now, self.demand.keys()));
        self.phase = Phase::Running;
        self.run = Some(Run {
            runner,
            is_polling: true,
            next_check: now + timing::watch_interval(&self.batch.limits),
            unanswered_since: None,
        });
        Ok(Step::Start(self.demand.subset()))
    }

    /// The batch future returned `Pending`.
    pub(super) fn suspend(&mut self) {
        if let Some(run) = &mut self.run {
            run.is_polling = false;
        }
    }

    pub(super) fn wake_runner(&mut self, effects: &mut Effects) {
        if let Some(run) = &self.run {
            self.waiters.wake(run.runner, effects);
        }
    }

    pub(super) fn slot_offered(&mut self, now: Instant, effects: &mut Effects) {
        if let Phase::Queued = self.phase {
            self.nominate(None, now, effects);
        }
    }

    /// Passes on the duties of a caller that has left, if it had any. Others remain.
    pub(super) fn hand_over(&mut self, left: WaiterId, now: Instant, effects: &mut Effects) {
        if self.run.take_if(|run| run.runner == left).is_some() {
            self.nominate(None, now, effects);
        } else if let Phase::Due {
            nominee, gathered, ..
        } = self.phase
            && nominee == left
        {
            self.nominate(
                gathered.map(|callers| callers.saturating_sub(1)),
                now,
                effects,
            );
        }
    }

    /// Lets a gathering batch go if its period has passed.
    pub(super) fn check_period(&mut self, period: Duration, now: Instant, effects: &mut Effects) {
        if matches!(self.phase, Phase::Gathering) && now >= self.tally.opened + period {
            // With no period left, the last batch has just returned: its callers may call again.
            self.nominate(period.is_zero().then_some(0), now, effects);
        }
    }

    /// Looks for a nominee or a runner that is not being polled.
    pub(super) fn check_callers(&mut self, now: Instant, effects: &mut Effects) {
        match (self.phase, &mut self.run) {
            (Phase::Due { since, .. }, _) if now >= since + NOMINEE_PATIENCE => {
                effects.extend(self.permit.take().map(Effect::Release));
                self.waiters.wake_all(effects);
                self.phase = Phase::Overdue { since };
            }
            (Phase::Running, Some(run)) if now >= run.next_check => {
                run.next_check = now + timing::watch_interval(&self.batch.limits);
                if let Some(since) = run.unanswered_since {
                    effects.push(Effect::Probe(Arc::clone(&self.batch), Suspicion(since)));
                } else if !run.is_polling && self.waiters.is_woken(run.runner) {
                    run.unanswered_since = Some(now);
                }
            }
            _ => {}
        }
    }

    /// The probe was queued after the runner's wake and has now run. A runner that still has not
    /// is stalled, unless it may be in the runtime's backlog, which the probe overtakes.
    pub(super) fn judge(
        &mut self,
        Suspicion(since): Suspicion,
        has_backlog: bool,
        now: Instant,
        effects: &mut Effects,
    ) {
        let is_excused = has_backlog && now < since + self.batch.limits.max_wait / 2;
        if let (Phase::Running, Some(run)) = (self.phase, &self.run)
            && run.unanswered_since == Some(since)
            && !is_excused
        {
            self.waiters.wake_all(effects);
            self.nominate(None, now, effects);
        }
    }

    /// When the batch must next be looked at, should no caller be polled before then.
    pub(super) fn next_alarm(&self, period: Duration) -> Option<Instant> {
        let is_alone = self.waiters.len() == 1;
        let is_open = self.batch.keys.get().is_none();
        let next = match (self.phase, &self.run) {
            (Phase::Gathering, _) => self.tally.opened + period,
            // A lone call starts no timer until it has to wait for the backend.
            (Phase::Due { .. }, _) if is_alone && is_open => return None,
            (Phase::Running, Some(run)) if is_alone && run.is_polling => return None,
            (Phase::Due { since, .. }, _) => since + NOMINEE_PATIENCE,
            (Phase::Running, Some(run)) if !is_alone || self.permit.is_some() => run.next_check,
            _ => self.batch.deadline,
        };
        Some(next.min(self.batch.deadline))
    }

    /// Frees the ended batch's timer and slot, then wakes its callers.
    pub(in crate::collapser) fn dismiss(self) {
        drop((self.alarm, self.permit));
        self.waiters.into_wakers().for_each(Waker::wake);
    }
}
