//! Makes batches and bodies wait for their turn.
//!
//! [`gate`] hands out slots under a limit. [`monitor`] puts a function's controller behind a lock,
//! with its gates, and [`monitors`] finds the one for a runtime. A scope reaches it by a [`link`].
//! [`body`] is what a caller uses. [`pace`] spaces requests out, for a service with a quota.

mod body;
mod gate;
mod line;
mod link;
mod monitor;
mod monitors;
mod pace;

pub(crate) use self::body::{BodyPlace, BodySlot};
pub(crate) use self::gate::{Place, Slot};
pub(crate) use self::link::Link;
pub(crate) use self::monitor::{Monitor, Owner};
pub(crate) use self::monitors::Monitors;
pub(crate) use self::pace::{BodyPace, Pace};
