//! The rewrite of a read; [`mod@write`] has that of a write. In sketch,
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
//!         RunBody(run) => run.around(async move { BODY }).await,
//!     }
//! }
//! ```
//!
//! Every statement here costs users compile time, and none may need an `#[allow]`, which a crate
//! that forbids the lint would refuse.

mod answers;
mod batch;
mod body;
mod condition;
mod flight;
mod owned;
mod patterns;
mod scope;
mod steps;
mod task_locals;
mod write;

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::{Expr, Ident, Pat};

pub(crate) use self::patterns::name_postponed;
use self::patterns::unlinted;
pub(crate) use self::write::write;
use crate::parse::{Callback, Parameter, Passing, Written, is_marked_unused};
use crate::validate::Plan;

/// Generates code whose locals the user's code cannot see, and whose errors point at `$at`.
macro_rules! code {
    ($at:expr => $($tokens:tt)*) => {
        quote::quote_spanned!(proc_macro2::Span::mixed_site().located_at($at)=> $($tokens)*)
    };
}
use code;

pub(crate) fn read(plan: &Plan<'_>) -> TokenStream {
    let (runtime, output) = (plan.runtime(), &plan.function.output);
    let at = output.span();
    let shape = code!(at=>
        let shape = (&&&__collapse::ReturnType::<#output>::NEW).shape();
        let shape = __collapse::CollapsedValue::check(shape, || ()).0;
    );
    let (site, wait) = match plan.options.single_flight {
        Some(_) => (quote!(FlightSite), plan.follow()),
        None => (quote!(Site), plan.wait(&plan.join())),
    };
    let body = plan.original_body();

    // The inner block ends the imports, and frees the waiter's storage for the body to use.
    // The `return` is for crates that turn on `clippy::implicit_return`.
    let statements = code!(Span::call_site()=>
        let marker = ::core::marker::PhantomData;
        let run = {
            use #runtime::__private::{self as __collapse, probes::*};
            static __COLLAPSE_SITE: __collapse::#site = __collapse::Site::new();
            #shape
            #wait
        };
        return run.around(#runtime::__private::marked(marker, #body)).await;
    );
    plan.function.with_body(&runtime, statements)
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
        let (clone_checks, waiter, weight) = (self.clone_checks(), self.waiter(), self.weight());
        let waiter = self.verifying(waiter);
        let bindings = self.bindings_for(&quote!(#scope #weight));
        code!(Span::call_site()=>
            let waker = __collapse::CurrentWaker.await;
            #clone_checks
            let call = {
                #bindings
                let function = __COLLAPSE_SITE.function(|| (), const { &#options });
                let call = #key.collapser_join(function, #scope, #weight, waker);
                call
            };
            #waiter
        )
    }

    fn constant_options(&self) -> TokenStream {
        let options = self.options;
        let name = match &options.name {
            Some(Written { value, .. }) => quote!(::core::option::Option::Some(#value)),
            None => quote!(::core::option::Option::None),
        };
        let setters = options.numbers.iter().map(setter);
        let share_in_flight = options.share_in_flight.is_some();
        let request_cache = options.request_cache.is_some();
        let on_timeout = options.on_timeout.is_some();
        let retry_after = options.retry_after.is_some();
        let always_batches = share_in_flight
            || on_timeout
            || options.spawn.is_some()
            || options.on_error.is_some()
            || options.on_missing.is_some();
        let scope_parts = self.scope_part_names();
        quote!(__collapse::Options {
            name: #name,
            settings: __collapse::Settings::new() #(#setters)*,
            scope_parts: #scope_parts,
            share_in_flight: #share_in_flight,
            request_cache: #request_cache,
            on_timeout: #on_timeout,
            retry_after: #retry_after,
            always_batches: #always_batches,
        }.checked())
    }

    fn weight(&self) -> TokenStream {
        match &self.options.weight {
            Some(Written { value, .. }) => {
                code!(value.span()=> { let weight: ::core::primitive::usize = #value; weight })
            }
            None => quote!(0),
        }
    }

    fn key(&self) -> TokenStream {
        let parts = self.keys.iter().map(|key| owned(key));
        // Parentheses around several parts make the tuple.
        code!(Span::call_site()=> (#(#parts),*))
    }

    fn original_body(&self) -> TokenStream {
        self.function.original_body(&self.runtime())
    }

    fn typed_block(&self, output: &impl ToTokens, block: TokenStream) -> TokenStream {
        body::typed_block(&self.runtime(), output, block)
    }

    /// Gives an option's `code` the variables of the patterns that left the signature.
    fn bindings_for(&self, code: &TokenStream) -> TokenStream {
        let parameters = self.function.parameters.iter();
        let needed = parameters
            .filter(|parameter| parameter.pattern().is_some() && parameter.is_used_in(code));
        needed.map(rebind).collect()
    }
}

/// `.max_wait_ms(..)`. A constant of the wrong type fails at the `let`, and not in the setter.
fn setter(Written { name, value }: &Written<Expr>) -> TokenStream {
    let ty = if name.to_string().ends_with("_ms") {
        "u64"
    } else {
        "usize"
    };
    let ty = Ident::new(ty, Span::mixed_site().located_at(name.span()));
    code!(name.span()=> .#name({ let number: #ty = #value; number }))
}

/// The argument in the form in which it is stored.
fn owned(parameter: &Parameter) -> TokenStream {
    match parameter.holds_a_borrow() {
        true => stored_by("BorrowingArgument", parameter),
        false => stored_by("CollapsedKey", parameter),
    }
}

/// A copy of the argument, made by the runtime's trait of this name.
fn stored_by(check: &str, parameter: &Parameter) -> TokenStream {
    let name = &parameter.name;
    let check = runtime_item(check, name.span());
    let stored = |borrowed: TokenStream| code!(name.span()=> #check::stored(#borrowed, || ()).0);
    match parameter.passing() {
        Passing::OptionalReference => {
            let stored = stored(code!(name.span()=> key));
            code!(name.span()=> #name.map(|key| #stored))
        }
        Passing::Reference => stored(code!(name.span()=> &*#name)),
        Passing::Value | Passing::Mutable => stored(code!(name.span()=> &#name)),
    }
}

/// The path of one of the runtime's hidden items. Errors about it point `at` the user's code.
fn runtime_item(name: &str, at: Span) -> TokenStream {
    let name = Ident::new(name, Span::mixed_site().located_at(at));
    code!(at=> __collapse::#name)
}

/// `let pattern = value;` Clippy objects to an unused `_name` unless a call gives its value.
fn bind(at: Span, pattern: &Pat, value: &impl ToTokens) -> TokenStream {
    let untyped = match pattern {
        Pat::Type(typed) => &typed.pat,
        _ => pattern,
    };
    match untyped {
        Pat::Ident(variable) if is_marked_unused(&variable.ident) => {
            code!(at=> let #pattern = ::core::convert::identity(#value);)
        }
        _ => code!(at=> let #pattern = #value;),
    }
}

/// Binds the user's own name or pattern to a copy of the argument.
fn rebind(parameter: &Parameter) -> TokenStream {
    let name = &parameter.name;
    let copy = code!(name.span()=> __collapse::SharedArgument::share(&#name, || ()));
    let Some(pattern) = parameter.pattern() else {
        let name = unlinted(name);
        return code!(name.span()=> let #name = #copy;);
    };
    let uses = parameter.variables().into_iter().map(|variable| {
        let mutability = variable.mutability.filter(|_| variable.by_ref.is_none());
        mention(&variable.ident, mutability)
    });
    code!(name.span()=> let #pattern = #copy; #(#uses)*)
}

/// Uses a variable that has the user's name, and so would be linted if their code ignored it.
fn mention(name: &Ident, mutability: Option<syn::Token![mut]>) -> Option<TokenStream> {
    let is_linted = !is_marked_unused(name);
    is_linted.then(|| code!(name.span()=> let _ = &#mutability #name;))
}

/// Makes an error about `code` underline all of `target`: stable Rust cannot join spans.
fn spanning(code: TokenStream, target: &impl ToTokens) -> TokenStream {
    let mut tokens: Vec<TokenTree> = code.into_iter().collect();
    if let (Some(last), Some(end)) = (
        tokens.last_mut(),
        target.to_token_stream().into_iter().last(),
    ) {
        last.set_span(Span::mixed_site().located_at(end.span()));
    }
    tokens.into_iter().collect()
}

/// A closure is inlined, not called: its argument's type is then known, and it may give a place.
fn apply(callback: &Callback, argument: &TokenStream) -> TokenStream {
    match callback {
        Callback::Named(path) => code!(path.span()=> #path(#argument)),
        Callback::Closure(closure) => {
            let (at, body) = (closure.span(), &closure.body);
            let binding = bind(at, &closure.inputs[0], argument);
            code!(at=> { #binding #body })
        }
    }
}
