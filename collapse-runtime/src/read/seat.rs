//! A call's membership of a batch, from joining to leaving.

use std::cell::RefCell;
use std::sync::{Arc, Weak};
use std::task::Waker;

#[cfg(all(test, collapse_loom))]
use loom::thread_local;

use super::batch::End;
use super::buffer::CallNumber;
use super::keys::Newcomer;
use super::machine::{Arrival, CallerId, KeyIndex};
use super::partition::{Batch, Buffer, Function, Joined, Partition};
use crate::erased::{Erased, Part};
use crate::rt::RuntimeId;

/// Dropping it leaves the batch, and passes on its duties.
pub(super) struct Seat {
    pub(super) batch: Arc<Batch>,
    pub(super) caller: CallerId,
    pub(super) key: KeyIndex,
}

/// A call in one of its batch's buffers. To do anything but read an answer, it takes its seat.
pub(super) struct Buffered {
    buffer: Arc<Buffer>,
    number: CallNumber,
}

pub(super) enum Entrance {
    Seated(Seat, Arrival),
    Buffered(Buffered),
}

// The last buffer that this thread used. It may have been merged, and may be for any function and scope.
thread_local! {
    // The model checker's macro has no `const` form.
    #[allow(clippy::missing_const_for_thread_local)]
    static OWN_BUFFER: RefCell<Weak<Buffer>> = RefCell::new(Weak::new());
}

/// Puts a call into a batch of its scope.
#[inline]
pub(super) fn enter(
    function: &'static Function,
    runtime: RuntimeId,
    scope: &[&dyn Part],
    mut newcomer: Newcomer<'_>,
) -> Entrance {
    let serves = |buffer: &Arc<Buffer>| buffer.batch.partition.serves(function, runtime, scope);
    let own = OWN_BUFFER.try_with(|own| own.borrow().upgrade());
    if let Some(buffer) = own.ok().flatten().filter(serves) {
        if let Some(number) = buffer.add(&mut newcomer) {
            buffer.batch.span.link_caller(function.name());
            return Entrance::Buffered(Buffered { buffer, number });
        }
    }
    enter_under_lock(function, runtime, scope, newcomer)
}

#[inline(never)]
fn enter_under_lock(
    function: &'static Function,
    runtime: RuntimeId,
    scope: &[&dyn Part],
    mut newcomer: Newcomer<'_>,
) -> Entrance {
    let mut agenda = None;
    let (_, joined) =
        function.enter_partition(runtime, scope, Partition::new, |partition, is_regular| {
            partition.join(&mut newcomer, is_regular, &mut agenda)
        });
    match joined {
        Joined::Buffered(buffer, number) => {
            let _ = OWN_BUFFER.try_with(|own| own.replace(Arc::downgrade(&buffer)));
            buffer.batch.span.link_caller(function.name());
            Entrance::Buffered(Buffered { buffer, number })
        }
        Joined::Seated {
            batch,
            caller,
            key,
            arrival,
        } => {
            // Built first, so that the batch is left should anything below panic.
            let seat = Seat { batch, caller, key };
            if let Some(agenda) = &mut agenda {
                seat.batch.carry_out(agenda);
            }
            seat.batch.span.link_caller(function.name());
            Entrance::Seated(seat, arrival)
        }
    }
}

impl Buffered {
    #[inline]
    pub(super) fn is_batch_answered(&self) -> bool {
        matches!(self.buffer.batch.end.get(), Some(End::Answered(..)))
    }

    #[inline]
    pub(super) fn answer(&self) -> Option<(&Erased, KeyIndex)> {
        let End::Answered(answers, _) = self.buffer.batch.end.get()? else {
            return None;
        };
        let (_, key) = self.buffer.position(self.number)??;
        Some((&**answers, key))
    }

    /// Whether it is still in its buffer, where there is nothing to do but wait for `waker`.
    pub(super) fn keeps_waiting(&self, waker: &Waker) -> bool {
        self.buffer.replace_waker(self.number, waker)
    }

    /// `None` if the batch has not taken it.
    pub(super) fn into_seat(self) -> Option<Seat> {
        let Self { buffer, number } = &self;
        if buffer.position(*number).is_none() {
            buffer.batch.merge_buffers();
        }
        let (caller, key) = buffer.position(*number).expect("it is merged")?;
        let batch = Arc::clone(&buffer.batch);
        Some(Seat { batch, caller, key })
    }
}

impl Seat {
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
