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
//!         Some(visit) => match event.write(visit, copy of self, |this, items| this.insert_all(items)).await {
//!             Answer(result) => return result,
//!             Error(event, error) => return Err(on_error(error)),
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
use syn::spanned::Spanned;

use super::{apply, code, stored_by, unlinted};
use crate::parse::{Batch, Parameter, Written, borrows};
use crate::validate::Plan;

pub(crate) fn write(plan: &Plan<'_>) -> TokenStream {
    let (runtime, output) = (plan.runtime(), &plan.function.output);
    let shape = code!(output.span()=>
        let shape = __collapse::WriteResult::check(__collapse::ReturnType::<#output>::NEW).0;
    );
    let (visit, join, failure) = (plan.visit(), plan.join_writes(), plan.failure());
    let (item, body) = (plan.item_pattern(), plan.original_body());
    let moved = plan.keys.iter().filter(|part| is_moved(part));
    let names: Vec<_> = moved.map(|part| &part.name).collect();
    let patterns = names.iter().map(|name| unlinted(name));

    let statements = code!(Span::call_site()=>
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
                        __collapse::WriteStep::RunBody(#item, run) => (run, #(#names,)*),
                    }
                }
            }
        };
        return run.around(#body).await;
    );
    plan.function.with_body(&runtime, statements)
}

/// A part of the item that borrows is copied instead, and the body keeps the original.
fn is_moved(part: &Parameter) -> bool {
    !borrows(&part.ty)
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
                code!(name.span()=> __collapse::MovedItem::check(&#name).0.via(#name))
            }
            _ if part.holds_a_borrow() => stored_by("BorrowingItem", part),
            _ => stored_by("BorrowedItem", part),
        });
        let weight = self.weight();
        let bindings = self.bindings_for(&weight);
        let writer = self
            .owned_copies()
            .writer(self.batch_span(), self.write_items());
        code!(Span::call_site()=>
            let weight = { #bindings #weight };
            shape.via((#(#parts),*)).collapser_write(visit, weight, shape, |writer| { #writer })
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
        let call = match self.batch {
            Batch::Named(path) => {
                let items = code!(at=> __collapse::ItemsArgument::lend(items));
                let call = self.named_call(path, items, &via);
                code!(at=> let output = #call.await;)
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
            Some(Written { name, value }) => apply(value, &code!(name.span()=> &error)),
            None => quote!(false),
        };
        let hidden_items = self.hidden_keys();
        code!(at=>
            #hidden_items
            #call
            match #output {
                ::core::result::Result::Ok(output) => __collapse::Outcome::Written(
                    __collapse::ResultsOfBatch::results(shape, items, output),
                ),
                ::core::result::Result::Err(error) => {
                    let is_unwritten: ::core::primitive::bool = #is_unwritten;
                    let problem = (&&&__collapse::Failure(&error)).describe();
                    let error = __collapse::SentError::check(error).0;
                    __collapse::Outcome::Failed { error, problem, is_unwritten }
                }
            }
        )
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
        match self.batch {
            Batch::Named(path) => path.span(),
            Batch::Closure(closure) => closure.span(),
        }
    }
}
