//! The closure that calls the batch function.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::{ExprClosure, ExprPath, ReturnType};

use super::owned::{replace_self, this};
use super::{code, rebind, runtime_item, unlinted};
use crate::parse::{Batch, Parameter, Passing};
use crate::validate::{Plan, Role};

impl Plan<'_> {
    /// The future that waits for `call`'s batch, and starts it if it is asked to.
    pub(super) fn waiter(&self) -> TokenStream {
        let (at, statements) = self.fetch();
        if self.options.spawn.is_none() {
            let fetch = code!(at=> |keys| async { #statements });
            return code!(Span::call_site()=> call.wait(shape, #fetch));
        }
        let future = self.owned_copies().future(at, statements);
        let fetch = code!(at=> |keys| {
            #future
            let future: __collapse::SendableFetch<_, _> = ::std::boxed::Box::pin(future);
            future
        });
        code!(Span::call_site()=> call.wait_for_spawned(shape, #fetch))
    }

    /// The statements that fetch `keys`, and where errors about the batch function point.
    fn fetch(&self) -> (Span, TokenStream) {
        let (at, call, keys) = match self.batch() {
            Batch::Named(path) => {
                let keys = code!(path.span()=> (&taken).settle().checked(&keys));
                (path.span(), self.call_by_name(path), keys)
            }
            Batch::Closure(closure) => {
                let at = closure.span();
                let (list, via) = (code!(at=> keys.wanted().to_vec()), code!(at=> keys.via));
                (
                    at,
                    self.call_closure(closure, &list, &via),
                    code!(at=> &keys),
                )
            }
        };
        let description = code!(at=> (&&&__collapse::Failure(&error)).describe());
        let failure = match &self.options.on_error {
            Some(on_error) => {
                code!(on_error.name.span()=> __collapse::SharedError::reject(#description, error))
            }
            None => code!(at=> __collapse::Fetched::failed(#description)),
        };
        let failure = self.classified(failure);
        let (hidden_keys, answers) = (self.hidden_keys(), self.answers(at));
        let statements = code!(at=>
            // Moves the keys into the future, which unless it is spawned borrows everything else.
            let keys = keys;
            #hidden_keys
            #call
            let keys = #keys;
            match __collapse::BatchOutput(output).into_result() {
                ::core::result::Result::Ok(rows) => { #answers }
                ::core::result::Result::Err(error) => #failure,
            }
        );
        (at, statements)
    }

    /// Keeps the user's closures from using the key of whichever caller runs the batch.
    pub(super) fn hidden_keys(&self) -> TokenStream {
        let has_closure = matches!(self.batch(), Batch::Closure(_))
            || self.options.row_key.is_some()
            || self.options.group_by.is_some()
            || self.options.match_by.is_some()
            || self.options.split_if.is_some()
            || self.options.retry_after.is_some();
        let stand_in = self
            .options
            .attribute
            .choose("KeyIsNotInScope", "ItemIsNotInScope");
        let keys = self.keys.iter().filter(|_| has_closure);
        let hide = |name: Ident| {
            let (pattern, stand_in) = (unlinted(&name), runtime_item(stand_in, name.span()));
            code!(name.span()=> let #pattern = #stand_in;)
        };
        keys.flat_map(|key| key.bindings()).map(hide).collect()
    }

    /// `let output = self.load_many(tenant, keys).await;`
    fn call_by_name(&self, path: &ExprPath) -> TokenStream {
        let at = path.span();
        let lent = code!(at=> __collapse::KeysArgument::lend(keys.wanted(), &mut storage, &taken));
        let keys = match &self.options.positional {
            Some(_) => code!(at=> __collapse::KeysInOrder::check(#lent)),
            None => lent,
        };
        let call = self.named_call(path, keys, &code!(at=> keys.via));
        code!(at=>
            let mut storage = ::core::default::Default::default();
            let taken = __collapse::Taken::NEW;
            let output = #call.await;
        )
    }

    /// `via(self).load_many(tenant, keys)`. `via` gives back what it is given, and may be empty.
    pub(super) fn named_call(
        &self,
        path: &ExprPath,
        keys: TokenStream,
        via: &TokenStream,
    ) -> TokenStream {
        let (at, mut keys) = (path.span(), Some(keys));
        let arguments = self
            .arguments
            .iter()
            .filter_map(|(parameter, role)| match role {
                Role::Key => keys.take(),
                Role::Context | Role::Compared => Some(pass(&parameter.name, parameter.passing())),
            });
        let receiver = self
            .receiver
            .map(|(receiver, passing)| pass(&receiver.self_token, passing));
        match receiver {
            Some(receiver) if path.qself.is_none() && path.path.segments.len() == 1 => {
                code!(at=> #via(#receiver).#path(#(#arguments),*))
            }
            _ => {
                let arguments: Vec<_> = receiver.into_iter().chain(arguments).collect();
                let function = self.counted(at, code!(at=> #via(#path)), arguments.len());
                code!(at=> (#function)(#(#arguments),*))
            }
        }
    }

    /// Checks that `function` takes `count` arguments, where `key = id` may have been forgotten. A
    /// method cannot be checked, since only a call finds one that is reached through `Deref`.
    fn counted(&self, at: Span, function: TokenStream, count: usize) -> TokenStream {
        const MOST_COUNTED: usize = 6;
        if self.options.key.is_some() || self.keys.len() == 1 || count > MOST_COUNTED {
            return function;
        }
        let arguments = vec![code!(at=> _); count];
        let check = runtime_item(
            self.options
                .attribute
                .choose("TakesArguments", "TakesItems"),
            at,
        );
        code!(at=> #check::<(#(#arguments,)*)>::check(#function).0)
    }

    /// `let ids = keys; let output = via(CLOSURE_BODY).await;`
    pub(super) fn call_closure(
        &self,
        closure: &ExprClosure,
        keys: &TokenStream,
        via: &TokenStream,
    ) -> TokenStream {
        let at = closure.span();
        let (pattern, mut body) = (&closure.inputs[0], closure.body.to_token_stream());
        // The closure may consume its arguments, and the caller still needs them for the body.
        let mut copies = self.copies_for(&body);
        if let Some((receiver, Passing::Value)) = self.receiver.filter(|_| self.batch_uses_self()) {
            let copy = pass(&receiver.self_token, Passing::Value);
            let this = this();
            copies.extend(code!(at=> let #this = #copy;));
            body = replace_self(body);
        }
        let future = match (closure.asyncness, &closure.output) {
            (None, _) => body,
            (Some(_), ReturnType::Default) => code!(at=> async { let output = #body; output }),
            (Some(_), ReturnType::Type(_, output)) => {
                let typed = self.typed_block(output, body);
                code!(at=> async { #typed })
            }
        };
        code!(at=>
            #copies
            let #pattern = #keys;
            let future = #via(#future);
            let output = future.await;
        )
    }

    fn copies_for(&self, code: &TokenStream) -> TokenStream {
        let needs_copy = |(parameter, role): &&(&Parameter, Role)| {
            let is_own_variable =
                parameter.passing() == Passing::Value || parameter.pattern().is_some();
            *role != Role::Key && is_own_variable && parameter.is_used_in(code)
        };
        self.arguments
            .iter()
            .filter(needs_copy)
            .map(|(parameter, _)| rebind(parameter))
            .collect()
    }
}

/// An argument for the batch function that leaves the caller its own.
fn pass(argument: &(impl ToTokens + Spanned), passing: Passing) -> TokenStream {
    match passing {
        Passing::Value => {
            code!(argument.span()=> __collapse::SharedArgument::share(&#argument, || ()))
        }
        _ => quote!(#argument),
    }
}
