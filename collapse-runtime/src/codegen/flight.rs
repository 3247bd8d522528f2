//! The typed edge of `single_flight`.

use std::hash::Hash;
use std::marker::PhantomData;
use std::ops::ControlFlow;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::{iter, mem};

use pin_project_lite::pin_project;

use super::naming::StopIfNamed;
use super::shape::{Carries, Shape};
use super::table::{copied, copier};
use crate::erased::{Compared, Erased, Part, unerase};
use crate::read::flight::{Call, Function, Run, Share, Turn};
use crate::rt::Mutex;

/// A method of the key, so that a mistake in the key hides the errors that follow from it.
pub trait JoinFlight: Hash + Eq + Clone + Send + Sync + 'static {
    /// The result must be awaited at once.
    fn collapser_join_flight<R, V, C>(
        self,
        function: &'static Function,
        scope: &[&dyn Part],
        _: &Errors<R, V, C>,
        waker: Waker,
    ) -> Follow<R, V, C> {
        let call = Call::new(function, scope, &Compared(&self), waker);
        // Not left to the return: Rust leaks a return value if a local's `Drop` panics.
        drop(self);
        Follow(call, PhantomData)
    }
}

impl<K: Hash + Eq + Clone + Send + Sync + 'static> JoinFlight for K {}

/// Gives the call's answer, or else its permission to run the body.
pub struct Follow<R, V, C>(Call, PhantomData<Shape<(R, C), V>>);

pub struct Permission(Run);

impl<R: Carries<V>, V: Clone + 'static, C: CopiesErrors<R>> Future for Follow<R, V, C> {
    type Output = ControlFlow<R, Permission>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let call = &mut self.get_mut().0;
        Poll::Ready(match ready!(call.poll(cx)) {
            Turn::Value(answer) => ControlFlow::Break(R::from_found(copied(answer))),
            Turn::Errors(copies) => match C::take(copies) {
                Some(error) => ControlFlow::Break(error),
                None => ControlFlow::Continue(Permission(call.run_alone())),
            },
            Turn::RunBody(run) => ControlFlow::Continue(Permission(run)),
        })
    }
}

/// How a leader's error reaches its followers.
pub trait CopiesErrors<R> {
    /// `None` if it does not.
    fn copies(&self, output: &R, count: usize) -> Option<Arc<Erased>>;
    fn take(copies: &Erased) -> Option<R>;
}

pub struct Uncopied;

impl<R> CopiesErrors<R> for Uncopied {
    fn copies(&self, _: &R, _: usize) -> Option<Arc<Erased>> {
        None
    }

    fn take(_: &Erased) -> Option<R> {
        None
    }
}

/// With `Clone` or with `on_error`. The lock spares the error from being `Sync`.
pub struct CopiedBy<F>(F);

impl<T, E: Send + 'static, F: Fn(&E) -> E> CopiesErrors<Result<T, E>> for CopiedBy<F> {
    fn copies(&self, output: &Result<T, E>, count: usize) -> Option<Arc<Erased>> {
        let errors = iter::repeat_n(output.as_ref().err()?, count).map(&self.0);
        Some(Arc::new(Mutex::new(Vec::from_iter(errors))))
    }

    fn take(copies: &Erased) -> Option<Result<T, E>> {
        unerase::<Mutex<Vec<E>>>(copies).lock().pop().map(Err)
    }
}

/// A function's way to copy its errors.
pub struct Errors<R, V, C>(C, PhantomData<Shape<R, V>>);

/// An inherent method is tried first, so this is the one for an error that is `Clone`.
impl<T, E: Clone + Send + 'static, V> Shape<Result<T, E>, V> {
    #[expect(clippy::type_complexity, reason = "only generated code sees it")]
    pub fn errors(self) -> Errors<Result<T, E>, V, CopiedBy<fn(&E) -> E>> {
        Errors(CopiedBy(E::clone), PhantomData)
    }
}

pub trait UncopiedErrors<R, V>: Sized {
    fn errors(self) -> Errors<R, V, Uncopied> {
        Errors(Uncopied, PhantomData)
    }
}

impl<R, V> UncopiedErrors<R, V> for Shape<R, V> {}

#[diagnostic::on_unimplemented(
    message = "`on_error` copies an error for other callers, but `{Self}` has none that they can be sent",
    label = "this needs a `Result` whose error is `Send + 'static`",
    note = "remove `on_error`, and each caller runs the body after an error"
)]
pub trait CopiedOnError: Sized {
    type Error;
    /// A tuple of one: the way to copy errors.
    type Checked<V, F>;

    fn errors<V, F>(_: Shape<Self, V>, copy: F) -> Self::Checked<V, F>
    where
        F: Fn(&Self::Error) -> Self::Error;
}

#[diagnostic::do_not_recommend]
impl<T, E: Send + 'static> CopiedOnError for Result<T, E> {
    type Error = E;
    type Checked<V, F> = (Errors<Self, V, CopiedBy<F>>,);

    fn errors<V, F>(_: Shape<Self, V>, copy: F) -> Self::Checked<V, F> {
        (Errors(CopiedBy(copy), PhantomData),)
    }
}

impl<R, V, C> Errors<R, V, C> {
    /// `None` for a call that `when` keeps out of any flight.
    pub fn lead(self, permission: Option<Permission>) -> Lead<R, V, C> {
        let run = permission.map_or_else(Run::default, |permission| permission.0);
        Lead { run, errors: self }
    }
}

pub struct Lead<R, V, C> {
    run: Run,
    errors: Errors<R, V, C>,
}

impl<R: Carries<V>, V: Clone + Send + Sync + 'static, C> Lead<R, V, C> {
    pub fn stop_if_named(&mut self) -> StopIfNamed {
        StopIfNamed::new::<R, V>(|| self.run.take_cache_miss())
    }

    pub fn around<F: Future<Output = R>>(self, body: F) -> Leading<F, R, V, C> {
        #[cfg(feature = "testing")]
        crate::observe::watch::note_body();
        Leading { body, lead: self }
    }
}

pin_project! {
    /// The body is dropped first, so that a successor finds its connection free.
    pub struct Leading<F, R, V, C> {
        #[pin]
        body: F,
        lead: Lead<R, V, C>,
    }
}

impl<F, R, V, C> Future for Leading<F, R, V, C>
where
    F: Future<Output = R>,
    R: Carries<V>,
    V: Clone + Send + Sync + 'static,
    C: CopiesErrors<R>,
{
    type Output = R;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<R> {
        let (mut this, mut polled) = (self.project(), Poll::Pending);
        let Lead { run, errors } = this.lead;
        run.poll(cx, &mut |cx| polled = this.body.as_mut().poll(cx));
        let (output, run) = (ready!(polled), mem::take(run));
        match output.as_found() {
            Some(found) => run.finish(&Share::Value(&copier(found))),
            None => run.finish(&Share::Error(&|count| errors.0.copies(&output, count))),
        }
        Poll::Ready(output)
    }
}
