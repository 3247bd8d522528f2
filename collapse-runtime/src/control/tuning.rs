//! Every number that the controller goes by. Most times are parts of `max_wait`, so that they follow it.

use std::time::Duration;

/// A function sends this many batches of one key before lone calls run their bodies, so that a test
/// or a first run exercises the batch function.
pub(crate) const LONE_BATCHES: usize = 32;

/// The longest period is this part of the wait, which leaves a batch the rest to be answered in.
pub(super) const LONGEST_PERIOD: f64 = 0.25;

/// The period while the backend is congested, when batches are late anyway and fewer is what helps.
pub(super) const CONGESTED_PERIOD: f64 = 0.75;

/// A runtime with this many tasks in its global queue is milliseconds behind.
pub(super) const MANY_TASKS: usize = 1024;

/// A low guess at what a queued task takes, so that waiting for the queue adds less than it has.
pub(super) const TASK_TIME: Duration = Duration::from_micros(4);

/// A batch of fewer keys than this is mostly a round trip, and is never made smaller.
pub(super) const MANY_KEYS: usize = 128;

/// Overlap is tried only if the backend idles between batches for this part of a batch's time.
pub(super) const LEAST_GAP: f64 = 0.125;

/// It is first tried after this many such batches in a row, so that one burst of calls starts no trial.
pub(super) const FIRST_CYCLES: u32 = 4;

/// A trial spreads the keys of one batch over this many.
pub(super) const PARTS: u32 = 3;

/// It must serve this many more calls, or its further queries are for nothing.
pub(super) const LEAST_GAIN: f64 = 1.0 / 16.0;

/// A trial ends after this many batches, since the load may have grown until larger ones are better.
pub(super) const LONGEST_TRIAL: u32 = 1024;

/// The credit to start with. Waste of so few queries harms no backend.
pub(super) const ALLOWANCE: f64 = 16.0;

/// One batch costs a function this much at most, and a scope half of its credit if that is more. So it
/// takes several to suspend batching, and one sick scope cannot suspend the others.
pub(super) const GREATEST_LOSS: f64 = 4.0;

/// With each batch, credit moves this share of the way back to the allowance. So old merit cannot hide
/// a new fault, and rare failures never add up.
pub(super) const FADING: f64 = 1.0 / 32.0;

/// A batch that is late and then answers nobody pays this many times over. Its query may go on at the
/// server, and its callers have waited in vain.
pub(super) const LATE_PENALTY: f64 = 5.0;

/// Time is charged in units of at least this part of the wait. A shorter delay may be the scheduler's.
pub(super) const LEAST_UNIT: f64 = 0.02;

/// A probe is sent at least this often, so that batching resumes in the promised time.
pub(super) const LONGEST_PAUSE: Duration = Duration::from_secs(6);

/// How many bodies may run before any has been timed.
pub(crate) const FIRST_LIMIT: usize = 64;

/// The limit never falls below this, so that bodies go on being timed.
pub(super) const LOWEST_LIMIT: f64 = 2.0;

/// A queue in the backend of this part of the wait keeps it busy, and delays batches little.
pub(super) const HARMLESS_QUEUE: f64 = 0.1;

/// Chance alone can make one query this many times as slow as another.
pub(super) const CHANCE: u32 = 2;

/// An average moves this share of the way to each new time.
pub(super) const SMOOTHING: f64 = 0.125;

/// This many slow queries are more than bad luck.
pub(super) const SEVERAL: usize = 8;

/// So many bodies run before anything is concluded from their time. So few can harm no backend.
pub(super) const FIRST_BODIES: usize = 32;

/// Patience that made callers late is withdrawn for this many times as long as they waited, so that
/// one call in a hundred is late at most.
pub(super) const IMPATIENCE: u32 = 100;

/// The losses of this many idle scopes are remembered.
pub(super) const IDLE_SCOPES: usize = 32;
