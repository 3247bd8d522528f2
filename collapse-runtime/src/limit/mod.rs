//! How many batches and bodies may run at once, and whether batching is worth trying.
//!
//! [`health`] and [`sizing`] decide, as pure functions of what they are told and when. [`gate`]
//! makes callers wait for slots. [`monitor`] joins the two for one scope, and [`body`] is what a
//! caller uses.

mod body;
mod body_times;
mod gate;
mod health;
mod line;
mod monitor;
mod sizing;

pub(crate) use self::body::{BodyPlace, BodySlot, Need, Prospect};
pub(crate) use self::gate::{Gates, Place, Slot};
pub(crate) use self::health::{Admission, Answer, Conditions, Lesson};
pub(crate) use self::monitor::{Monitor, Monitors, Owner};
