//! Owned copies of `self` and the arguments, for a batch that runs in a task of its own. In sketch,
//!
//! ```text
//! let this = own(self);
//! let tenant = own(tenant);
//! let future = async move {
//!     let this = this.lend();
//!     let tenant = tenant.lend();
//!     CODE, with `this` for `self`
//! };
//! ```

use proc_macro2::{Group, Ident, Span, TokenStream, TokenTree};
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{Index, Receiver, ReceiverKind};

use super::{code, unlinted};
use crate::parse::{Attribute, Parameter, Passing, Same, borrows};
use crate::validate::Plan;

impl Plan<'_> {
    /// Copies of all that the batch uses, apart from the keys.
    pub(super) fn owned_copies(&self) -> OwnedCopies {
        let mut copies = OwnedCopies {
            are_reused: self.options.attribute == Attribute::Write,
            task_locals: self.same_task_locals().map(Same::carried).collect(),
            ..OwnedCopies::default()
        };
        if let Some((receiver, passing)) = self.receiver.filter(|_| self.batch_uses_self()) {
            copies.add_receiver(receiver, passing);
        }
        for parameter in self.batch_arguments() {
            copies.add_argument(parameter);
        }
        copies
    }
}

#[derive(Default)]
pub(super) struct OwnedCopies {
    /// Runs in the caller.
    make: TokenStream,
    /// Runs in the task, and gives each name the type that it has in the signature.
    lend: TokenStream,
    names: Vec<Ident>,
    /// Each runs in the caller, and gives its value of a task-local that the batch must see.
    task_locals: Vec<TokenStream>,
    /// A write's copies serve each half of its batch, so nothing may be moved out of them.
    are_reused: bool,
}

impl OwnedCopies {
    pub(super) fn add_receiver(&mut self, receiver: &Receiver, passing: Passing) {
        let is_static = match &receiver.kind {
            ReceiverKind::Reference(_, lifetime, _) => {
                lifetime.as_ref().is_some_and(|it| it.ident == "static")
            }
            ReceiverKind::Typed(_, ty) => !borrows(ty),
            _ => false,
        };
        let passing = if is_static { Passing::Value } else { passing };
        let own = code!(receiver.self_token.span()=> OwnedReceiver);
        self.add(&this(), &receiver.self_token, passing, &own);
    }

    pub(super) fn add_argument(&mut self, parameter: &Parameter) {
        let name = &parameter.name;
        let passing = match borrows(&parameter.ty) {
            true => parameter.passing(),
            // A `&'static T` outlives any task, so the reference itself is copied.
            false => Passing::Value,
        };
        self.add(name, name, passing, &code!(name.span()=> OwnedArgument));
    }

    fn add(&mut self, name: &Ident, source: &impl ToTokens, passing: Passing, own: &TokenStream) {
        let at = source.span();
        let copy = |borrowed: TokenStream| {
            code!(at=> {
                __collapse::ThreadSafe::check(#borrowed);
                __collapse::#own::own(#borrowed).0
            })
        };
        let (make, lend) = match passing {
            Passing::Reference => (copy(code!(at=> &*#source)), code!(at=> #name.lend())),
            Passing::OptionalReference => {
                let copy = copy(code!(at=> present));
                (
                    code!(at=> #source.map(|present| #copy)),
                    code!(at=> #name.as_ref().map(__collapse::Owned::lend)),
                )
            }
            _ if self.are_reused => (copy(code!(at=> &#source)), code!(at=> #name.copy())),
            Passing::Value | Passing::Mutable => (copy(code!(at=> &#source)), code!(at=> #name.0)),
        };
        let pattern = unlinted(name);
        self.names.push(name.clone());
        self.make.extend(code!(at=> let #pattern = #make;));
        self.lend.extend(code!(at=> let #pattern = #lend;));
    }

    /// Statements that make the copies, and then a `future` that runs `statements` with them.
    pub(super) fn future(&self, at: Span, statements: TokenStream) -> TokenStream {
        let (Self { make, lend, .. }, statements) = (self, replace_self(statements));
        let task_locals = &self.task_locals;
        code!(at=>
            #make
            let future = async move { #lend #statements };
            #(let future = #task_locals.around(future);)*
        )
    }

    /// Statements that make the copies, and give them to `writer` with the code that writes `items`.
    pub(super) fn writer(&self, at: Span, statements: TokenStream) -> TokenStream {
        let (
            Self {
                make,
                lend,
                names,
                task_locals,
                ..
            },
            statements,
        ) = (self, replace_self(statements));
        let patterns = names.iter().map(unlinted);
        let positions = (0..names.len()).map(Index::from);
        let carried = (names.len()..names.len() + task_locals.len()).map(Index::from);
        code!(at=>
            #make
            writer.with((#(#names,)* #(#task_locals,)*), |copies, items, shape| {
                let future = async move {
                    let (#(#patterns,)*) = (#(&copies.#positions,)*);
                    #lend
                    #statements
                };
                #(let future = copies.#carried.around(future);)*
                ::std::boxed::Box::pin(future)
            })
        )
    }
}

/// `self` cannot be rebound, so a copy of it has this name.
pub(super) fn this() -> Ident {
    Ident::new("this", Span::mixed_site())
}

pub(super) fn replace_self(tokens: TokenStream) -> TokenStream {
    let mut tokens = tokens.into_iter().peekable();
    let mut replaced = TokenStream::new();
    while let Some(token) = tokens.next() {
        let starts_path =
            matches!(tokens.peek(), Some(TokenTree::Punct(next)) if next.as_char() == ':');
        replaced.extend([match token {
            TokenTree::Ident(word) if word == "self" && !starts_path => this().into(),
            TokenTree::Group(old) => {
                let mut group = Group::new(old.delimiter(), replace_self(old.stream()));
                group.set_span(old.span());
                group.into()
            }
            other => other,
        }]);
    }
    replaced
}
