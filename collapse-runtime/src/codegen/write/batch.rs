//! The batch function with its types erased, as the engine calls it.

use std::cmp::Ordering;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;

use crate::codegen::shape::Shape;
use crate::erased::{ONE_TYPE, unerase};
use crate::write::{Answer, Item, Reply, Writer, Writing};

/// How one call of the batch function ended.
pub enum Outcome<R, E> {
    /// In the order of the items.
    Written(Vec<R>),
    /// The same under `row_key`, with `None` for an item whose caller gets `on_missing`'s error.
    Matched(Vec<Option<R>>),
    WrongRows(&'static str),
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

/// A plain `fn`, so that all that it uses of the caller's is among the `Copies`. It is lent the items
/// beside their `unique_by` values.
type Write<Copies, U, T, R, E> =
    for<'a> fn(&'a Copies, (&'a [U], &'a [T]), Shape<R, R>) -> Sendable<'a, R, E>;

/// Carries the types of the `unique_by` value, the item and the result into the code that calls the
/// batch function. The engine's [`Item`] is a `(U, T)`, in which `U` is `()` under `independent`.
pub struct WriterOf<U, T, R>(pub(super) PhantomData<fn(U, T) -> R>);

/// Carries the type of the batch's error back out.
pub struct FailingWith<E>(pub(super) Arc<dyn Writer>, PhantomData<fn() -> E>);

/// The [`Answer`] of an item that has no row. The item comes back so that `on_missing` can read it.
pub(super) struct NoRow<T>(pub(super) T);

impl<U: Ord + Send + Sync + 'static, T: Send + Sync + 'static, R: Send + 'static>
    WriterOf<U, T, R>
{
    pub fn with<Copies: Send + Sync + 'static, E: Send + Sync + 'static>(
        self,
        copies: Copies,
        write: Write<Copies, U, T, R, E>,
    ) -> FailingWith<E> {
        FailingWith(Arc::new(Typed { copies, write }), PhantomData)
    }
}

struct Typed<Copies, U, T, R, E> {
    copies: Copies,
    write: Write<Copies, U, T, R, E>,
}

impl<Copies, U, T, R, E> Writer for Typed<Copies, U, T, R, E>
where
    Copies: Send + Sync + 'static,
    U: Ord + Send + Sync + 'static,
    T: Send + Sync + 'static,
    R: Send + 'static,
    E: Send + Sync + 'static,
{
    fn compare(&self, first: &Item, second: &Item) -> Ordering {
        let (first, second) = (unerase::<(U, T)>(&**first), unerase::<(U, T)>(&**second));
        first.0.cmp(&second.0)
    }

    fn write(self: Arc<Self>, items: Vec<Item>) -> Writing {
        Box::pin(async move {
            let (values, items): (Vec<U>, Vec<T>) = items.into_iter().map(unbox).unzip();
            let outcome = (self.write)(&self.copies, (&values, &items), Shape(PhantomData)).await;
            outcome.into_reply(values, items)
        })
    }
}

impl<R: Send + 'static, E: Send + Sync + 'static> Outcome<R, E> {
    fn into_reply<U, T>(self, values: Vec<U>, items: Vec<T>) -> Reply
    where
        U: Send + Sync + 'static,
        T: Send + Sync + 'static,
    {
        match self {
            Self::Written(results) => {
                let answers = results.into_iter().map(|result| Box::new(result) as Answer);
                Reply::Written(answers.collect())
            }
            Self::Matched(results) => {
                let answers = results.into_iter().zip(items).map(|pair| match pair {
                    (Some(result), _) => Box::new(result) as Answer,
                    (None, item) => Box::new(NoRow(item)),
                });
                Reply::Written(answers.collect())
            }
            Self::WrongRows(problem) => Reply::WrongRows { problem },
            Self::Failed {
                error,
                problem,
                is_unwritten,
            } => {
                let pairs = values.into_iter().zip(items);
                let items = pairs.map(|pair| Box::new(pair) as Item).collect();
                match is_unwritten {
                    true => Reply::Refused { items, problem },
                    false => Reply::Failed {
                        items,
                        error: Arc::new(error),
                        problem,
                    },
                }
            }
        }
    }
}

pub(super) fn unbox<U: 'static, T: 'static>(item: Item) -> (U, T) {
    *item.downcast().expect(ONE_TYPE)
}
