//! Two things that tokio's scheduler knows and has no function for.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::ptr;
use std::rc::Rc;
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};

use tokio::task::{LocalSet, yield_now};

/// Has the scheduler call `waker` once it has run its ready tasks and polled for I/O. On a thread
/// that runs no scheduler, calls it at once.
pub(super) fn defer(waker: &Waker) {
    let _pending = pin!(yield_now()).poll(&mut Context::from_waker(waker));
}

/// Whether `waker` is a tokio task's own, so that returning `Pending` returns to the scheduler.
/// A wrong `false` would cost only a little time.
#[inline]
pub(super) fn is_task_waker(waker: &Waker) -> bool {
    static TASK_VTABLE: LazyLock<usize> = LazyLock::new(task_vtable);
    vtable_of(waker) == *TASK_VTABLE
}

/// All tasks' wakers share one vtable. A `LocalSet` can poll a task here and now, with no runtime.
fn task_vtable() -> usize {
    let (tasks, vtable) = (LocalSet::new(), Rc::new(Cell::new(0)));
    let found = Rc::clone(&vtable);
    tasks.spawn_local(poll_fn(move |cx| {
        found.set(vtable_of(cx.waker()));
        Poll::Ready(())
    }));
    let _ready = pin!(tasks).poll(&mut Context::from_waker(Waker::noop()));
    vtable.get()
}

#[inline]
fn vtable_of(waker: &Waker) -> usize {
    ptr::from_ref(waker.vtable()).addr()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_a_tasks_own_waker_is_taken_for_one() {
        let in_task = tokio::spawn(poll_fn(|cx| Poll::Ready(is_task_waker(cx.waker()))));
        assert!(in_task.await.unwrap());
        assert!(!is_task_waker(Waker::noop()));
    }
}
