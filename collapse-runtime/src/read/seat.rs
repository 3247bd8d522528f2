//! A call's membership of a batch, from joining to leaving.

use std::sync::Arc;

use super::batch::End;
use super::machine::{Arrival, CallerId, KeyIndex};
use super::partition::{Batch, Function, Newcomer, Partition};
use super::recent;
use crate::erased::Part;
use crate::rt::RuntimeId;

/// Dropping it leaves the batch, and passes on its duties.
pub(super) struct Seat {
    pub(super) batch: Arc<Batch>,
    pub(super) caller: CallerId,
    pub(super) key: KeyIndex,
}

impl Seat {
    pub(super) fn take(
        function: &'static Function,
        runtime: RuntimeId,
        scope: &[&dyn Part],
        mut newcomer: Newcomer<'_>,
    ) -> (Self, Arrival) {
        let serves = |batch: &Arc<Batch>| batch.partition.serves(function, runtime, scope);
        let mut recent = recent::batch().filter(serves);
        let mut agenda = None;
        let joined = loop {
            let found;
            let partition = match &recent {
                Some(batch) => &batch.partition,
                None => {
                    let new = |key| Partition::new(function, key);
                    found =
                        function
                            .partitions
                            .find_or_insert(&function.hasher, runtime, scope, new);
                    &found
                }
            };
            if let Some(joined) = partition.join(&mut newcomer, recent.as_ref(), &mut agenda) {
                break joined;
            }
            function.partitions.remove(partition);
            recent = None;
        };
        let batch = joined
            .batch
            .inspect(recent::remember)
            .or_else(|| recent.take());
        // Built first, so that the batch is left should anything below panic.
        let seat = Self {
            batch: batch.expect("the call joined the recent batch or another"),
            caller: joined.caller,
            key: joined.key,
        };
        if let Some(agenda) = &mut agenda {
            seat.batch.partition.carry_out(agenda);
        }
        seat.batch.span.link_caller(function.name());
        // It may hold the last of an ended batch's values, and a panic at the return leaks `seat`.
        drop(recent);
        (seat, joined.arrival)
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
        if !matches!(self.batch.end.get(), Some(End::Answered(..))) {
            self.leave();
        }
    }
}
