//! The states of a batch. [`Phase`] is about sending it, and [`Wait`] about its callers' patience.

use std::time::Instant;

use super::callers::CallerId;
use crate::observe::Cause;

#[derive(Clone, Copy, Debug)]
pub(super) enum Phase {
    /// Waits for its period to pass.
    Gathering,
    /// Should leave, and `nominee` has been asked to start it. Once it is to leave at once, any caller may.
    Due {
        since: Instant,
        nominee: CallerId,
        /// How many callers it had when the nominee last yielded. If more have joined since, others
        /// may be on their way, so it yields again. `None`: it is to leave at once.
        gathered: Option<usize>,
        /// Inherited from a lost runner, or the batch would queue behind younger ones.
        has_slot: bool,
    },
    /// The nominee did not come, so every caller has been woken. None has been polled `since`.
    Overdue {
        since: Instant,
    },
    /// Waits for a slot under `max_concurrent_batches`, or for its turn.
    Queued,
    Running(Run),
    /// Its callers may run the body. It is sent only if one of them finds no slot.
    Parked(Resend),
    /// It had fewer keys than `min_batch_size`, so its callers run their bodies in its place. It
    /// counts as in flight until they return or its deadline passes, since a body may hang.
    Unbatched {
        is_in_flight: bool,
        has_slot: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Resend {
    Whole,
    InHalves,
    /// It is down to one key, for which the body is less work.
    Never,
}

/// An attempt under way.
#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    pub(super) driver: Driver,
    pub(super) began: Instant,
    pub(super) has_slot: bool,
    /// A caller has been refused a slot while it ran, so it runs on though it is late.
    pub(super) is_relied_on: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Driver {
    Runner {
        id: CallerId,
        attention: Attention,
        next_check: Instant,
    },
    /// A task of its own, under `spawn`.
    Task,
}

/// How a runner stands with its batch future.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Attention {
    /// It is inside the future now, which is no stall however long it takes.
    Polling { is_woken: bool },
    /// It waits for the backend.
    Asleep,
    /// The backend woke it at this time.
    Woken(Instant),
    /// It was woken and has not come, though the runtime had time for it. Any other caller may take
    /// over, unless the runner comes back first.
    Stalled { woken: Instant, since: Instant },
}

impl Run {
    pub(super) fn runner(&self) -> Option<CallerId> {
        match self.driver {
            Driver::Runner { id, .. } => Some(id),
            Driver::Task => None,
        }
    }

    pub(super) fn attention(&self) -> Option<Attention> {
        match self.driver {
            Driver::Runner { attention, .. } => Some(attention),
            Driver::Task => None,
        }
    }

    pub(super) fn set_attention(&mut self, new: Attention) {
        if let Driver::Runner { attention, .. } = &mut self.driver {
            *attention = new;
        }
    }

    /// When the backend woke the runner, if the runner has not been polled since.
    pub(super) fn unanswered_wake(&self) -> Option<Instant> {
        match self.attention()? {
            Attention::Woken(woken) | Attention::Stalled { woken, .. } => Some(woken),
            Attention::Polling { .. } | Attention::Asleep => None,
        }
    }

    pub(super) fn is_polling(&self) -> bool {
        matches!(self.attention(), Some(Attention::Polling { .. }))
    }

    pub(super) fn is_stalled(&self) -> bool {
        matches!(self.attention(), Some(Attention::Stalled { .. }))
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Wait {
    /// Callers wait for the batch alone, up to this deadline.
    Until(Instant),
    /// The deadline has passed, so callers may run the body.
    Late(Late),
    /// Callers may run the body, for this other reason.
    Over(Cause),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Late {
    pub(super) deadline: Instant,
    /// When all callers were woken. That is after the deadline if the thread was busy.
    pub(super) noticed: Instant,
    /// The backend has been blamed. Until a caller acts on the deadline, the fault may be ours.
    pub(super) is_blamed: bool,
    /// Every caller that is being polled has had the time to ask for a slot.
    pub(super) is_settled: bool,
}

/// Why the batch function is called next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum NextSend {
    First,
    /// The runner was dropped or has stalled.
    Restart,
    Resend,
}
