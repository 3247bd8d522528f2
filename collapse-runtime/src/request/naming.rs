//! Finding the cache entry of a call without making the call.
//!
//! Only the annotated function can work out a call's scope and key, and in a trait impl the attribute
//! can add no method that would. So the call is polled once on a thread that is marked as *naming*. It
//! then goes as far as the cache, forgets its entry, and stops before its body.

use std::any::Any;
use std::cell::RefCell;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};

use tokio::task::coop::unconstrained;

use super::current::Request;
use super::lookup::CacheMiss;
use crate::erased::Erased;

/// Puts a value into the form that the cache keeps. `None` if the function has values of another type.
pub(crate) type ToAnswer = fn(&dyn Any) -> Option<Arc<Erased>>;

/// What a call has told of itself.
#[derive(Default)]
pub(super) struct Named {
    /// `None` if the call would not use the cache.
    pub(super) entry: Option<Box<CacheMiss>>,
    pub(super) to_answer: Option<ToAnswer>,
}

thread_local! {
    static NAMED: RefCell<Option<Named>> = const { RefCell::new(None) };
}

/// `None` outside a request scope, where `call` is not polled.
pub(super) fn name(call: impl IntoFuture) -> Option<Named> {
    /// Unmarks the thread, also if the call panics.
    struct Restore(Option<Named>);

    impl Drop for Restore {
        fn drop(&mut self) {
            NAMED.replace(self.0.take());
        }
    }

    Request::current()?;
    let _restore = Restore(NAMED.replace(Some(Named::default())));
    // With the task's budget spent, a wrapper that takes one of tokio's locks would stop there.
    let call = pin!(unconstrained(call.into_future()));
    let _ = call.poll(&mut Context::from_waker(Waker::noop()));
    NAMED.take()
}

pub(crate) fn is_naming() -> bool {
    NAMED.try_with(|named| named.borrow().is_some()) == Ok(true)
}

/// The call that is being named has come to its body, with the entry that its answer would fill.
pub(crate) fn report(mut entry: Option<Box<CacheMiss>>, to_answer: ToAnswer) {
    NAMED.with_borrow_mut(|named| {
        if let Some(named) = named.as_mut().filter(|it| it.to_answer.is_none()) {
            (named.entry, named.to_answer) = (entry.take(), Some(to_answer));
        }
    });
}
