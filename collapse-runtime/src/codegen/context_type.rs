//! `context(db: Pool)`: telling whether a caller passed the one type that may share a batch.

use std::any::TypeId;
use std::sync::Arc;

/// A type without its lifetimes, since a transaction usually has one.
pub struct ContextType(TypeId);

impl ContextType {
    #[inline]
    pub fn of<T: ?Sized>() -> Self {
        Self(typeid::of::<T>())
    }

    #[inline]
    pub fn of_value<T>(_: &T) -> Self {
        Self::of::<T>()
    }

    /// Whether this is `Named`, or merely points to one.
    #[inline]
    pub fn is<Named: ?Sized>(self) -> bool {
        self.0 == typeid::of::<Named>()
            || self.0 == typeid::of::<&Named>()
            || self.0 == typeid::of::<Arc<Named>>()
            || self.0 == typeid::of::<&Arc<Named>>()
    }
}
