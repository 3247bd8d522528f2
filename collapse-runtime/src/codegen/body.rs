//! Running the function's own body.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::naming::StopIfNamed;
use super::shape::{Carries, Shape};
use super::table::copier;
use super::verify::Check;
use crate::read::BodyRun;

/// A call's permission to run the body.
pub struct Body<R, V> {
    run: BodyRun,
    /// For a call that `verify` picked.
    check: Option<Box<Check>>,
    shape: PhantomData<Shape<R, V>>,
}

impl<R, V> Shape<R, V> {
    /// For a call that `when` keeps out of the batch.
    pub fn run_directly(self) -> Body<R, V> {
        Body::new(BodyRun::default(), None)
    }
}

impl<R, V> Body<R, V> {
    pub(super) fn new(run: BodyRun, check: Option<Box<Check>>) -> Self {
        let shape = PhantomData;
        Self { run, check, shape }
    }

    pub fn stop_if_named(&mut self) -> StopIfNamed
    where
        R: Carries<V>,
        V: Clone + Send + Sync + 'static,
    {
        StopIfNamed::new::<R, V>(|| self.run.take_cache_miss())
    }

    pub fn around<F: Future<Output = R>>(self, body: F) -> Running<F, R, V> {
        #[cfg(feature = "testing")]
        crate::observe::watch::note_body();
        Running {
            body,
            permission: self,
        }
    }
}

pin_project! {
    /// Not an `async fn`, which would hold the body twice.
    pub struct Running<F, R, V> {
        #[pin]
        body: F,
        permission: Body<R, V>,
    }
}

impl<F, R, V> Future for Running<F, R, V>
where
    F: Future<Output = R>,
    R: Carries<V>,
    V: Clone + Send + Sync + 'static,
{
    type Output = R;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<R> {
        let this = self.project();
        let marked = this.permission.run.mark_thread();
        let output = ready!(this.body.poll(cx));
        drop(marked);
        let run = std::mem::take(&mut this.permission.run);
        let found = output.as_found();
        if let Some(check) = &this.permission.check {
            check.compare(found);
        }
        match found {
            Some(found) => run.succeed(&copier(found)),
            None => run.fail(),
        }
        Poll::Ready(output)
    }
}
