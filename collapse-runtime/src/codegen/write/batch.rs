//! The batch function with its types erased, as the engine calls it.

use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;

use crate::codegen::shape::Shape;
use crate::erased::ONE_TYPE;
use crate::write::{Answer, Item, Reply, Writer, Writing};

/// How one call of the batch function ended.
pub enum Outcome<R, E> {
    Written(Vec<R>),
    Failed {
        error: E,
        /// For the log.
        problem: String,
        /// What `split_if` said.
        is_unwritten: bool,
    },
}

/// Generated code boxes its future as this, so that the compiler points at whatever is not `Send`.
type Sendable<'a, R, E> = Pin<Box<dyn Future<Output = Outcome<R, E>> + Send + 'a>>;

/// A plain `fn`, so that all that it uses of the caller's is among the `Copies`.
type Write<Copies, T, R, E> = for<'a> fn(&'a Copies, &'a [T], Shape<R, R>) -> Sendable<'a, R, E>;

/// Carries the types of the item and the result into the code that calls the batch function.
pub struct WriterOf<T, R>(pub(super) PhantomData<fn(T) -> R>);

/// Carries the type of the batch's error back out.
pub struct FailingWith<E>(pub(super) Arc<dyn Writer>, PhantomData<fn() -> E>);

impl<T: Send + Sync + 'static, R: Send + 'static> WriterOf<T, R> {
    pub fn with<Copies: Send + Sync + 'static, E: Send + Sync + 'static>(
        self,
        copies: Copies,
        write: Write<Copies, T, R, E>,
    ) -> FailingWith<E> {
        FailingWith(Arc::new(Typed { copies, write }), PhantomData)
    }
}

struct Typed<Copies, T, R, E> {
    copies: Copies,
    write: Write<Copies, T, R, E>,
}

impl<Copies, T, R, E> Writer for Typed<Copies, T, R, E>
where
    Copies: Send + Sync + 'static,
    T: Send + Sync + 'static,
    R: Send + 'static,
    E: Send + Sync + 'static,
{
    fn write(self: Arc<Self>, items: Vec<Item>) -> Writing {
        Box::pin(async move {
            let items: Vec<T> = items.into_iter().map(unbox).collect();
            let outcome = (self.write)(&self.copies, &items, Shape(PhantomData)).await;
            outcome.into_reply(items)
        })
    }
}

impl<R: Send + 'static, E: Send + Sync + 'static> Outcome<R, E> {
    fn into_reply<T: Send + Sync + 'static>(self, items: Vec<T>) -> Reply {
        let items = items.into_iter().map(|item| Box::new(item) as Item);
        match self {
            Self::Written(results) => {
                let answers = results.into_iter().map(|result| Box::new(result) as Answer);
                Reply::Written(answers.collect())
            }
            Self::Failed {
                problem,
                is_unwritten: true,
                ..
            } => Reply::Refused {
                items: items.collect(),
                problem,
            },
            Self::Failed { error, problem, .. } => Reply::Failed {
                items: items.collect(),
                error: Arc::new(error),
                problem,
            },
        }
    }
}

pub(super) fn unbox<T: 'static>(item: Item) -> T {
    *item.downcast().expect(ONE_TYPE)
}
