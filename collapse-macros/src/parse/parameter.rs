//! One parameter of the annotated function.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::format_ident;
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{GenericArgument, Ident, Pat, PatIdent, PatType, Type, parse_quote};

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
        let at = typed.pat.span();
        let name = match &*typed.pat {
            Pat::Ident(plain) if plain.by_ref.is_none() && plain.subpat.is_none() => {
                let mut name = plain.ident.clone();
                if !is_marked_unused(&name) {
                    return Self {
                        name,
                        pattern: None,
                        ty,
                    };
                }
                // Clippy objects to a use of `_name`, unless a macro wrote it.
                name.set_span(Span::call_site().located_at(at));
                name
            }
            _ => format_ident!(
                "argument{position}",
                span = Span::mixed_site().located_at(at)
            ),
        };
        let pattern = Some(std::mem::replace(&mut *typed.pat, parse_quote!(#name)));
        Self { name, pattern, ty }
    }

    /// Whether the user calls this parameter, or a part of it, `name`.
    pub(crate) fn binds(&self, name: &Ident) -> bool {
        self.bindings().contains(name)
    }

    /// Whether `code` may name this parameter or a part of it. Format strings count.
    pub(crate) fn is_used_in(&self, code: &TokenStream) -> bool {
        let text = code.to_string();
        let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
        let names = self.bindings();
        words.any(|word| names.iter().any(|name| name.unraw() == word))
    }

    pub(crate) fn bindings(&self) -> Vec<Ident> {
        let variables = self.variables().into_iter();
        variables.map(|variable| variable.ident).collect()
    }

    pub(crate) fn variables(&self) -> Vec<PatIdent> {
        let name = &self.name;
        variables(self.pattern.as_ref().unwrap_or(&parse_quote!(#name)))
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

fn variables(pattern: &Pat) -> Vec<PatIdent> {
    match pattern {
        // A unit struct looks like a variable, but for its capital.
        Pat::Ident(unit) if unit.ident.to_string().starts_with(char::is_uppercase) => Vec::new(),
        Pat::Ident(variable) => {
            let inner = variable
                .subpat
                .iter()
                .flat_map(|(_, inner)| variables(inner));
            inner.chain([variable.clone()]).collect()
        }
        Pat::Or(or) => or.cases.iter().take(1).flat_map(variables).collect(),
        Pat::Paren(paren) => variables(&paren.pat),
        Pat::Reference(reference) => variables(&reference.pat),
        Pat::Slice(slice) => slice.elems.iter().flat_map(variables).collect(),
        Pat::Struct(record) => record
            .fields
            .iter()
            .flat_map(|field| variables(&field.pat))
            .collect(),
        Pat::Tuple(tuple) => tuple.elems.iter().flat_map(variables).collect(),
        Pat::TupleStruct(tuple) => tuple.elems.iter().flat_map(variables).collect(),
        _ => Vec::new(),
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

/// Lints treat a `_name` differently: they let it go unused, and may object to its use.
pub(crate) fn is_marked_unused(name: &Ident) -> bool {
    name.to_string().starts_with('_')
}
