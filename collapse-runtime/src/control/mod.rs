//! The controller: whether batches are worth sending, how long to wait for one, and how many bodies
//! may run. It serves reads and writes alike. `docs/controller.md` gives the reason for each rule.
//!
//! It is pure: it is told what became of each query and when, and has no clock, lock or user code.

mod controller;
mod credit;
mod level;
mod limit;
mod overlap;
mod period;
mod quota;
#[cfg(test)]
mod tests;
mod times;
mod tuning;

pub(crate) use self::controller::{Controller, ScopeId};
pub(crate) use self::credit::Admission;
pub(crate) use self::level::{Body, Conditions, Ending, Lesson, Role};
pub(crate) use self::period::period;
pub(crate) use self::quota::{MOST_TRIES, Pauses, spacing};
pub(crate) use self::tuning::{FIRST_LIMIT, LONE_BATCHES};
