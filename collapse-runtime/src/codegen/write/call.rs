//! The futures that an annotated function awaits: its batch, and then perhaps its body.

use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::batch::{FailingWith, WriterOf, unbox};
use crate::codegen::shape::Shape;
use crate::codegen::site::Site;
use crate::erased::ONE_TYPE;
use crate::write::{BodyRun, Call, Partition, Turn, Visit};

pub type WriteSite = Site<Partition>;

/// A method of the item, so that a mistake in the item hides the errors that follow from it.
pub trait JoinWrites: Sized + Send + Sync + 'static {
    /// `new_writer` copies the caller's `self` and arguments. Most calls need not call it.
    fn collapser_write<R, E>(
        self,
        visit: Visit,
        weight: usize,
        _: Shape<R, R>,
        new_writer: impl Fn(WriterOf<Self, R>) -> FailingWith<E>,
    ) -> WaitForWrite<Self, R, E> {
        let new_writer = || new_writer(WriterOf(PhantomData)).0;
        let call = Call::join(visit, Box::new(self), weight, None, &new_writer);
        WaitForWrite(call, ClearsCache, PhantomData)
    }
}

impl<T: Send + Sync + 'static> JoinWrites for T {}

pub struct WaitForWrite<T, R, E>(Call, ClearsCache, PhantomData<fn(T, R) -> E>);

/// Lets a request read what it wrote. A call that fails, panics or is dropped may have written too.
struct ClearsCache;

impl Drop for ClearsCache {
    fn drop(&mut self) {
        crate::request::clear_cache();
    }
}

pub enum WriteStep<T, R, E> {
    Answer(R),
    /// The item comes back only so that `on_error` can read it.
    Error(T, Arc<E>),
    RunBody(T, WriteBody),
}

impl<T: 'static, R: 'static, E: Send + Sync + 'static> Future for WaitForWrite<T, R, E> {
    type Output = WriteStep<T, R, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Poll::Ready(match ready!(self.get_mut().0.poll(cx)) {
            Turn::Written(answer) => WriteStep::Answer(*answer.downcast().expect(ONE_TYPE)),
            Turn::Failed(item, error) => {
                WriteStep::Error(unbox(item), error.downcast().expect(ONE_TYPE))
            }
            Turn::RunBody(item, run) => WriteStep::RunBody(unbox(item), WriteBody(run)),
            Turn::Unknown(message) => panic!("{message}"),
        })
    }
}

/// A call's permission to run the body. The default is for a call that joined no queue.
#[derive(Default)]
pub struct WriteBody(BodyRun);

impl WriteBody {
    pub fn around<F: Future>(self, body: F) -> WritingAlone<F> {
        #[cfg(feature = "testing")]
        crate::observe::watch::note_body();
        let (run, _at_end) = (self.0, ClearsCache);
        WritingAlone { body, run, _at_end }
    }
}

pin_project! {
    /// Not an `async fn`, which would hold the body twice.
    pub struct WritingAlone<F> {
        #[pin]
        body: F,
        run: BodyRun,
        _at_end: ClearsCache,
    }
}

impl<F: Future> Future for WritingAlone<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let marked = this.run.mark_thread();
        let output = ready!(this.body.poll(cx));
        drop(marked);
        this.run.body_returned();
        Poll::Ready(output)
    }
}
