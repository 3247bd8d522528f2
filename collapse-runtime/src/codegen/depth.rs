//! Keeping layers of collapsed functions within the compiler's recursion limit.
//!
//! To prove a future `Send`, the compiler walks the type of each variable that it holds across an
//! await, in the order of their declarations, and remembers what it has proved. The path to the
//! next layer through the batch function is several times as deep as the one through the body. So
//! generated code first declares a marker of the body's type, and the shallow path is taken first.

use std::marker::PhantomData;

/// Gives `marker` its type, and holds it across every await before this call.
#[inline]
pub fn marked<Body>(_marker: PhantomData<Body>, body: Body) -> Body {
    body
}
