//! The four return forms: `V`, `Option<V>`, `Result<V, E>` and `Result<Option<V>, E>`.

use std::marker::PhantomData;

use super::decoy::{Decoy, Unmet};

/// A return type that carries a `V`. Callers share only the `V`, since errors need not be `Clone`.
pub trait Carries<V> {
    /// The type inside any `Result`.
    type Success;
    /// Whether it can say that a key is absent. If not, only the body can.
    const IS_OPTIONAL: bool;

    fn from_found(found: Option<V>) -> Self;
    /// `None` for an error.
    fn as_found(&self) -> Option<Option<&V>>;
    fn found_in(success: Self::Success) -> Option<V>;
}

const REQUIRED: &str = "an absent key falls back unless the function returns an `Option`";

impl<V> Carries<V> for V {
    type Success = V;
    const IS_OPTIONAL: bool = false;

    fn from_found(found: Option<V>) -> Self {
        found.expect(REQUIRED)
    }

    fn as_found(&self) -> Option<Option<&V>> {
        Some(Some(self))
    }

    fn found_in(success: V) -> Option<V> {
        Some(success)
    }
}

impl<V> Carries<V> for Option<V> {
    type Success = Self;
    const IS_OPTIONAL: bool = true;

    fn from_found(found: Self) -> Self {
        found
    }

    fn as_found(&self) -> Option<Option<&V>> {
        Some(self.as_ref())
    }

    fn found_in(success: Self) -> Self {
        success
    }
}

impl<V, E> Carries<V> for Result<V, E> {
    type Success = V;
    const IS_OPTIONAL: bool = false;

    fn from_found(found: Option<V>) -> Self {
        Ok(found.expect(REQUIRED))
    }

    fn as_found(&self) -> Option<Option<&V>> {
        let Ok(value) = self else { return None };
        Some(Some(value))
    }

    fn found_in(success: V) -> Option<V> {
        Some(success)
    }
}

impl<V, E> Carries<V> for Result<Option<V>, E> {
    type Success = Option<V>;
    const IS_OPTIONAL: bool = true;

    fn from_found(found: Option<V>) -> Self {
        Ok(found)
    }

    fn as_found(&self) -> Option<Option<&V>> {
        match self {
            Ok(Some(value)) => Some(Some(value)),
            Ok(None) => Some(None),
            Err(_) => None,
        }
    }

    fn found_in(success: Option<V>) -> Option<V> {
        success
    }
}

/// Names a function's return type and the value that it carries.
pub struct Shape<R, V>(pub(super) PhantomData<fn() -> (R, V)>);

impl<R, V> Clone for Shape<R, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R, V> Copy for Shape<R, V> {}

impl<R: Carries<V>, V> Shape<R, V> {
    pub fn found_in(self, success: R::Success) -> Option<V> {
        R::found_in(success)
    }
}

/// Probes a return type: `(&&&ReturnType::<R>::NEW).shape()`.
pub struct ReturnType<R>(PhantomData<fn() -> R>);

impl<R> ReturnType<R> {
    pub const NEW: Self = Self(PhantomData);
}

macro_rules! probe {
    ($($probe:ident<V $(, $error:ident)?>: [$($reference:tt)*] $returned:ty;)*) => {$(
        pub trait $probe<V $(, $error)?> {
            fn shape(&self) -> Shape<$returned, V> {
                Shape(PhantomData)
            }
        }

        impl<V $(, $error)?> $probe<V $(, $error)?> for $($reference)* ReturnType<$returned> {}
    )*};
}

// The most specific form has the most references, so method resolution tries it first.
probe! {
    IsResultOfOption<V, E>: [&&] Result<Option<V>, E>;
    IsResult<V, E>: [&] Result<V, E>;
    IsOption<V>: [&] Option<V>;
    IsPlain<V>: [] V;
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be shared between callers",
    label = "callers of one key each get a clone, so it must be `Clone + Send + Sync + 'static`",
    note = "add `#[derive(Clone)]` to the type, or return it in an `Arc`"
)]
pub trait CollapsedValue<Unnamed>: Sized {
    /// A tuple of one: the shape.
    type Checked<R>;

    fn check<R>(shape: Shape<R, Self>, _: Unnamed) -> Self::Checked<R>;
}

#[diagnostic::do_not_recommend]
impl<V: Clone + Send + Sync + 'static, Unnamed> CollapsedValue<Unnamed> for V {
    type Checked<R> = (Shape<R, V>,);

    fn check<R>(shape: Shape<R, V>, _: Unnamed) -> Self::Checked<R> {
        (shape,)
    }
}

#[diagnostic::do_not_recommend]
impl<V, Unnamed> CollapsedValue<Unnamed> for V
where
    Decoy<V>: Unmet,
{
    type Checked<R> = ();

    fn check<R>(_: Shape<R, V>, _: Unnamed) {}
}

/// A trait for each option that builds an error, so that the message can name the option.
macro_rules! returns_result {
    ($($name:ident: $message:tt, $note:tt;)*) => {$(
        #[diagnostic::on_unimplemented(
            message = $message,
            label = "there is nowhere to put this error",
            note = $note
        )]
        pub trait $name: Sized {
            type Error;

            fn err<V>(_: Shape<Self, V>) -> fn(Self::Error) -> Self;
        }

        #[diagnostic::do_not_recommend]
        impl<T, E> $name for Result<T, E> {
            type Error = E;

            fn err<V>(_: Shape<Self, V>) -> fn(E) -> Self {
                Err
            }
        }
    )*};
}

returns_result! {
    ReturnsResult:
        "`on_error` builds an error, but this function does not return a `Result`",
        "remove `on_error` to fall back to the body, or return a `Result`";
    ResultOnMissing:
        "this `on_missing` builds an error, but this function does not return a `Result`",
        "write `on_missing = default` or `on_missing = fallback`, or return a `Result`";
    ResultOnTimeout:
        "`on_timeout` builds an error, but this function does not return a `Result`",
        "remove `on_timeout` to fall back to the body, or return a `Result`";
    ResultOnMissingRow:
        "`on_missing` builds an error, but this function does not return a `Result`",
        "return a `Result`, or remove `on_missing` and return an `Option`";
    ResultOnWriteError:
        "`on_error` builds an error, but this function does not return a `Result`",
        "return a `Result`, since a caller must hear that its write has failed";
}

/// `if false { return never::<R>(); }` gives an async block the type that it cannot declare.
pub fn never<R>() -> R {
    unreachable!()
}
