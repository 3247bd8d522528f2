//! `verify`: a sample of calls also runs the body, and compares its answer with the batch's.
//!
//! The body runs after the batch has answered, and only its answer leaves the call.

use std::any::Any;
use std::sync::atomic::Ordering::Relaxed;

use super::shape::Shape;
use crate::observe::Telemetry;
use crate::read::Function;
use crate::rt::{self, unwind};

#[diagnostic::on_unimplemented(
    message = "`verify` compares the batch's value with the body's, but `{Self}` is not `PartialEq`",
    label = "this needs `==`",
    note = "add `#[derive(PartialEq)]` to the type, or remove `verify`"
)]
pub trait VerifiedValue: Sized {
    fn sampler<R>(function: &'static Function, shape: Shape<R, Self>) -> Sampler<Self>;
}

#[diagnostic::do_not_recommend]
impl<V: PartialEq + Clone + Send + Sync + 'static> VerifiedValue for V {
    fn sampler<R>(function: &'static Function, _: Shape<R, V>) -> Sampler<V> {
        let keep = |value: &V| Box::new(value.clone()) as _;
        Sampler { function, keep }
    }
}

/// Picks the calls to verify.
pub struct Sampler<V> {
    function: &'static Function,
    keep: fn(&V) -> Box<dyn BatchValue>,
}

impl<V> Sampler<V> {
    /// Counts a call. While the setting is 0, this only reads it.
    pub(super) fn is_due(&self) -> bool {
        let one_in = self.function.settings.verify();
        one_in != 0 && is_picked(self.function.verifiable_calls.fetch_add(1, Relaxed), one_in)
    }

    pub(super) fn needs_a_turn(&self) -> bool {
        self.function.settings.max_requests_per_second().is_some()
    }

    /// `found` is `None` for an error, as from `Carries::as_found`.
    pub(super) fn check_against(&self, found: Option<Option<&V>>) -> Box<Check> {
        Box::new(Check {
            telemetry: &self.function.telemetry,
            batch: found.map(|found| found.map(self.keep)),
        })
    }
}

/// Picks one call from each run of `one_in`, at a place that varies. With a fixed place, requests
/// that each make the same calls in the same order could have only their first call checked.
fn is_picked(call: usize, one_in: usize) -> bool {
    const SCATTER: u64 = 0x9E37_79B9_7F4A_7C15;
    let (run, place) = (call / one_in, call % one_in);
    ((run as u64).wrapping_mul(SCATTER) >> 32) as usize % one_in == place
}

trait BatchValue: Send + Sync {
    fn equals(&self, body: &dyn Any) -> bool;
}

impl<V: PartialEq + Send + Sync + 'static> BatchValue for V {
    fn equals(&self, body: &dyn Any) -> bool {
        body.downcast_ref() == Some(self)
    }
}

/// The batch's answer, held while the body runs. An error is not kept, since it need not be `Send`.
pub(super) struct Check {
    telemetry: &'static Telemetry,
    batch: Option<Option<Box<dyn BatchValue>>>,
}

impl Check {
    pub(super) fn compare<V: 'static>(&self, body: Option<Option<&V>>) {
        self.compare_erased(match body {
            Some(Some(value)) => Some(Some(value)),
            Some(None) => Some(None),
            None => None,
        });
    }

    fn compare_erased(&self, body: Option<Option<&dyn Any>>) {
        let mismatch = match (&self.batch, body) {
            // The caller would not see a panic in `==` without the attribute.
            (Some(Some(batch)), Some(Some(body))) => match unwind::catch(|| batch.equals(body)) {
                Ok(true) => None,
                Ok(false) | Err(_) => Some(("a value", "another value")),
            },
            (batch, body) => Some((kind(batch), kind(&body))).filter(|(batch, body)| batch != body),
        };
        #[cfg(feature = "testing")]
        if let Some((batch, body)) = mismatch {
            let problem = format!("it gave {batch} where the body gave {body}");
            crate::observe::watch::note_failure(self.telemetry.name(), &problem);
        }
        self.telemetry.count_verified(mismatch, rt::now());
    }
}

/// All that the log says of an answer.
fn kind<T>(found: &Option<Option<T>>) -> &'static str {
    match found {
        Some(Some(_)) => "a value",
        Some(None) => "nothing",
        None => "an error",
    }
}
