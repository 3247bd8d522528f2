//! One caller's way to a slot for its body.

use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use super::gate::{Gate, Place, Slot};
use super::monitor::{Learnt, Monitor};
use super::sizing::Start;

/// Enough for a lone caller to run its body when its wait times out, and to keep bodies timed.
const TRICKLE_LIMIT: usize = 2;

/// Why a caller wants a slot, and on what terms.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Need {
    pub(crate) prospect: Prospect,
    /// It takes a slot only if this many are free. Above 1, it does not queue.
    pub(crate) room: usize,
}

/// What else may answer the caller.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Prospect {
    None,
    /// Its batch is being sent again.
    Resend,
    /// Its batch is late, but does not seem hung.
    LateBatch,
}

impl Need {
    /// That of a caller with no batch to wait for.
    pub(crate) const PLAIN: Self = Self {
        prospect: Prospect::None,
        room: 1,
    };
}

#[derive(Clone, Copy, PartialEq)]
enum Which {
    Written,
    Adaptive,
    Trickle,
}

pub(crate) struct BodyPlace {
    monitor: Arc<Monitor>,
    /// The gate is chosen afresh each time, since settings and health change while callers queue.
    place: Option<(Which, Place)>,
}

impl BodyPlace {
    pub(crate) fn new(monitor: Arc<Monitor>) -> Self {
        let place = None;
        Self { monitor, place }
    }

    /// Takes a slot, or has `waker` woken when one is free.
    pub(crate) fn enter(&mut self, need: Need, waker: &Waker) -> Option<BodySlot> {
        let monitor = &self.monitor;
        let written = monitor.owner.settings.max_concurrent_fallbacks();
        let (which, limit, lease, may_queue) = monitor.update(|learnt, max_wait, now| {
            if need.prospect == Prospect::Resend {
                learnt.sizing.note_resend();
            }
            let (health, lease) = (&learnt.health, learnt.health.lease(max_wait, now));
            let is_congested = health.bodies.is_congested(max_wait, now);
            let trickle = |may_queue| (Which::Trickle, TRICKLE_LIMIT, lease, may_queue);
            match (written, need.prospect) {
                (Some(limit), _) => (Which::Written, limit, max_wait, true),
                // Bodies would not beat the late batch. A few still try, to keep them timed, but nobody
                // queues: a body that began later would be even less likely to win.
                (_, Prospect::LateBatch) if is_congested || !health.hedging_pays(max_wait, now) => {
                    trickle(false)
                }
                (_, Prospect::LateBatch) if health.needs_scouts() => trickle(true),
                (_, Prospect::Resend) if is_congested => trickle(true),
                _ => (Which::Adaptive, learnt.sizing.limit(), lease, true),
            }
        });
        let kept = self.place.take().filter(|(old, _)| *old == which);
        let new = || (which, gate(monitor, which).place());
        let (_, place) = self.place.insert(kept.unwrap_or_else(new));
        let waker = (need.room == 1 && may_queue).then_some(waker);
        let slot = place.try_enter(limit, need.room, lease, waker);

        // A refusal is news too: it may be what suspends batching.
        monitor.update(|learnt, _, now| {
            let slot = slot?;
            learnt.health.bodies.began(now);
            let is_sized = which == Which::Adaptive;
            let start = is_sized.then(|| learnt.sizing.body_began(slot.in_use, now));
            Some(BodySlot {
                monitor: Arc::clone(monitor),
                began: now,
                start,
                is_ok: None,
                _slot: slot,
            })
        })
    }

    /// Leaves the queue, and keeps the turn.
    pub(crate) fn withdraw(&self) {
        self.place.iter().for_each(|(_, place)| place.withdraw());
    }
}

fn gate(monitor: &Monitor, which: Which) -> Arc<Gate> {
    let written = || monitor.owner.monitors.written.gate(&monitor.runtime);
    Arc::clone(match which {
        Which::Written => monitor.written.get_or_init(written),
        Which::Adaptive => &monitor.adaptive,
        Which::Trickle => &monitor.trickle,
    })
}

/// Held while a body runs. Dropping it tells the scope how that went, then frees the slot.
pub(crate) struct BodySlot {
    monitor: Arc<Monitor>,
    began: Instant,
    /// `None` unless the slot is one of those that [`super::sizing`] counts.
    start: Option<Start>,
    /// `None` until the body returns.
    is_ok: Option<bool>,
    _slot: Slot,
}

impl BodySlot {
    pub(crate) fn body_returned(&mut self, is_ok: bool) {
        self.is_ok = Some(is_ok);
    }
}

impl Drop for BodySlot {
    fn drop(&mut self) {
        self.monitor
            .update(|Learnt { health, sizing }, max_wait, now| {
                let Some(is_ok) = self.is_ok else {
                    health.bodies.left();
                    return self
                        .start
                        .into_iter()
                        .for_each(|start| sizing.body_dropped(start));
                };
                let took = now - self.began;
                health.body_returned(took, is_ok, max_wait, now);
                if let Some(start) = self.start {
                    sizing.body_returned(start, took, &mut health.bodies, max_wait, now);
                }
            });
    }
}
