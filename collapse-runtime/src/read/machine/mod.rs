//! Every decision about one partition's batches: when they leave, who runs them, when their
//! callers may run the body, and what is sent again.
//!
//! Each event is a method that is given the time and lists [`Effect`]s. Nothing here reads a clock,
//! or touches a lock, an atomic, a waker, a timer or the user's code: batches, callers and keys are
//! numbers.

mod batch;
mod batches;
mod callers;
mod effect;
mod phase;
mod surroundings;
#[cfg(test)]
mod tests;
mod timing;

pub(super) use self::batches::Machine;
pub(super) use self::callers::{CallerId, Callers, Moves};
pub(crate) use self::callers::{KeyIndex, Want};
pub(super) use self::effect::{
    Arrival, AttemptId, BatchId, Effect, Effects, Ending, Release, Step, Suspicion, Tally, Trouble,
    WakeOrder,
};
pub(crate) use self::surroundings::Pacing;
