//! Ways to keep the compiler's errors about a mistake short and true.
//!
//! A trait that checks a user's type may take a parameter `Unnamed`, for which the macro passes a
//! closure. No one can write that type, so the compiler does not advise adding the trait as a bound.

/// `where Decoy<T>: Unmet` marks an impl that never applies. The compiler commits to a trait's only
/// impl, associated types and all, even if its bounds fail. Given two, it commits to neither.
pub struct Decoy<T: ?Sized>(T);

pub trait Unmet {}
