//! A call's membership of a batch, from joining to leaving.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

#[cfg(all(test, collapse_loom))]
use loom::thread_local;

use super::batch::End;
use super::keys::Newcomer;
use super::machine::{Arrival, CallerId, Want};
use super::partition::{Batch, Function, Joined, Partition};
use crate::erased::Part;
use crate::rt::RuntimeId;

/// Dropping it leaves the batch, and passes on its duties.
pub(super) struct Seat {
    pub(super) batch: Arc<Batch>,
    pub(super) caller: CallerId,
}

thread_local! {
    // The last batch whose buffer this thread found open. It may be of any function and scope.
    #[allow(clippy::missing_const_for_thread_local, reason = "loom has no `const` form")]
    static LAST_BATCH: RefCell<Weak<Batch>> = RefCell::new(Weak::new());
}

impl Seat {
    /// Joins the batch that this thread's last calls did, if that is of this scope and its buffer has room.
    pub(super) fn take_in_buffer(
        function: &'static Function,
        runtime: RuntimeId,
        scope: &[&dyn Part],
        newcomer: &mut Newcomer<'_>,
    ) -> Option<Self> {
        let batch = LAST_BATCH.try_with(|last| last.borrow().upgrade()).ok()??;
        if !batch.partition.serves(function, runtime, scope) {
            return None;
        }
        let caller = batch.buffer.add(newcomer)?;
        let seat = Self { batch, caller };
        seat.batch.welcome(function.name());
        Some(seat)
    }

    /// Joins a batch of the scope.
    pub(super) fn take(
        function: &'static Function,
        runtime: RuntimeId,
        scope: &[&dyn Part],
        mut newcomer: Newcomer<'_>,
    ) -> (Self, Arrival) {
        let mut agenda = None;
        let (_, joined) = function.enter_partition(runtime, scope, Partition::new, |partition| {
            partition.join(&mut newcomer, &mut agenda)
        });
        let Joined {
            batch,
            caller,
            arrival,
            is_buffering,
        } = joined;
        // Built first, so that the batch is left should anything below panic.
        let seat = Self { batch, caller };
        if is_buffering {
            let _ = LAST_BATCH.try_with(|last| last.replace(Arc::downgrade(&seat.batch)));
        }
        if let Some(agenda) = &mut agenda {
            seat.batch.carry_out(agenda);
        }
        seat.batch.welcome(function.name());
        (seat, arrival)
    }

    /// What it wanted of its batch, which must have ended.
    #[inline]
    pub(super) fn want(&self) -> Option<Want> {
        self.batch.last_callers.get()?.want(self.caller)
    }

    /// Whether its batch has ended. If that was split, it first moves to its half.
    #[inline]
    pub(super) fn has_ended(&mut self) -> bool {
        loop {
            let (halves, moves) = match self.batch.end.get() {
                Some(End::Split(halves, moves)) => (halves, moves),
                end => return end.is_some(),
            };
            let (half, caller) = moves[self.caller as usize];
            self.caller = caller;
            self.batch = Arc::clone(&halves[usize::from(half)]);
        }
    }

    #[cold]
    fn leave(&mut self) {
        while !self.has_ended() && !self.batch.leave(self.caller) {}
    }
}

impl Drop for Seat {
    #[inline]
    fn drop(&mut self) {
        if !matches!(self.batch.end.get(), Some(End::Answered(_))) {
            self.leave();
        }
    }
}
