//! What a call comes to, with its types put back.

use std::task::{Context, Poll, ready};

use super::body::Body;
use super::key_errors::PerKey;
use super::output::Rejection;
use super::shape::Carries;
use super::table::{Answer, Table, copied, copier};
use crate::erased::unerase;
use crate::observe::Cause;
use crate::read::{self, Fetch, Turn};

pub enum Step<R, V, E> {
    Answer(R),
    /// For `on_error`.
    Error(E),
    /// For `on_missing = || ..`.
    Missing,
    /// For `on_timeout`.
    TimedOut,
    RunBody(Body<R, V>),
}

impl<R: Carries<V>, V: Clone + Send + Sync + 'static, E> Step<R, V, E> {
    /// Offers an answer that is not an error to the request cache.
    pub(super) fn remember(&self, call: &mut read::Call) {
        let Self::Answer(answer) = self else { return };
        if let Some(found) = answer.as_found() {
            call.remember(&copier(found));
        }
    }
}

/// Apart from `Wait`, so that functions with the same return type share one copy.
pub(super) fn poll_call<
    R: Carries<V>,
    V: Clone + Send + Sync + 'static,
    E: Rejection,
    P: PerKey<R>,
>(
    call: &mut read::Call,
    fetch: &mut dyn Fetch,
    cx: &mut Context<'_>,
) -> Poll<Step<R, V, E>> {
    let step = ready!(poll_step::<R, V, E, P>(call, fetch, cx));
    step.remember(call);
    Poll::Ready(step)
}

/// Leaves the request cache alone.
pub(super) fn poll_step<
    R: Carries<V>,
    V: Clone + Send + Sync + 'static,
    E: Rejection,
    P: PerKey<R>,
>(
    call: &mut read::Call,
    fetch: &mut dyn Fetch,
    cx: &mut Context<'_>,
) -> Poll<Step<R, V, E>> {
    let found = loop {
        let (table, want) = match ready!(call.poll(cx, fetch)) {
            Turn::Answered(table, want) => (table, want),
            Turn::Shared(answer) => break copied(&*answer),
            Turn::Rejected(error) => return Poll::Ready(Step::Error(E::unerase(error))),
            Turn::TimedOut => return Poll::Ready(Step::TimedOut),
            Turn::RunBody(run) => return Poll::Ready(Step::RunBody(Body::new(run, None))),
        };
        let Table::<V> { directory, values } = unerase(table);
        match directory.get(want.key) {
            Answer::Own(position) => {
                break Some(values.hand_out(position, !want.has_company));
            }
            Answer::Common(position) => break Some(values.hand_out(position, false)),
            Answer::Nothing => break None,
            Answer::Error(position) => match P::take(&*directory.errors[position as usize]) {
                Some(error) => return Poll::Ready(Step::Answer(error)),
                None => call.fall_back(Cause::Error),
            },
            Answer::MissingError => return Poll::Ready(Step::Missing),
            Answer::FallBack(cause) => call.fall_back(cause),
            Answer::NotSent => call.fall_back(Cause::Missing),
        }
    };
    Poll::Ready(Step::Answer(R::from_found(found)))
}
