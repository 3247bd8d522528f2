//! `scope = instance`: telling whether two callers borrow the very same object.

use std::hash::{Hash, Hasher};
use std::ptr;
use std::sync::Arc;

use foldhash::fast::FoldHasher;

use crate::erased::{Part, Pointer, Stored};

/// Which object this is. It is unique only while the object is borrowed, which is as long as a
/// caller waits.
#[derive(Default)]
pub struct Identity {
    pointer: Pointer,
}

impl Identity {
    #[inline]
    fn of<T: ?Sized>(object: &T) -> Self {
        let mut pointer = ptr::from_ref(object);
        if size_of_val(object) == 0 {
            pointer = pointer.with_addr(0);
        }
        let mut recorder = Recorder::default();
        pointer.hash(&mut recorder);
        recorder.identity
    }
}

impl Part for Identity {
    fn hash_into(&self, hasher: &mut FoldHasher<'_>) {
        hasher.write(&self.pointer);
    }

    fn equals(&self, stored: &Stored) -> bool {
        matches!(stored, Stored::Pointer(pointer) if *pointer == self.pointer)
    }

    fn store(&self) -> Stored {
        Stored::Pointer(self.pointer)
    }
}

/// Hashing a raw pointer is the only stable, safe way to read its metadata.
#[derive(Default)]
struct Recorder {
    identity: Identity,
    len: usize,
}

impl Hasher for Recorder {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.identity.pointer[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }

    fn finish(&self) -> u64 {
        unreachable!("the bytes are read, not a hash of them")
    }
}

/// Probes `self` or a context argument. Inherent methods win over the traits' methods.
pub struct Instance<'a, T: ?Sized>(pub &'a T);

impl<T: ?Sized> Instance<'_, Arc<T>> {
    pub fn identity(&self) -> Identity {
        Identity::of::<T>(self.0)
    }

    pub fn check_not_cloned(&self) {}
}

pub trait ByAddress {
    fn identity(&self) -> Identity;
}

impl<T: ?Sized> ByAddress for Instance<'_, T> {
    fn identity(&self) -> Identity {
        Identity::of(self.0)
    }
}

pub trait MaybeCloned {
    #[deprecated(
        note = "this type is `Clone`, and separate clones never share a batch. Add \
        `scope = global` if any instance will do, `scope = self.<field>` if those with an equal \
        field will (such as a `collapse_runtime::Scope`), or `scope = instance` to keep them apart. \
        Under the first two, keep out a context that may be a transaction, with `context(db: Pool)` or `when`"
    )]
    fn check_not_cloned(&self) {}
}

impl<T: Clone> MaybeCloned for Instance<'_, T> {}

pub trait NotCloned {
    fn check_not_cloned(&self) {}
}

impl<T: ?Sized> NotCloned for &Instance<'_, T> {}

#[diagnostic::on_unimplemented(
    message = "a `{Self}` passed by value is a new object in every call, so no calls would share a batch",
    label = "this context has no lasting address",
    note = "add `scope = global` if any of them will do, or `scope = <expr>` if those with an equal value will",
    note = "under either, keep out one that may be a transaction, with `context(db: Pool)` or `when`",
    note = "or take it by reference, or as an `Arc`"
)]
pub trait LastingAddress<Unnamed> {
    fn pointee(&self, _: Unnamed) -> Identity;
}

#[diagnostic::do_not_recommend]
impl<T: ?Sized, Unnamed> LastingAddress<Unnamed> for Arc<T> {
    fn pointee(&self, _: Unnamed) -> Identity {
        Identity::of::<T>(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T: ?Sized, Unnamed> LastingAddress<Unnamed> for &T {
    fn pointee(&self, _: Unnamed) -> Identity {
        Identity::of::<T>(self)
    }
}
