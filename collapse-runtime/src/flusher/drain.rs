//! Waiting for all that was accepted, and reporting what was lost: flush and shutdown.

use std::error::Error;
use std::fmt::{self, Debug, Display, Formatter};

use super::Failure;
use super::ending::{Losses, losses_after};
use super::lane::{Lane, Mark};
use super::lanes::Lanes;

/// A wait for the items that the lanes held when it began. Later items cannot prolong it.
pub(super) struct Drain<'a, T, O, E> {
    lanes: &'a [Lane<T, O, E>],
    marks: Vec<Mark<O, E>>,
}

impl<'a, T, O, E> Drain<'a, T, O, E> {
    /// Marks every lane before waiting for any, so that they drain side by side.
    pub(super) fn begin(lanes: &'a Lanes<T, O, E>) -> Self {
        Self {
            lanes: &lanes.all,
            marks: lanes.all.iter().map(Lane::flush).collect(),
        }
    }

    pub(super) async fn wait(&mut self) {
        for mark in &mut self.marks {
            if let Some(last) = &mark.last {
                mark.losses = losses_after(last).await.clone();
            }
        }
    }

    /// Failures count as reported only now, so that a cancelled flush swallows none.
    pub(super) fn end_flush(self) -> Result<(), FlushError<E>> {
        let mut losses = Losses::NONE;
        for (lane, mark) in self.lanes.iter().zip(self.marks) {
            losses.add(&mark.losses, mark.reported);
            lane.acknowledge(mark.losses.failed);
        }
        if losses.any() {
            Err(FlushError { losses })
        } else {
            Ok(())
        }
    }

    /// Abandons whatever the closed lanes still hold, which after a whole `wait` is nothing.
    pub(super) fn end_shutdown(self) -> Result<(), ShutdownError<T, E>> {
        let mut error = ShutdownError {
            losses: Losses::NONE,
            in_flight: 0,
            unhandled: Vec::new(),
        };
        for (lane, mark) in self.lanes.iter().zip(self.marks) {
            let remains = lane.reclaim();
            error.losses.add(&remains.losses, mark.reported);
            error.in_flight += remains.in_flight as u64;
            error.unhandled.extend(remains.leftovers);
        }
        if error.losses.any() || error.in_flight > 0 {
            Err(error)
        } else {
            Ok(())
        }
    }
}

/// Some of the items that a [`flush`](super::Flusher::flush) covers were not handled.
#[derive(Debug)]
pub struct FlushError<E> {
    losses: Losses<E>,
}

impl<E> FlushError<E> {
    /// How many items failed.
    pub fn failed(&self) -> u64 {
        self.losses.failed
    }

    /// How many items were given up because a shutdown timed out or the runtime ended.
    pub fn abandoned(&self) -> u64 {
        self.losses.abandoned
    }

    /// Why one of the failed batches failed, if any did.
    pub fn failure(&self) -> Option<&Failure<E>> {
        self.losses.cause.as_ref()
    }
}

impl<E: Display> Display for FlushError<E> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        describe(f, "flush", &self.losses, 0)
    }
}

impl<E: Debug + Display> Error for FlushError<E> {}

/// A shutdown left some accepted items unhandled. It holds those that can be handed back.
pub struct ShutdownError<T, E> {
    losses: Losses<E>,
    in_flight: u64,
    unhandled: Vec<T>,
}

impl<T, E> ShutdownError<T, E> {
    /// How many items failed, not counting those that a `flush` has reported.
    pub fn failed(&self) -> u64 {
        self.losses.failed
    }

    /// How many items were given up because a shutdown timed out or the runtime ended.
    pub fn abandoned(&self) -> u64 {
        self.losses.abandoned
    }

    /// How many items the handler still had when time ran out. It goes on, and may yet write them.
    pub fn in_flight(&self) -> u64 {
        self.in_flight
    }

    /// Why one of the failed batches failed, if any did.
    pub fn failure(&self) -> Option<&Failure<E>> {
        self.losses.cause.as_ref()
    }

    /// Takes the abandoned items, each lane's in order: those that were queued or waited to be sent again.
    /// If several calls shut the Flusher down, only one gets each item.
    pub fn into_inner(self) -> Vec<T> {
        self.unhandled
    }
}

impl<T, E: Debug> Debug for ShutdownError<T, E> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShutdownError")
            .field("losses", &self.losses)
            .field("in_flight", &self.in_flight)
            .finish_non_exhaustive()
    }
}

impl<T, E: Display> Display for ShutdownError<T, E> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        describe(f, "shutdown", &self.losses, self.in_flight)
    }
}

impl<T, E: Debug + Display> Error for ShutdownError<T, E> {}

fn describe<E: Display>(
    f: &mut Formatter<'_>,
    call: &str,
    losses: &Losses<E>,
    in_flight: u64,
) -> fmt::Result {
    write!(f, "{call} left items unhandled")?;
    let counts = [
        (losses.abandoned, "abandoned"),
        (in_flight, "still with the handler"),
        (losses.failed, "failed"),
    ];
    let mut separator = ':';
    for (count, fate) in counts.into_iter().filter(|&(count, _)| count > 0) {
        write!(f, "{separator} {count} {fate}")?;
        separator = ',';
    }
    losses
        .cause
        .as_ref()
        .map_or(Ok(()), |cause| write!(f, " ({cause})"))
}
