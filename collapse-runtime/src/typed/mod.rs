//! What generated code calls: the typed edge of the engine. None of it is public API.
//!
//! Generated code never inspects how a type is spelled. It asks the compiler, through traits, and
//! through probes that rely on method resolution preferring the receiver with fewer `&` added.

#![allow(missing_docs, missing_debug_implementations)]

mod answers;
mod arguments;
mod identity;
mod keys;
mod output;
mod shape;
mod wait;

pub use self::answers::Answers;
pub use self::arguments::{KeyIsNotInScope, compared, owned, owned_option, share};
pub use self::identity::{Context, identity_by_value};
pub use self::output::{BatchOutput, Failure, Fetched};
pub use self::shape::Returns;
pub use self::wait::{Call, Step, current_waker};
pub use crate::collapser::{Options, Site};
pub use crate::settings::Settings;

/// The traits behind the probes. Generated code imports them without naming them.
pub mod probes {
    pub use super::arguments::Peel as _;
    pub use super::identity::{ByAddress as _, MaybeCloned as _, NotCloned as _};
    pub use super::output::{Bare as _, ByDebug as _, ByDisplay as _, ByTypeName as _};
    pub use super::shape::{
        IsOption as _, IsPlain as _, IsResult as _, IsResultOfOption as _, Shape as _,
    };
}
