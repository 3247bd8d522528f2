//! The four return forms: `V`, `Option<V>`, `Result<V, E>` and `Result<Option<V>, E>`.

use std::marker::PhantomData;

/// Probes a return type: `(&&&Returns::<R>::NEW).shape()`.
pub struct Returns<R>(PhantomData<fn() -> R>);

impl<R> Returns<R> {
    pub const NEW: Self = Self(PhantomData);
}

pub trait Shape: Copy {
    /// The function's return type.
    type Output;
    /// The type inside any `Result`: what callers share, since errors need not be `Clone`.
    type Success;
    /// What the batch holds for a key that exists.
    type Value;

    fn found(value: Self::Value) -> Self::Success;
    /// What an absent key gets, unless only the body can say.
    fn absent() -> Option<Self::Success>;
    fn output(success: Self::Success) -> Self::Output;
    fn success(output: &Self::Output) -> Option<&Self::Success>;

    fn into_output(self, success: Self::Success) -> Self::Output {
        Self::output(success)
    }
}

/// A return form: `Outer` is the type itself or its `Result`, `Inner` the value or its `Option`.
pub struct Form<Outer, Inner>(PhantomData<fn() -> (Outer, Inner)>);

impl<Outer, Inner> Clone for Form<Outer, Inner> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<Outer, Inner> Copy for Form<Outer, Inner> {}

pub struct Infallible;
pub struct Fallible<E>(E);
pub struct Required<V>(V);
pub struct Optional<V>(V);

impl<Outer: Wrapper<Inner::Success>, Inner: Presence> Shape for Form<Outer, Inner> {
    type Output = Outer::Output;
    type Success = Inner::Success;
    type Value = Inner::Value;

    fn found(value: Self::Value) -> Self::Success {
        Inner::found(value)
    }

    fn absent() -> Option<Self::Success> {
        Inner::absent()
    }

    fn output(success: Self::Success) -> Self::Output {
        Outer::wrap(success)
    }

    fn success(output: &Self::Output) -> Option<&Self::Success> {
        Outer::success(output)
    }
}

pub trait Wrapper<T> {
    type Output;

    fn wrap(success: T) -> Self::Output;
    fn success(output: &Self::Output) -> Option<&T>;
}

impl<T> Wrapper<T> for Infallible {
    type Output = T;

    fn wrap(success: T) -> T {
        success
    }

    fn success(output: &T) -> Option<&T> {
        Some(output)
    }
}

impl<T, E> Wrapper<T> for Fallible<E> {
    type Output = Result<T, E>;

    fn wrap(success: T) -> Result<T, E> {
        Ok(success)
    }

    fn success(output: &Result<T, E>) -> Option<&T> {
        output.as_ref().ok()
    }
}

pub trait Presence {
    type Success;
    type Value;

    fn found(value: Self::Value) -> Self::Success;
    fn absent() -> Option<Self::Success>;
}

impl<V> Presence for Required<V> {
    type Success = V;
    type Value = V;

    fn found(value: V) -> V {
        value
    }

    fn absent() -> Option<V> {
        None
    }
}

impl<V> Presence for Optional<V> {
    type Success = Option<V>;
    type Value = V;

    fn found(value: V) -> Option<V> {
        Some(value)
    }

    fn absent() -> Option<Option<V>> {
        Some(None)
    }
}

macro_rules! probe {
    ($($probe:ident<$($param:ident),*>: $receiver:ty => $form:ty;)*) => {$(
        pub trait $probe<$($param),*> {
            fn shape(&self) -> $form {
                Form(PhantomData)
            }
        }

        impl<$($param),*> $probe<$($param),*> for $receiver {}
    )*};
}

// The most specific form has the most references, so method resolution tries it first.
probe! {
    IsResultOfOption<V, E>: &&Returns<Result<Option<V>, E>> => Form<Fallible<E>, Optional<V>>;
    IsResult<V, E>: &Returns<Result<V, E>> => Form<Fallible<E>, Required<V>>;
    IsOption<V>: &Returns<Option<V>> => Form<Infallible, Optional<V>>;
    IsPlain<V>: Returns<V> => Form<Infallible, Required<V>>;
}

#[diagnostic::on_unimplemented(
    message = "`on_error` builds an error, but this function does not return a `Result`",
    label = "there is nowhere to put this error",
    note = "remove `on_error` to fall back to the body, or return a `Result`"
)]
pub trait CanFail<T> {
    type Error;
    type Output;

    fn error(error: Self::Error) -> Self::Output;
}

#[diagnostic::do_not_recommend]
impl<T, E> CanFail<T> for Fallible<E> {
    type Error = E;
    type Output = Result<T, E>;

    fn error(error: E) -> Result<T, E> {
        Err(error)
    }
}

impl<Outer, Inner: Presence> Form<Outer, Inner> {
    pub fn error(self, error: Outer::Error) -> Outer::Output
    where
        Outer: CanFail<Inner::Success>,
    {
        Outer::error(error)
    }
}
