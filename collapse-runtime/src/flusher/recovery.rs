//! What the builder was told to do about errors, and what follows from that for each.

use std::pin::Pin;

use super::Failure;

type CopyItems<T> = fn(&[T]) -> Vec<T>;
type Predicate<E> = Box<dyn Fn(&E) -> bool + Send + Sync>;
type Rejection<O, E> = Box<dyn Fn(&O, usize) -> Option<E> + Send + Sync>;
type OnFailure<T, E> =
    Box<dyn Fn(Vec<T>, Failure<E>) -> Pin<Box<dyn Future<Output = ()> + Send>> + Send + Sync>;

pub(super) struct Recovery<T, O, E> {
    /// Set by the options that need the items after the handler, so that only they need `T: Clone`.
    pub(super) copy: Option<CopyItems<T>>,
    pub(super) retry_if: Option<Predicate<E>>,
    pub(super) split_if: Option<Predicate<E>>,
    pub(super) reject_items: Option<Rejection<O, E>>,
    pub(super) retry_rejected_if: Option<Predicate<E>>,
    pub(super) on_failure: Option<OnFailure<T, E>>,
}

pub(super) enum Remedy {
    Split,
    Retry,
    GiveUp,
}

impl<T, O, E> Recovery<T, O, E> {
    pub(super) const NONE: Self = Self {
        copy: None,
        retry_if: None,
        split_if: None,
        reject_items: None,
        retry_rejected_if: None,
        on_failure: None,
    };

    /// How to copy the `len` items of an attempt for the handler, if they may be needed after it.
    pub(super) fn copier(&self, len: usize, may_retry: bool) -> Option<CopyItems<T>> {
        let may_split = self.split_if.is_some() && len > 1;
        self.copy
            .filter(|_| may_retry || may_split || self.on_failure.is_some())
    }

    /// What would help `len` items that failed together. This runs the user's predicates.
    pub(super) fn remedy(&self, failure: &Failure<E>, len: usize) -> Remedy {
        // A panic is a bug, which waiting does not mend, and nobody knows what was written before it.
        let Failure::Error(error) = failure else {
            return Remedy::GiveUp;
        };
        let ask = |predicate: &Option<Predicate<E>>| predicate.as_ref().map(|it| it(error));
        let blames_items = ask(&self.split_if).unwrap_or(false);
        if blames_items && len > 1 {
            Remedy::Split
        } else if ask(&self.retry_if).unwrap_or(!blames_items) {
            Remedy::Retry
        } else {
            Remedy::GiveUp
        }
    }

    /// Whether a retry would help an item that was rejected. This runs the user's predicate.
    pub(super) fn retries_rejected(&self, rejection: &Failure<E>) -> bool {
        match (&self.retry_rejected_if, rejection) {
            (Some(is_passing), Failure::Error(error)) => is_passing(error),
            _ => false,
        }
    }
}
