//! The batch function with its types erased, as the engine calls it.

use std::cmp::Ordering;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::{iter, mem};

use crate::codegen::shape::Shape;
use crate::erased::{ONE_TYPE, unerase};
use crate::write::{Item, Reply, Writer, Writing};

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
/// batch function.
pub struct WriterOf<U, T, R>(pub(super) PhantomData<fn(U, T) -> R>);

/// Carries the type of the batch's error back out.
pub struct FailingWith<E>(pub(super) Arc<dyn Writer>, PhantomData<fn() -> E>);

/// The engine's [`Item`]. The result goes back in the box that the item came in, so that the box is
/// freed where it was allocated.
pub(super) enum Parcel<U, T, R> {
    /// With its `unique_by` value, which is `()` under `independent`.
    Item(U, T),
    /// The batch function has the item.
    Empty,
    /// Never locked. The mutex only makes it `Sync`, which a result need not be.
    Result(Mutex<R>),
}

impl<U: 'static, T: 'static, R: 'static> Parcel<U, T, R> {
    fn inside(item: &mut Item) -> &mut Self {
        item.downcast_mut().expect(ONE_TYPE)
    }

    pub(super) fn take(item: &mut Item) -> Self {
        mem::replace(Self::inside(item), Self::Empty)
    }

    pub(super) fn take_item(item: &mut Item) -> (U, T) {
        match Self::take(item) {
            Self::Item(value, item) => (value, item),
            _ => unreachable!("only a reply has a result"),
        }
    }
}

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
        match [first, second].map(|item| unerase::<Parcel<U, T, R>>(&**item)) {
            [Parcel::Item(first, _), Parcel::Item(second, _)] => first.cmp(second),
            _ => unreachable!("items are sorted before they are lent"),
        }
    }

    fn write(self: Arc<Self>, mut parcels: Vec<Item>) -> Writing {
        Box::pin(async move {
            let lent = parcels.iter_mut().map(Parcel::<U, T, R>::take_item);
            let (values, items): (Vec<U>, Vec<T>) = lent.unzip();
            let outcome = (self.write)(&self.copies, (&values, &items), Shape(PhantomData)).await;
            outcome.into_reply(parcels, values, items)
        })
    }
}

impl<R: Send + 'static, E: Send + Sync + 'static> Outcome<R, E> {
    fn into_reply<U: 'static, T: 'static>(
        self,
        mut parcels: Vec<Item>,
        values: Vec<U>,
        items: Vec<T>,
    ) -> Reply {
        let (count, mut lent) = (items.len(), values.into_iter().zip(items));
        // An item that has no result goes back itself.
        let mut fill = |results: &mut dyn Iterator<Item = Option<R>>| {
            for (parcel, (value, item)) in parcels.iter_mut().zip(&mut lent) {
                *Parcel::inside(parcel) = match results.next().flatten() {
                    Some(result) => Parcel::Result(Mutex::new(result)),
                    None => Parcel::Item(value, item),
                };
            }
            mem::take(&mut parcels)
        };
        match self {
            Self::Written(results) if results.len() != count => Reply::WrongRows {
                problem: format!("returned {} results for {count} items", results.len()),
            },
            Self::Written(results) => Reply::Written(fill(&mut results.into_iter().map(Some))),
            Self::Matched(results) => Reply::Written(fill(&mut results.into_iter())),
            Self::WrongRows(problem) => Reply::WrongRows {
                problem: problem.to_owned(),
            },
            Self::Failed {
                error,
                problem,
                is_unwritten,
            } => {
                let items = fill(&mut iter::empty());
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
