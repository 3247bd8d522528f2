//! The futures that an annotated function awaits: its batch, and then perhaps its body.

use std::hash::Hash;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::batch::{FailingWith, Parcel, WriterOf};
use crate::codegen::shape::Shape;
use crate::codegen::site::Site;
use crate::erased::{ONE_TYPE, Part};
use crate::function::{Function, Shortcut};
use crate::write::{self, BodyRun, Call, Entrance, Item, Partition, Turn};

pub type WriteSite = Site<Partition>;

pub struct Visit(Entrance);

impl Visit {
    /// `None` if the call is not collapsed at all.
    pub fn begin(function: &'static Function<Partition>, scope: &[&dyn Part]) -> Option<Self> {
        write::Visit::begin(function, scope).map(Self)
    }
}

/// A method of the item, so that a mistake in the item hides the errors that follow from it.
pub trait JoinWrites: Sized + Send + Sync + 'static {
    /// `new_writer` copies the caller's `self` and arguments. Most calls need not call it.
    fn collapser_write<U: Hash + Send + Sync + 'static, R: Send + 'static, E>(
        self,
        visit: Visit,
        weight: usize,
        (value, is_unique): (U, bool),
        _: Shape<R, R>,
        new_writer: impl Fn(WriterOf<U, Self, R>) -> FailingWith<E>,
    ) -> WaitForWrite<U, Self, R, E> {
        let new_writer = || new_writer(WriterOf(PhantomData)).0;
        let parcel = |value| Box::new(Parcel::<U, Self, R>::Item(value, self));
        let (way, shortcut) = match visit.0 {
            Entrance::Queue(visit) => {
                let row = is_unique.then(|| visit.row_of(&value));
                let call = Call::join(visit, parcel(value), weight, row, &new_writer);
                (Way::Queue(call), None)
            }
            Entrance::Shortcut(shortcut) => (Way::Body(Some(parcel(value))), Some(shortcut)),
        };
        WaitForWrite(way, Ending(shortcut), PhantomData)
    }
}

impl<T: Send + Sync + 'static> JoinWrites for T {}

pub struct WaitForWrite<U, T, R, E>(Way, Ending, PhantomData<fn(U, T, R) -> E>);

enum Way {
    Queue(Call),
    Body(Option<Item>),
}

impl Way {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Turn> {
        match self {
            Self::Queue(call) => call.poll(cx),
            Self::Body(item) => {
                let item = item.take().expect("a future that has ended is not polled");
                Poll::Ready(Turn::RunBody(item, BodyRun::default()))
            }
        }
    }
}

/// Dropped when a call ends, however it does: one that fails, panics or is dropped may have written
/// too. It lets the request read what it wrote.
#[derive(Default)]
struct Ending(Option<Shortcut>);

impl Drop for Ending {
    fn drop(&mut self) {
        crate::request::clear_cache();
    }
}

pub enum WriteStep<T, R, E> {
    Answer(R),
    /// The item comes back only so that `on_error` can read it.
    Error(T, Arc<E>),
    /// And here so that `on_missing` can.
    Missing(T),
    RunBody(T, WriteBody),
}

impl<U: 'static, T: 'static, R: 'static, E: Send + Sync + 'static> Future
    for WaitForWrite<U, T, R, E>
{
    type Output = WriteStep<T, R, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self(way, ending, _) = self.get_mut();
        let unpack = |mut item| Parcel::<U, T, R>::take_item(&mut item).1;
        Poll::Ready(match ready!(way.poll(cx)) {
            Turn::Written(mut parcel) => match Parcel::<U, T, R>::take(&mut parcel) {
                Parcel::Result(result) => {
                    WriteStep::Answer(result.into_inner().expect("it is never locked"))
                }
                Parcel::Item(_, item) => WriteStep::Missing(item),
                Parcel::Empty => unreachable!("a reply fills every parcel"),
            },
            Turn::Failed(item, error) => {
                WriteStep::Error(unpack(item), error.downcast().expect(ONE_TYPE))
            }
            Turn::RunBody(item, run) => {
                let body = WriteBody(run, Ending(ending.0.take()));
                WriteStep::RunBody(unpack(item), body)
            }
            Turn::Unknown(message) => panic!("{message}"),
        })
    }
}

/// A call's permission to run the body. The default is for a call that joined no queue.
#[derive(Default)]
pub struct WriteBody(BodyRun, Ending);

impl WriteBody {
    pub fn around<F: Future>(self, body: F, is_ok: fn(&F::Output) -> bool) -> WritingAlone<F> {
        #[cfg(feature = "testing")]
        crate::observe::watch::note_body();
        let (run, _at_end) = (self.0, self.1);
        WritingAlone {
            body,
            is_ok,
            run,
            _at_end,
        }
    }
}

/// Probes what the body returned. The inherent method wins over the trait's.
pub struct Returned<'a, R>(pub &'a R);

impl<V, E> Returned<'_, Result<V, E>> {
    pub fn is_ok(&self) -> bool {
        self.0.is_ok()
    }
}

pub trait CannotFail {
    fn is_ok(&self) -> bool {
        true
    }
}

impl<R> CannotFail for Returned<'_, R> {}

pin_project! {
    /// Not an `async fn`, which would hold the body twice.
    pub struct WritingAlone<F: Future> {
        #[pin]
        body: F,
        is_ok: fn(&F::Output) -> bool,
        run: BodyRun,
        _at_end: Ending,
    }
}

impl<F: Future> Future for WritingAlone<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let marked = this.run.mark_thread();
        let output = ready!(this.body.poll(cx));
        drop(marked);
        this.run.body_returned((this.is_ok)(&output));
        Poll::Ready(output)
    }
}
