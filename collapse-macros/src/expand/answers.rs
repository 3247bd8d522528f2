//! The statements that match a batch's rows to its keys.

use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::spanned::Spanned;

use super::{bind, code, spanning};
use crate::parse::{Callback, OnMissing, Written};
use crate::validate::Plan;

impl Plan<'_> {
    /// Turns `rows` into what the callers read. Errors about the rows point `at` the batch function.
    pub(super) fn answers(&self, at: Span) -> TokenStream {
        let mut add_rows = self.add_rows(at);
        if let Some(Written { name, value }) = &self.options.match_by {
            let add_key = with_result(
                value,
                &code!(name.span()=> key),
                |at, form| code!(at=> __collapse::MatchedForm::add(&mut matches, keys.index_at(position), #form)),
            );
            add_rows = code!(name.span()=>
                let mut matches = __collapse::Matches::default();
                for (position, key) in keys.wanted().iter().enumerate() { #add_key; }
                #add_rows
                matches.finish(&mut answers);
            );
        }
        let when_absent = self.when_absent();
        code!(at=>
            let mut answers = shape.answers(keys);
            #add_rows
            #when_absent
            answers.finish()
        )
    }

    fn add_rows(&self, at: Span) -> TokenStream {
        let options = self.options;
        if let Some(Written { name, value }) = &options.row_key {
            let index = self.index_of_row(value);
            let add_row = code!(at=> __collapse::RowOfAnswer::add_to(&mut answers, index, row));
            code!(name.span()=> for row in rows { let index = #index; #add_row; })
        } else if let Some(Written { name, value }) = &options.group_by {
            let index = self.index_of_row(value);
            code!(name.span()=>
                let mut groups = answers.groups();
                for row in rows { let index = #index; groups.add(index, row); }
                __collapse::GroupOfRows::add_groups(groups, &mut answers);
            )
        } else if options.positional.is_some() {
            code!(at=> __collapse::PositionalAnswers::add_to(&mut answers, rows);)
        } else if let Some(index) = self.matched_index() {
            code!(at=> __collapse::MapOfAnswers::add_matched(&mut answers, keys.how_returned(), rows, |key| #index);)
        } else {
            code!(at=> __collapse::MapOfAnswers::add_to(&mut answers, keys.how_returned(), rows);)
        }
    }

    /// The index that `row` answers, if any.
    fn index_of_row(&self, key_of_row: &Callback) -> TokenStream {
        let row = code!(key_of_row.span()=> &row);
        with_result(key_of_row, &row, |at, key| match self.matched_index() {
            Some(index) => {
                code!(at=> __collapse::KeyOfRow::key(&answers, #key).and_then(|key| #index))
            }
            None => code!(at=> __collapse::KeyOfRow::index_in(&mut answers, #key)),
        })
    }

    /// Under `match_by`, the index that the returned `key` matches, if any.
    fn matched_index(&self) -> Option<TokenStream> {
        let Written { name, value } = self.options.match_by.as_ref()?;
        Some(with_result(
            value,
            &code!(name.span()=> key),
            |at, form| code!(at=> __collapse::MatchedForm::index_in(&matches, #form)),
        ))
    }

    fn when_absent(&self) -> Option<TokenStream> {
        let Written { name, value } = self.options.on_missing.as_ref()?;
        Some(match value {
            OnMissing::Fallback => code!(name.span()=> answers.fall_back_when_absent();),
            OnMissing::Error(_) => code!(name.span()=> answers.fail_when_absent();),
            OnMissing::Default => code!(name.span()=>
                answers.answer_when_absent(shape.found_in(::core::default::Default::default()));
            ),
        })
    }
}

/// A block that lends `then` what `callback` gives for `argument`. That is borrowed where it
/// stands, so `|row| row.name` needs no clone.
pub(super) fn with_result(
    callback: &Callback,
    argument: &TokenStream,
    then: impl Fn(Span, TokenStream) -> TokenStream,
) -> TokenStream {
    let at = callback.span();
    let (binding, result) = match callback {
        Callback::Named(path) => (None, code!(at=> #path(#argument))),
        Callback::Closure(closure) => (
            Some(bind(at, &closure.inputs[0], argument)),
            closure.body.to_token_stream(),
        ),
    };
    let borrowed = spanning(code!(result.span()=> (#result).collapser_peel()), &result);
    let then = then(result.span(), borrowed);
    // The `let` drops the temporaries before the binding that they may borrow.
    code!(at=> { #binding let outcome = #then; outcome })
}
