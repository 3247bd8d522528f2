//! The closure that calls the batch function and matches its rows to the keys.

use proc_macro2::{Group, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::{ExprClosure, ExprPath, ReturnType};

use super::{code, rebind, typed_block};
use crate::parse::{Batch, Callback, OnMissing, Passing, Written};
use crate::validate::{Plan, Role};

impl Plan<'_> {
    pub(super) fn fetch(&self) -> TokenStream {
        let (at, call) = match self.batch {
            Batch::Named(path) => (path.span(), self.call_by_name(path)),
            Batch::Closure(closure) => (closure.span(), self.call_closure(closure)),
        };
        let failure = match &self.options.on_error {
            Some(option) => {
                code!(option.name.span()=> __collapse::Fetched::rejected(description, error))
            }
            None => code!(at=> __collapse::Fetched::failed(description)),
        };
        let add_rows = self.add_rows(at);
        let on_missing = self.on_missing();
        let hidden_keys = self
            .keys
            .iter()
            .filter(|key| key.pattern.is_none())
            .map(|key| &key.name);
        let finish = code!(self.function.output.span()=> answers.finish());
        code!(at=> |keys| async {
            // Moves the keys into the future, which borrows everything else.
            let keys = keys;
            #(
                #[allow(unused_variables)]
                let #hidden_keys = __collapse::KeyIsNotInScope;
            )*
            #call
            let rows = match __collapse::BatchOutput(output).into_result() {
                ::core::result::Result::Ok(rows) => rows,
                ::core::result::Result::Err(error) => {
                    let description = (&&&__collapse::Failure(&error)).describe();
                    return #failure;
                }
            };
            let mut answers = __collapse::Answers::new(&keys, shape);
            #add_rows
            #on_missing
            #finish
        })
    }

    /// `let output = self.load_many(tenant, keys).await;`
    fn call_by_name(&self, path: &ExprPath) -> TokenStream {
        let at = path.span();
        let mut keys = Some(match &self.options.positional {
            Some(_) => code!(at=> keys.lend_in_order(&mut storage)),
            None => code!(at=> keys.lend(&mut storage)),
        });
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
        let call = match receiver {
            Some(receiver) if path.qself.is_none() && path.path.segments.len() == 1 => {
                code!(at=> #receiver.#path(#(#arguments),*))
            }
            _ => {
                let arguments = receiver.into_iter().chain(arguments);
                code!(at=> #path(#(#arguments),*))
            }
        };
        code!(at=>
            let mut storage = ::core::default::Default::default();
            let output = #call.await;
        )
    }

    /// `let output = { let ids = keys.to_vec(); CLOSURE_BODY.await };`
    fn call_closure(&self, closure: &ExprClosure) -> TokenStream {
        let at = closure.span();
        let (pattern, mut body) = (&closure.inputs[0], closure.body.to_token_stream());
        // The closure may consume its arguments, and the caller still needs them for the body.
        let mut copies = self.copies_for(&body);
        if let Some((receiver, Passing::Value)) = self.receiver {
            let copy = pass(&receiver.self_token, Passing::Value);
            let this = Ident::new("this", Span::mixed_site());
            copies.extend(code!(at=> #[allow(unused_variables)] let #this = #copy;));
            body = replace_self(body, &this);
        }
        let future = match (closure.asyncness, &closure.output) {
            (None, _) => body,
            (Some(_), ReturnType::Default) => code!(at=> async { let output = #body; output }),
            (Some(_), ReturnType::Type(_, output)) => {
                let typed = typed_block(output, &body);
                code!(at=> async { #typed })
            }
        };
        code!(at=>
            #copies
            let #pattern = keys.to_vec();
            let future = #future;
            let output = future.await;
        )
    }

    fn copies_for(&self, code: &TokenStream) -> TokenStream {
        let needs_copy = |(parameter, role): &&(&crate::parse::Parameter, Role)| {
            let is_own_variable =
                parameter.passing() == Passing::Value || parameter.pattern.is_some();
            *role != Role::Key && is_own_variable && parameter.is_used_in(code)
        };
        self.arguments
            .iter()
            .filter(needs_copy)
            .map(|(parameter, _)| rebind(parameter))
            .collect()
    }

    fn add_rows(&self, at: Span) -> TokenStream {
        let options = self.options;
        if let Some(Written { name, value }) = &options.row_key {
            let slot = slot_of_row(value);
            let add_row = code!(at=> answers.add_row(slot, row));
            code!(name.span()=> for row in rows { #slot #add_row; })
        } else if let Some(Written { name, value }) = &options.group_by {
            let slot = slot_of_row(value);
            code!(name.span()=>
                let mut groups = answers.groups();
                for row in rows { #slot groups.add_row(slot, row); }
                answers.add_groups(groups);
            )
        } else if options.positional.is_some() {
            code!(at=> answers.add_positional(rows);)
        } else {
            code!(at=> answers.add_map(rows);)
        }
    }

    fn on_missing(&self) -> Option<TokenStream> {
        let Written { name, value } = self.options.on_missing.as_ref()?;
        Some(match value {
            OnMissing::Fallback => code!(name.span()=> answers.fall_back_when_absent();),
            OnMissing::Default => code!(name.span()=> answers.default_when_absent();),
        })
    }
}

/// `let slot = ..;` The key is borrowed where it stands, so `|row| row.name` needs no clone.
fn slot_of_row(callback: &Callback) -> TokenStream {
    match callback {
        Callback::Named(path) => {
            code!(path.span()=> let slot = answers.slot_of(#path(&row).collapser_peel());)
        }
        Callback::Closure(closure) => {
            let (pattern, key) = (&closure.inputs[0], &closure.body);
            code!(key.span()=>
                let slot = {
                    let #pattern = &row;
                    let slot = answers.slot_of((#key).collapser_peel());
                    slot
                };
            )
        }
    }
}

/// An argument for the batch function that leaves the caller its own.
fn pass(argument: &(impl ToTokens + Spanned), passing: Passing) -> TokenStream {
    match passing {
        Passing::Value => code!(argument.span()=> __collapse::share(&#argument)),
        _ => quote!(#argument),
    }
}

/// `self` cannot be rebound, so code that gets a copy of it must call it something else.
fn replace_self(tokens: TokenStream, this: &Ident) -> TokenStream {
    let mut tokens = tokens.into_iter().peekable();
    let mut replaced = TokenStream::new();
    while let Some(token) = tokens.next() {
        let starts_path =
            matches!(tokens.peek(), Some(TokenTree::Punct(next)) if next.as_char() == ':');
        replaced.extend([match token {
            TokenTree::Ident(word) if word == "self" && !starts_path => this.clone().into(),
            TokenTree::Group(old) => {
                let mut group = Group::new(old.delimiter(), replace_self(old.stream(), this));
                group.set_span(old.span());
                group.into()
            }
            other => other,
        }]);
    }
    replaced
}
