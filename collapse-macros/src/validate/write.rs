//! The options that say which row an item touches, and whose result is which.

use proc_macro2::Span;
use syn::{Error, Result};

use crate::parse::{OnMissing, Options, Written};

const CAN_ITEMS_MEET: &str = "\
say whether two items can touch one row: one statement would then lose one of the writes, or fail
 - if they can, add `unique_by = id`, naming the row's key. It must be equal whenever the store takes \
two values for one row, so lower-case it for `citext`
 - if items are appends, or the batch function adds up repeats itself, add `independent`
A batch waits for all of its rows, so its statement must also give up on one that is locked. In \
PostgreSQL: WITH t AS (SELECT set_config('lock_timeout', '100ms', true)) UPDATE .. FROM t, ..";

/// The function is expanded in spite of this error, so that the questions that need types are
/// asked in the same build.
pub(crate) fn unanswered_question(options: &Options) -> Option<Error> {
    let is_answered = options.unique_by.is_some() || options.independent.is_some();
    (!is_answered).then(|| Error::new(Span::call_site(), CAN_ITEMS_MEET))
}

pub(super) fn check_options(options: &Options) -> Result<()> {
    if let (Some(_), Some(independent)) = (&options.unique_by, &options.independent) {
        let message = "`unique_by` keeps two items of one row apart, and `independent` says that \
            they may meet; keep one";
        return Err(Error::new_spanned(&independent.name, message));
    }
    if let (Some(row_key), None) = (&options.row_key, &options.unique_by) {
        let message = match options.independent {
            Some(_) => {
                "`row_key` finds each row's item by its `unique_by` value; write `unique_by = ..` in \
                place of `independent`, or `positional` in place of `row_key`"
            }
            None => CAN_ITEMS_MEET,
        };
        return Err(Error::new_spanned(&row_key.name, message));
    }
    let Some(Written { name, value }) = &options.on_missing else {
        return Ok(());
    };
    let message = match value {
        _ if options.row_key.is_none() => {
            "only `row_key` can find that an item has no row; add that, or remove `on_missing`"
        }
        OnMissing::Error(_) => return Ok(()),
        OnMissing::Fallback | OnMissing::Default => {
            "an item with no row may or may not have been written, so its caller must be told; write \
            `on_missing = || error`, or remove it and return an `Option`"
        }
    };
    Err(Error::new_spanned(name, message))
}
