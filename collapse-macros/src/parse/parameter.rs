//! One parameter of the annotated function.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident};
use syn::spanned::Spanned;
use syn::{GenericArgument, Ident, Pat, PatType, Type, parse_quote};

use super::function::arguments;

pub(crate) struct Parameter {
    /// What generated code calls it.
    pub(crate) name: Ident,
    /// What the user wrote, if `name` has replaced it in the signature.
    pub(crate) pattern: Option<Pat>,
    pub(crate) ty: Type,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Passing {
    Value,
    Reference,
    /// `Option<&T>`
    OptionalReference,
    /// `&mut T`, alone or in an `Option`.
    Mutable,
}

impl Parameter {
    /// Leaves a plain name in the signature, since the whole argument is needed before the body.
    pub(super) fn take((position, typed): (usize, &mut PatType)) -> Self {
        let ty = (*typed.ty).clone();
        match &*typed.pat {
            // Using a name that starts with `_` would trip a lint in the user's crate.
            Pat::Ident(plain)
                if plain.by_ref.is_none()
                    && plain.subpat.is_none()
                    && !plain.ident.to_string().starts_with('_') =>
            {
                Self {
                    name: plain.ident.clone(),
                    pattern: None,
                    ty,
                }
            }
            pattern => {
                let span = Span::mixed_site().located_at(pattern.span());
                let name = format_ident!("argument{position}", span = span);
                let pattern = Some(std::mem::replace(&mut *typed.pat, parse_quote!(#name)));
                Self { name, pattern, ty }
            }
        }
    }

    /// Whether the user calls this parameter, or a part of it, `name`.
    pub(crate) fn binds(&self, name: &Ident) -> bool {
        self.bindings().contains(name)
    }

    /// Whether `code` names this parameter or a part of it.
    pub(crate) fn is_used_in(&self, code: &TokenStream) -> bool {
        idents(code.clone()).iter().any(|name| self.binds(name))
    }

    pub(crate) fn bindings(&self) -> Vec<Ident> {
        let Some(pattern) = &self.pattern else {
            return vec![self.name.clone()];
        };
        let is_variable = |name: &Ident| {
            let name = name.to_string();
            !name.starts_with(char::is_uppercase) && !["_", "mut", "ref"].contains(&name.as_str())
        };
        idents(pattern.to_token_stream())
            .into_iter()
            .filter(is_variable)
            .collect()
    }

    pub(crate) fn passing(&self) -> Passing {
        Passing::of(&self.ty)
    }
}

impl Passing {
    pub(crate) fn of(ty: &Type) -> Self {
        match ty {
            Type::Group(group) => Self::of(&group.elem),
            Type::Paren(paren) => Self::of(&paren.elem),
            Type::Reference(reference) if reference.mutability.is_some() => Self::Mutable,
            Type::Reference(_) => Self::Reference,
            Type::Path(outer) => {
                let name = outer
                    .path
                    .segments
                    .last()
                    .map(|segment| segment.ident.to_string());
                let inner = arguments(&outer.path).find_map(|argument| match argument {
                    GenericArgument::Type(inner) => Some(Self::of(inner)),
                    _ => None,
                });
                match (name.as_deref(), inner) {
                    (Some("Option"), Some(Self::Reference)) => Self::OptionalReference,
                    (Some("Option" | "Pin"), Some(Self::Mutable)) => Self::Mutable,
                    _ => Self::Value,
                }
            }
            _ => Self::Value,
        }
    }
}

/// Every identifier in `tokens`, at any depth.
pub(crate) fn idents(tokens: TokenStream) -> Vec<Ident> {
    let of_token = |token| match token {
        TokenTree::Ident(ident) => vec![ident],
        TokenTree::Group(group) => idents(group.stream()),
        TokenTree::Punct(_) | TokenTree::Literal(_) => Vec::new(),
    };
    tokens.into_iter().flat_map(of_token).collect()
}
