//! The user's keys, values and scopes, without their types.
//!
//! The engines see only these, so that they are compiled once and not for every annotated function.
//! [`crate::codegen`] puts the types back.

use std::any::Any;
use std::borrow::Borrow;
use std::hash::Hash;

use foldhash::fast::FoldHasher;
use smallvec::SmallVec;

pub(crate) type Erased = dyn Any + Send + Sync;

/// Puts the type back on an erased value.
pub(crate) fn unerase<T: 'static>(value: &Erased) -> &T {
    value.downcast_ref().expect(ONE_TYPE)
}

pub(crate) const ONE_TYPE: &str = "each instantiation of a function has its own state";

/// One of the values that calls must agree on to share a batch: an identity, an argument, `scope` or
/// `partition_by`. It is borrowed, so that a call compares it without making a copy.
pub trait Part {
    fn hash_into(&self, hasher: &mut FoldHasher<'_>);
    fn equals(&self, stored: &Stored) -> bool;
    fn store(&self) -> Stored;
}

/// An owned copy of a [`Part`].
#[derive(Debug)]
pub enum Stored {
    /// Most scopes are just the address of `self`, which needs no allocation.
    Pointer(Pointer),
    Value(Box<Erased>),
}

/// An address, with the length or vtable that goes with it.
pub(crate) type Pointer = [u8; 2 * size_of::<usize>()];

/// Makes a `Part` of a borrowed value.
#[derive(Debug)]
pub struct Compared<'a, T: ?Sized>(pub &'a T);

impl<T> Part for Compared<'_, T>
where
    T: Hash + Eq + ToOwned<Owned: Send + Sync + 'static> + ?Sized,
{
    fn hash_into(&self, hasher: &mut FoldHasher<'_>) {
        self.0.hash(hasher);
    }

    fn equals(&self, stored: &Stored) -> bool {
        matches!(stored, Stored::Value(value) if self.0 == unerase::<T::Owned>(&**value).borrow())
    }

    fn store(&self) -> Stored {
        Stored::Value(Box::new(self.0.to_owned()))
    }
}

/// An owned copy of a call's parts. Only calls of the same function may be compared with it.
pub(crate) struct StoredParts(SmallVec<[Stored; 2]>);

impl StoredParts {
    #[inline]
    pub(crate) fn new(parts: &[&dyn Part]) -> Self {
        let mut stored = SmallVec::new();
        parts.iter().for_each(|part| stored.push(part.store()));
        Self(stored)
    }

    #[inline]
    pub(crate) fn equals(&self, parts: &[&dyn Part]) -> bool {
        std::iter::zip(parts, &self.0).all(|(part, stored)| part.equals(stored))
    }
}
