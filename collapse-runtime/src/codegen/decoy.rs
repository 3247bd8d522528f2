//! A way to make the compiler leave a type unknown after a mistake.

/// `where Decoy<T>: Unmet` marks an impl that never applies. The compiler commits to a trait's only
/// impl, associated types and all, even if its bounds fail. Given two, it commits to neither.
pub struct Decoy<T: ?Sized>(T);

pub trait Unmet {}
