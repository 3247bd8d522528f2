//! Which batch functions and bodies this thread is inside.
//!
//! A call from within its own function's batch would wait for that batch, so it runs the body. A
//! call from within a body of its own function would queue behind that body, so it needs no slot.

use std::cell::RefCell;
use std::ptr;

#[cfg(all(test, collapse_loom))]
use loom::thread_local;

/// Tells annotated functions apart by the address of their state, which is never freed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct FunctionId(usize);

impl FunctionId {
    #[inline]
    pub(crate) fn of<State>(state: &'static State) -> Self {
        Self(ptr::from_ref(state).addr())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Inside {
    Batch(FunctionId),
    /// A body that has a slot.
    Body(FunctionId),
}

thread_local! {
    // The model checker's macro has no `const` form.
    #[allow(clippy::missing_const_for_thread_local)]
    static POLLING: RefCell<Vec<Inside>> = RefCell::new(Vec::new());
}

impl Inside {
    pub(crate) fn holds(self) -> bool {
        any_polling(|polling| polling == self)
    }

    /// Holds while `poll` runs.
    pub(crate) fn during<R>(self, poll: impl FnOnce() -> R) -> R {
        let _marked = self.mark();
        poll()
    }

    /// Holds until the result is dropped, which must be within the same poll.
    pub(crate) fn mark(self) -> Marked {
        let _ = POLLING.try_with(|polling| polling.borrow_mut().push(self));
        Marked(())
    }
}

pub(crate) fn is_inside_a_batch() -> bool {
    any_polling(|polling| matches!(polling, Inside::Batch(_)))
}

fn any_polling(is_match: impl Fn(Inside) -> bool) -> bool {
    let found = POLLING.try_with(|polling| polling.borrow().iter().copied().any(is_match));
    found.unwrap_or(false)
}

pub(crate) struct Marked(());

impl Drop for Marked {
    fn drop(&mut self) {
        let _ = POLLING.try_with(|polling| polling.borrow_mut().pop());
    }
}
