//! Awaiting the batch, and what the call does with each outcome.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote};

use super::{apply, code, runtime_item};
use crate::parse::{Callback, OnMissing, Written};
use crate::validate::Plan;

impl Plan<'_> {
    /// Statements that return the call's answer, or else give what it holds while its body runs.
    pub(super) fn wait(&self, join: &TokenStream) -> TokenStream {
        let (on_error, on_missing) = (self.on_error(), self.on_missing());
        let on_timeout = self.on_timeout();
        let (before, step) = match self.options.retry_after {
            None => (
                code!(Span::call_site()=> let wait = { #join };),
                code!(Span::call_site()=> wait.await),
            ),
            Some(_) => (self.retrying(join), code!(Span::call_site()=> step)),
        };
        let wait = code!(Span::call_site()=>
            #before
            match #step {
                __collapse::Step::Answer(answer) => return answer,
                __collapse::Step::RunBody(run) => run,
                #on_error
                __collapse::Step::Missing => #on_missing,
                __collapse::Step::TimedOut => #on_timeout,
            }
        );
        self.unless_named(self.if_collapsed(wait, code!(Span::call_site()=> shape.run_directly())))
    }

    /// `let step = ..;`, from the first of the call's batches that is not refused.
    fn retrying(&self, join: &TokenStream) -> TokenStream {
        code!(Span::call_site()=>
            let mut tries = <__collapse::Tries as ::core::default::Default>::default();
            let step = loop {
                let wait = { #join };
                if let ::core::option::Option::Some(step) = tries.wait(wait).await {
                    break step;
                }
            };
        )
    }

    /// The `failure` that is made of a batch's `error`, with what `retry_after` and `split_if` say of it.
    pub(super) fn classified(&self, failure: TokenStream) -> TokenStream {
        let (retry_after, split_if) = (&self.options.retry_after, &self.options.split_if);
        if retry_after.is_none() && split_if.is_none() {
            return failure;
        }
        let ask = |Written { name, value }: &Written<Callback>| {
            apply(value, &code!(name.span()=> &error))
        };
        let pause = retry_after
            .as_ref()
            .map_or(quote!(::core::option::Option::None), ask);
        let is_one_keys_fault = split_if.as_ref().map_or(quote!(false), ask);
        code!(Span::call_site()=> {
            let pause: ::core::option::Option<::core::time::Duration> = #pause;
            let is_one_keys_fault: ::core::primitive::bool = #is_one_keys_fault;
            #failure.classified(pause, is_one_keys_fault)
        })
    }

    /// Keeps a call that only names its entry in the request cache from going on to `run`.
    pub(super) fn unless_named(&self, run: TokenStream) -> TokenStream {
        if self.options.request_cache.is_none() {
            return run;
        }
        code!(Span::call_site()=>
            let mut run = { #run };
            run.stop_if_named().await;
            run
        )
    }

    /// Under `verify`, makes `waiter` send a sample of calls on to the body.
    pub(super) fn verifying(&self, waiter: TokenStream) -> TokenStream {
        let Some(name) = self.options.names.iter().find(|name| *name == "verify") else {
            return waiter;
        };
        code!(name.span()=>
            let sampler = __collapse::VerifiedValue::sampler(call.function, shape);
            #waiter.verifying(sampler)
        )
    }

    /// Without the option, the step has no values and needs no arm.
    fn on_error(&self) -> Option<TokenStream> {
        let Written { name, value } = self.options.on_error.as_ref()?;
        let error = apply(value, &code!(name.span()=> &*error));
        let fail = self.fail(name, "ReturnsResult", &error);
        Some(code!(name.span()=> __collapse::Step::Error(error) => #fail))
    }

    fn on_missing(&self) -> TokenStream {
        match &self.options.on_missing {
            Some(Written {
                name,
                value: OnMissing::Error(error),
            }) => self.fail(name, "ResultOnMissing", &error.to_token_stream()),
            _ => never(),
        }
    }

    fn on_timeout(&self) -> TokenStream {
        match &self.options.on_timeout {
            Some(Written { name, value }) => {
                self.fail(name, "ResultOnTimeout", &value.to_token_stream())
            }
            None => never(),
        }
    }

    /// `{ return Err(error); }`. The trait named by `check` objects if there is no `Result`.
    pub(super) fn fail(&self, option: &Ident, check: &str, error: &TokenStream) -> TokenStream {
        let at = option.span();
        let check = runtime_item(check, at);
        let bindings = self.bindings_for(error);
        code!(at=> {
            #bindings
            return #check::err(shape)(#error);
        })
    }
}

/// For a step that cannot come, since the option that leads to it is not written.
fn never() -> TokenStream {
    code!(Span::call_site()=> __collapse::never())
}
