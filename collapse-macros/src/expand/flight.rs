//! The wait of a read under `single_flight`, which takes the place of the wait for a batch.

use proc_macro2::{Span, TokenStream};
use quote::ToTokens;

use super::{apply, code, rebind, runtime_item};
use crate::parse::{Parameter, Passing, Written};
use crate::validate::Plan;

impl Plan<'_> {
    /// Statements that return another caller's result, or else give what this one holds while its
    /// body runs.
    pub(super) fn follow(&self) -> TokenStream {
        let (options, scope, key) = (self.constant_options(), self.scope_parts(), self.key());
        let (clone_checks, bindings) = (self.clone_checks(), self.bindings_for(&scope));
        let follow = code!(Span::call_site()=>
            let follow = {
                let waker = __collapse::CurrentWaker.await;
                #clone_checks
                #bindings
                let function = __COLLAPSE_SITE.function(|| (), const { &#options });
                let follow = #key.collapser_join_flight(function, #scope, &errors, waker);
                follow
            };
            match follow.await {
                ::core::ops::ControlFlow::Break(answer) => return answer,
                ::core::ops::ControlFlow::Continue(run) => ::core::option::Option::Some(run),
            }
        );
        let direct = code!(Span::call_site()=> ::core::option::Option::None);
        let (errors, permission) = (self.errors(), self.if_collapsed(follow, direct));
        self.unless_named(code!(Span::call_site()=>
            let errors = #errors;
            let permission = { #permission };
            errors.lead(permission)
        ))
    }

    /// `on_error` is called after the body has taken the arguments, so it gets copies of its own.
    fn errors(&self) -> TokenStream {
        let Some(Written { name, value }) = &self.options.on_error else {
            return code!(Span::call_site()=> shape.errors());
        };
        let is_copied = |it: &&Parameter| {
            let is_own_variable = it.passing() == Passing::Value || it.pattern().is_some();
            is_own_variable && it.is_used_in(&value.to_token_stream())
        };
        let copies = self
            .function
            .parameters
            .iter()
            .filter(is_copied)
            .map(rebind);
        let at = name.span();
        let (check, copy) = (
            runtime_item("CopiedOnError", at),
            apply(value, &code!(at=> error)),
        );
        code!(at=> { #(#copies)* #check::errors(shape, move |error| #copy).0 })
    }
}
