//! Which batch futures this thread is inside.
//!
//! A call from within its own function's batch would wait for that batch, so it runs the body.

use std::cell::RefCell;
use std::ptr;

#[cfg(all(test, collapse_loom))]
use loom::thread_local;

/// Tells annotated functions apart by the address of their state, which is never freed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct FunctionId(usize);

impl FunctionId {
    #[inline]
    pub(crate) fn of<State>(state: &'static State) -> Self {
        Self(ptr::from_ref(state).addr())
    }
}

thread_local! {
    // The model checker's macro has no `const` form.
    #[allow(clippy::missing_const_for_thread_local)]
    static POLLING: RefCell<Vec<FunctionId>> = RefCell::new(Vec::new());
}

pub(crate) fn is_inside_batch_of(function: FunctionId) -> bool {
    any_polling(|polling| polling == function)
}

pub(crate) fn is_inside_a_batch() -> bool {
    any_polling(|_| true)
}

fn any_polling(is_match: impl Fn(FunctionId) -> bool) -> bool {
    let found = POLLING.try_with(|polling| polling.borrow().iter().copied().any(is_match));
    found.unwrap_or(false)
}

/// Marks the thread as inside a batch future until it is dropped.
pub(crate) struct InsideBatch(());

impl InsideBatch {
    pub(crate) fn of(function: FunctionId) -> Self {
        let _ = POLLING.try_with(|polling| polling.borrow_mut().push(function));
        Self(())
    }
}

impl Drop for InsideBatch {
    fn drop(&mut self) {
        let _ = POLLING.try_with(|polling| polling.borrow_mut().pop());
    }
}
