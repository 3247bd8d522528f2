//! `retry_after`: a call whose batch is refused joins another, so that small batches become full ones.

use std::pin::Pin;
use std::task::{Context, Poll};

use super::step::Step;
use crate::read::{self, AfterRefusal};

/// What a call keeps from one batch to the next.
#[derive(Default)]
pub struct Tries(read::Tries);

impl Tries {
    pub fn wait<W>(&mut self, wait: W) -> Retrying<'_, W> {
        let tries = &mut self.0;
        Retrying { wait, tries }
    }
}

/// The future of a call that has joined a batch.
pub(super) trait WaitsForBatch: Unpin {
    fn call(&mut self) -> &mut read::Call;
}

/// Gives `None` if the call is to join again.
pub struct Retrying<'a, W> {
    wait: W,
    tries: &'a mut read::Tries,
}

impl<R, V, E, W> Future for Retrying<'_, W>
where
    W: WaitsForBatch + Future<Output = Step<R, V, E>>,
{
    type Output = Option<W::Output>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { wait, tries } = self.get_mut();
        loop {
            if let Poll::Ready(step) = Pin::new(&mut *wait).poll(cx) {
                return Poll::Ready(Some(step));
            }
            match wait.call().after_refusal(tries, cx.waker()) {
                AfterRefusal::NotRefused => return Poll::Pending,
                AfterRefusal::JoinAgain => return Poll::Ready(None),
                AfterRefusal::TimedOut => return Poll::Ready(Some(Step::TimedOut)),
                AfterRefusal::GaveUp => {}
            }
        }
    }
}
