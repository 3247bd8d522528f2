//! The rewrite. In sketch,
//!
//! ```text
//! async fn fetch(&self, id: u64) -> R { BODY }
//! ```
//!
//! becomes
//!
//! ```text
//! async fn fetch(&self, id: u64) -> R {
//!     static SITE: Site = Site::new();
//!     let call = Call::join(SITE.function(OPTIONS), &[identity of self], id);
//!     match call.wait(|keys| async { answers from self.fetch_many(keys).await }).await {
//!         Answer(value) => value,
//!         RunBody(run) => run.finish(async move { BODY }.await),
//!     }
//! }
//! ```

mod batch;
mod scope;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::spanned::Spanned;

use crate::parse::{Callback, Parameter, Passing, Written};
use crate::validate::Plan;

/// Generates code whose locals the user's code cannot see, and whose errors point at `$at`.
macro_rules! code {
    ($at:expr => $($tokens:tt)*) => {
        quote::quote_spanned!(proc_macro2::Span::mixed_site().located_at($at)=> $($tokens)*)
    };
}
use code;

pub(crate) fn function(plan: &Plan<'_>) -> TokenStream {
    let (runtime, output) = (plan.runtime(), &plan.function.output);
    let at = output.span();
    let shape = code!(at=> (&&&__collapse::Returns::<#output>::NEW).shape());
    let join = plan.join();
    let fetch = plan.fetch();
    let wait = code!(at=> call.wait(shape, #fetch).await);
    let on_error = plan.on_error();
    let body = plan.original_body();
    let finish = code!(at=> run.finish(shape, #body.await));

    // The inner block ends the imports, and frees the waiter's storage for the body to use.
    plan.function.with_body(code!(Span::call_site()=>
        let (run, shape) = {
            use #runtime::__private::{self as __collapse, probes::*};
            let shape = #shape;
            let call = { #join };
            let step = #wait;
            match step {
                __collapse::Step::Answer(answer) => return shape.into_output(answer),
                __collapse::Step::Error(error) => #on_error,
                __collapse::Step::RunBody(run) => (run, shape),
            }
        };
        #finish
    ))
}

impl Plan<'_> {
    fn runtime(&self) -> TokenStream {
        match &self.options.runtime {
            Some(path) => path.value.to_token_stream(),
            None => quote!(::collapse_runtime),
        }
    }

    fn join(&self) -> TokenStream {
        let (options, scope, key) = (self.constant_options(), self.scope_parts(), self.key());
        let clone_checks = self.clone_checks();
        let bindings = self.bindings_for(&scope);
        code!(Span::call_site()=>
            static __COLLAPSE_SITE: __collapse::Site = __collapse::Site::new();
            let waker = __collapse::current_waker().await;
            #clone_checks
            #bindings
            let function = __COLLAPSE_SITE.function(|| (), const { &#options });
            let call = __collapse::Call::join(function, #scope, #key, waker);
            call
        )
    }

    fn constant_options(&self) -> TokenStream {
        let options = self.options;
        let name = match &options.name {
            Some(Written { value, .. }) => quote!(::core::option::Option::Some(#value)),
            None => quote!(::core::option::Option::None),
        };
        let setters = options
            .numbers
            .iter()
            .map(|Written { name, value }| quote!(.#name(#value)));
        let share_in_flight = options.share_in_flight.is_some();
        let request_cache = options.request_cache.is_some();
        quote!(__collapse::Options {
            name: #name,
            settings: __collapse::Settings::new() #(#setters)*,
            share_in_flight: #share_in_flight,
            request_cache: #request_cache,
        }.checked())
    }

    fn key(&self) -> TokenStream {
        let parts = self.keys.iter().map(|key| owned(key));
        // Parentheses around one part would be linted; around several they make the tuple.
        match self.keys.len() {
            1 => quote!(#(#parts)*),
            _ => quote!((#(#parts),*)),
        }
    }

    fn on_error(&self) -> TokenStream {
        let Some(Written { name, value }) = &self.options.on_error else {
            return code!(Span::call_site()=> match *error {});
        };
        let built = apply(value, &code!(name.span()=> &*error));
        let bindings = self.bindings_for(&built);
        code!(name.span()=> { #bindings return shape.error(#built); })
    }

    fn original_body(&self) -> TokenStream {
        let (output, body) = (&self.function.output, &self.function.body);
        let patterns = self.function.parameters.iter().filter_map(|parameter| {
            let (pattern, name) = (parameter.pattern.as_ref()?, &parameter.name);
            Some(quote!(let #pattern = #name;))
        });
        let typed = typed_block(output, body);
        quote!(async move { #(#patterns)* #typed })
    }

    /// Gives an option's `code` the variables of the patterns that left the signature.
    fn bindings_for(&self, code: &TokenStream) -> TokenStream {
        let parameters = self.function.parameters.iter();
        let needed = parameters
            .filter(|parameter| parameter.pattern.is_some() && parameter.is_used_in(code));
        needed.map(rebind).collect()
    }
}

/// The statements of an async block that gives `output`, so that `?` and coercions work in it.
fn typed_block(output: &impl ToTokens, block: &impl ToTokens) -> TokenStream {
    code!(Span::call_site()=>
        if let ::core::option::Option::Some(output) = ::core::option::Option::None::<#output> {
            return output;
        }
        let output: #output = #block;
        #[allow(unreachable_code)]
        output
    )
}

/// The argument in the form in which it is stored.
fn owned(parameter: &Parameter) -> TokenStream {
    let name = &parameter.name;
    match parameter.passing() {
        Passing::OptionalReference => code!(name.span()=> __collapse::owned_option(#name)),
        Passing::Reference => code!(name.span()=> __collapse::owned(#name)),
        Passing::Value | Passing::Mutable => code!(name.span()=> __collapse::owned(&#name)),
    }
}

/// Binds the user's own name or pattern to a copy of the argument.
fn rebind(parameter: &Parameter) -> TokenStream {
    let name = &parameter.name;
    let pattern = parameter
        .pattern
        .as_ref()
        .map_or_else(|| name.to_token_stream(), ToTokens::to_token_stream);
    code!(name.span()=>
        #[allow(unused_variables, unused_mut)]
        let #pattern = __collapse::share(&#name);
    )
}

/// A closure is inlined, not called: its argument's type is then known, and it may give a place.
fn apply(callback: &Callback, argument: &TokenStream) -> TokenStream {
    match callback {
        Callback::Named(path) => code!(path.span()=> #path(#argument)),
        Callback::Closure(closure) => {
            let (pattern, body) = (&closure.inputs[0], &closure.body);
            code!(closure.span()=> { let #pattern = #argument; #body })
        }
    }
}
