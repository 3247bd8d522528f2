//! Where a call that is given to `request::forget` or `request::prime` stops.

use std::any::Any;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::shape::Carries;
use super::table::copier;
use crate::erased::Erased;
use crate::request::{self, CacheMiss};

/// Awaited before the body under `request_cache`. It never ends for a call that is only being named.
pub struct StopIfNamed(bool);

impl StopIfNamed {
    pub(super) fn new<R, V>(entry: impl FnOnce() -> Option<Box<CacheMiss>>) -> Self
    where
        R: Carries<V>,
        V: Clone + Send + Sync + 'static,
    {
        let is_named = request::is_naming();
        if is_named {
            request::report(entry(), to_answer::<R, V>);
        }
        Self(is_named)
    }
}

impl Future for StopIfNamed {
    type Output = ();

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<()> {
        match self.0 {
            true => Poll::Pending,
            false => Poll::Ready(()),
        }
    }
}

fn to_answer<R, V>(value: &dyn Any) -> Option<Arc<Erased>>
where
    R: Carries<V>,
    V: Clone + Send + Sync + 'static,
{
    let found = match value.downcast_ref::<Option<V>>() {
        Some(found) if R::IS_OPTIONAL => found.as_ref(),
        _ => Some(value.downcast_ref()?),
    };
    Some(copier(found)())
}
