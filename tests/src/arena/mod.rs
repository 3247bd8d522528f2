//! Runs one load against a modelled backend, with the attribute and without, and compares the two.
//!
//! The clock is paused and all chance is seeded, so a run gives the same figures on any machine.
//! Times are whole milliseconds since the run began. The attribute has its default settings.

mod backend;
mod capacity;
mod cases;
mod functions;
mod load;
mod quota;
mod random;
mod record;
mod scenario;
mod trial;

pub use self::cases::cases;
pub use self::load::Mode;
pub use self::quota::{Client, Quota, QuotaRecord};
pub use self::random::random_case;
pub use self::record::{Record, Sample};
pub use self::scenario::{Fault, Load, Scenario, SlowKeys};
pub use self::trial::{Case, MAX_WAIT_MS, Recovery, Requirement, Trial};
