//! The rewrite of a write. In sketch,
//!
//! ```text
//! async fn insert(&self, event: Event) -> R { BODY }
//! ```
//!
//! becomes
//!
//! ```text
//! async fn insert(&self, event: Event) -> R {
//!     static SITE: WriteSite = WriteSite::new();
//!     let (run, event) = match Visit::begin(SITE.function(OPTIONS), &[identity of self]) {
//!         None => (directly, event),
//!         Some(visit) => match event.write(visit, event.id, copy of self, |this, items| this.insert_all(items)).await {
//!             Answer(result) => return result,
//!             Error(event, error) => return Err(on_error(error)),
//!             Missing(event) => return Err(on_missing()),
//!             RunBody(event, run) => (run, event),
//!         },
//!     };
//!     run.around(async move { BODY }).await
//! }
//! ```
//!
//! The item is moved away, so the body can run only if the runtime has given it back.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::Expr;
use syn::spanned::Spanned;

use super::answers::with_result;
use super::{apply, code, spanning, stored_by, unlinted};
use crate::parse::{Batch, Callback, OnMissing, Parameter, Written, borrows, ungrouped};
use crate::validate::{Plan, unanswered_question};

pub(crate) fn write(plan: &Plan<'_>) -> TokenStream {
    let (runtime, output) = (plan.runtime(), &plan.function.output);
    let shape = code!(output.span()=>
        let shape = __collapse::WriteResult::check(__collapse::ReturnType::<#output>::NEW, || ()).0;
    );
    let (visit, join, failure) = (plan.visit(), plan.join_writes(), plan.failure());
    let (item, body) = (plan.item_pattern(), plan.original_body());
    let (missing, question) = (plan.missing_row(), unanswered_question(plan.options));
    let question = question.map(syn::Error::into_compile_error);
    let moved = plan.keys.iter().filter(|part| is_moved(part));
    let names: Vec<_> = moved.map(|part| &part.name).collect();
    let patterns = names.iter().map(|name| unlinted(name));

    let statements = code!(Span::call_site()=>
        #question
        let (run, #(#patterns,)*) = {
            use #runtime::__private::{self as __collapse, probes::*};
            static __COLLAPSE_SITE: __collapse::WriteSite = __collapse::WriteSite::new();
            #shape
            let visit = { #visit };
            match visit {
                ::core::option::Option::None => (__collapse::WriteBody::default(), #(#names,)*),
                ::core::option::Option::Some(visit) => {
                    let wait = { #join };
                    match wait.await {
                        __collapse::WriteStep::Answer(answer) => return answer,
                        __collapse::WriteStep::Error(#item, error) => #failure,
                        #missing
                        __collapse::WriteStep::RunBody(#item, run) => (run, #(#names,)*),
                    }
                }
            }
        };
        return run.around(#body, |result| {
            use #runtime::__private::{Returned, probes::*};
            Returned(result).is_ok()
        })
        .await;
    );
    plan.function.with_body(&runtime, statements)
}

/// A part of the item that borrows is copied instead, and the body keeps the original.
fn is_moved(part: &Parameter) -> bool {
    !borrows(&part.ty)
}

/// An owned copy of a `unique_by` value. A tuple is copied part by part, since building it from the
/// arguments themselves would move them, or keep their borrows.
fn stored_value(value: &Expr) -> TokenStream {
    if let Expr::Tuple(tuple) = ungrouped(value) {
        let parts = tuple.elems.iter().map(stored_value);
        return code!(value.span()=> (#(#parts,)*));
    }
    let borrowed = spanning(code!(value.span()=> (#value).collapser_peel()), value);
    code!(value.span()=> __collapse::UniqueValue::stored(#borrowed).0)
}

/// `row_key`, with a tuple that it gives copied as that of `unique_by` is.
fn with_owned_tuple(row_key: &Callback) -> Option<Callback> {
    let Callback::Closure(closure) = row_key else {
        return None;
    };
    matches!(ungrouped(&closure.body), Expr::Tuple(_)).then(|| {
        let mut closure = closure.clone();
        *closure.body = Expr::Verbatim(stored_value(&closure.body));
        Callback::Closure(closure)
    })
}

impl Plan<'_> {
    fn visit(&self) -> TokenStream {
        let (options, scope) = (self.constant_options(), self.scope_parts());
        let (clone_checks, bindings) = (self.clone_checks(), self.bindings_for(&scope));
        let visit = code!(Span::call_site()=>
            #clone_checks
            #bindings
            let function = __COLLAPSE_SITE.function(|| (), const { &#options });
            let visit = __collapse::Visit::begin(function, #scope);
            visit
        );
        self.if_collapsed(visit, quote!(::core::option::Option::None))
    }

    fn join_writes(&self) -> TokenStream {
        let parts = self.keys.iter().map(|part| match &part.name {
            name if is_moved(part) => {
                code!(name.span()=> __collapse::MovedItem::check(&#name, || ()).0.via(#name))
            }
            _ if part.holds_a_borrow() => stored_by("BorrowingItem", part),
            _ => stored_by("BorrowedItem", part),
        });
        let weight = self.weight();
        let bindings = self.bindings_for(&weight);
        let unique = match &self.options.unique_by {
            Some(Written { value, .. }) => {
                let bindings = self.bindings_for(&value.to_token_stream());
                let value = stored_value(value);
                code!(Span::call_site()=> { #bindings let value = #value; (value, true) })
            }
            None => quote!(((), false)),
        };
        let writer = self
            .owned_copies()
            .writer(self.batch_span(), self.write_items());
        code!(Span::call_site()=>
            let weight = { #bindings #weight };
            let unique = #unique;
            shape.via((#(#parts),*)).collapser_write(visit, weight, unique, shape, |writer| { #writer })
        )
    }

    /// Gives the moved parts of the item their names again.
    fn item_pattern(&self) -> TokenStream {
        let parts = self.keys.iter().map(|part| match is_moved(part) {
            true => unlinted(&part.name).into_token_stream(),
            false => quote!(_),
        });
        code!(Span::call_site()=> (#(#parts),*))
    }

    /// The statements that call the batch function with `items`, and give the `Outcome`.
    fn write_items(&self) -> TokenStream {
        let (at, options) = (self.batch_span(), self.options);
        let via = TokenStream::new();
        let call = match self.batch() {
            Batch::Named(path) => {
                let items = code!(at=> __collapse::ItemsArgument::lend(items, &lent));
                let call = self.named_call(path, items, &via);
                code!(at=>
                    let lent = __collapse::LentAs::NEW;
                    let output = #call.await;
                    (&lent).settle_items();
                )
            }
            Batch::Closure(closure) => self.call_closure(closure, &code!(at=> items), &via),
        };
        let reads_error = options.split_if.as_ref().or(options.on_error.as_ref());
        let output = match reads_error {
            Some(Written { name, .. }) => {
                code!(name.span()=> __collapse::FallibleBatch::check(output).0)
            }
            None => code!(at=> __collapse::WriteOutput(output).into_result()),
        };
        let is_unwritten = match &options.split_if {
            Some(Written { name, value }) => {
                let is_unwritten = apply(value, &code!(name.span()=> &error));
                code!(at=> let is_unwritten: ::core::primitive::bool = #is_unwritten;)
            }
            None => code!(at=>
                let (error, is_unwritten) = (__collapse::WithoutSplitIf::check(error).0, false);
            ),
        };
        let values = match options.row_key {
            Some(_) => code!(at=> values),
            None => quote!(_),
        };
        let (hidden_items, results) = (self.hidden_keys(), self.results());
        code!(at=>
            let (#values, items) = items;
            #hidden_items
            #call
            match #output {
                ::core::result::Result::Ok(output) => { #results }
                ::core::result::Result::Err(error) => {
                    #is_unwritten
                    let problem = (&&&__collapse::Failure(&error)).describe();
                    let error = __collapse::SentError::check(error).0;
                    __collapse::Outcome::Failed { error, problem, is_unwritten }
                }
            }
        )
    }

    /// The statements that match the batch's `output` to its items, and give the `Outcome`.
    fn results(&self) -> TokenStream {
        let (at, options) = (self.batch_span(), self.options);
        let Some(Written { name, value }) = &options.row_key else {
            let output = match options.positional {
                Some(_) => code!(at=> output),
                None => code!(at=> __collapse::NoResults::check(output).0),
            };
            return code!(at=>
                __collapse::Outcome::Written(__collapse::ResultsOfBatch::results(shape, items, #output))
            );
        };
        let position = with_result(
            with_owned_tuple(value).as_ref().unwrap_or(value),
            &code!(name.span()=> &row),
            |at, value| code!(at=> __collapse::ValueOfRow::position(values, #value)),
        );
        let (returned, has_on_missing) = (&self.function.output, options.on_missing.is_some());
        code!(at=>
            let mut results = __collapse::MatchedRows::new(shape, values);
            for row in __collapse::RowsOfBatch::check(output).0 {
                let position = #position;
                __collapse::RowOfWrite::add_to(&mut results, position, row);
            }
            results.finish((&&&__collapse::ReturnType::<#returned>::NEW).shape(), #has_on_missing)
        )
    }

    /// The arm for an item that has no row. Without `on_missing`, that step cannot come.
    fn missing_row(&self) -> TokenStream {
        match &self.options.on_missing {
            Some(Written {
                name,
                value: OnMissing::Error(error),
            }) => {
                let fail = self.fail(name, "ResultOnMissingRow", &error.to_token_stream());
                let item = self.item_pattern();
                code!(name.span()=> __collapse::WriteStep::Missing(#item) => #fail)
            }
            _ => {
                code!(Span::call_site()=> __collapse::WriteStep::Missing(_) => __collapse::never(),)
            }
        }
    }

    /// Returns the caller's own error, made of the batch's `error`.
    fn failure(&self) -> TokenStream {
        match &self.options.on_error {
            Some(Written { name, value }) => {
                let error = apply(value, &code!(name.span()=> &*error));
                self.fail(name, "ResultOnWriteError", &error)
            }
            None => {
                code!(self.batch_span()=> return __collapse::ClonedError::returned(shape, &*error))
            }
        }
    }

    fn batch_span(&self) -> Span {
        match self.batch() {
            Batch::Named(path) => path.span(),
            Batch::Closure(closure) => closure.span(),
        }
    }
}
