//! What generated code calls: the typed edge of the engine. None of it is public API.
//!
//! Generated code never inspects how a type is spelled. It asks the compiler, through traits, and
//! through probes that rely on the order in which method resolution tries its candidates.
//!
//! Three habits keep each mistake to one error that quotes none of this source:
//!
//! - Each requirement is a trait with its own message, called as `Trait::method(..)`. A bound on a
//!   function would add a note that quotes the function.
//! - The argument of type `Self` comes last, or the compiler would infer the other types from it
//!   and report a bare mismatch.
//! - A failed check leaves a type unknown (see [`Decoy`]). Generated code then takes a field of it
//!   or calls a method on it, which makes the compiler pass over all that depends on it.
//!
//! Whatever is generic over the value type is compiled again for each annotated function, so it
//! avoids closures and iterator adapters.

#![allow(missing_docs, missing_debug_implementations)]

mod answers;
mod arguments;
mod arity;
mod body;
mod context_type;
mod decoy;
mod depth;
mod doubts;
mod fetch;
mod flight;
mod identity;
mod key_errors;
mod keys;
mod likeness;
mod matching;
mod naming;
mod output;
mod owned;
mod retry;
mod rows;
mod shape;
mod site;
mod step;
mod table;
mod tally;
mod task_locals;
mod verify;
mod wait;
mod write;

pub use self::arguments::{
    BorrowingArgument, BorrowingItem, CollapsedKey, ComparedArgument, KeyIsNotInScope,
    SharedArgument,
};
pub use self::arity::{TakesArguments, TakesItems};
pub use self::context_type::ContextType;
pub use self::decoy::{Decoy, Unmet};
pub use self::depth::marked;
pub use self::fetch::SendableFetch;
pub use self::flight::CopiedOnError;
pub use self::identity::{Instance, LastingAddress, MaybeCloned};
pub use self::key_errors::{NoKeyFails, SomeKeysFail};
pub use self::keys::{KeysArgument, KeysInOrder, Passed, Taken};
pub use self::matching::{MatchedForm, Matches};
pub use self::output::{BatchOutput, Failure, Fetched, SharedError};
pub use self::owned::{Owned, OwnedArgument, OwnedReceiver, ThreadSafe};
pub use self::retry::Tries;
pub use self::rows::{
    GroupOfRows, KeyOfRow, MapOfAnswers, Nullable, PositionalAnswers, RowOfAnswer,
};
pub use self::shape::{
    CollapsedValue, ResultOnMissing, ResultOnMissingRow, ResultOnTimeout, ResultOnWriteError,
    ReturnType, ReturnsResult, never,
};
pub use self::site::{FlightSite, Site};
pub use self::step::Step;
pub use self::task_locals::{CarriedValue, SameValue};
pub use self::verify::VerifiedValue;
pub use self::wait::CurrentWaker;
pub use self::write::*;
pub use crate::config::Settings;
pub use crate::erased::Compared;
pub use crate::function::Options;
pub use crate::observe::ScopePart;

/// The traits behind the probes. Generated code imports them without naming them.
pub mod probes {
    pub use super::answers::WithoutClone as _;
    pub use super::arguments::Peel as _;
    pub use super::flight::{JoinFlight as _, UncopiedErrors as _};
    pub use super::identity::{ByAddress as _, MaybeCloned as _, NotCloned as _};
    pub use super::keys::{Declared as _, SliceOfKeys as _};
    pub use super::output::{Bare as _, ByDebug as _, ByDisplay as _, ByTypeName as _};
    pub use super::rows::OwnedKeys as _;
    pub use super::shape::{IsOption as _, IsPlain as _, IsResult as _, IsResultOfOption as _};
    pub use super::wait::Join as _;
    pub use super::write::{
        BareResults as _, CannotFail as _, JoinWrites as _, LentAsDeclared as _,
    };
}
