//! One parameter of the annotated function.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Attribute, Ident, Pat, PatIdent, PatType, Type};

use super::types::{Passing, borrows, referent};

pub(crate) struct Parameter {
    /// Its place in the signature, counting `self`.
    pub(crate) position: usize,
    /// What generated code calls it: the user's own name, unless they wrote a pattern.
    pub(crate) name: Ident,
    pub(crate) written: Pat,
    /// Its `#[allow(..)]` and the like, for the place where the body binds it.
    pub(crate) lint_levels: Vec<Attribute>,
    pub(crate) ty: Type,
}

impl Parameter {
    /// Takes the attributes about unused variables out of the signature, where none is unused.
    pub(super) fn new(position: usize, typed: &mut PatType) -> Self {
        let name = plain_name(&typed.pat).cloned().unwrap_or_else(|| {
            let span = Span::mixed_site().located_at(typed.pat.span());
            format_ident!("argument{position}", span = span)
        });
        let is_about_use = |attr: &Attribute| {
            let words = idents(attr.meta.to_token_stream());
            let lints = ["unused", "unused_mut", "unused_variables"];
            words
                .iter()
                .any(|word| lints.iter().any(|lint| word == lint))
        };
        let mut lint_levels = typed.attrs.clone();
        lint_levels.retain(|attr| is_about_use(attr) || attr.path().is_ident("allow"));
        typed
            .attrs
            .retain(|attr| !is_about_use(attr) || attr.path().is_ident("allow"));
        Self {
            position,
            name,
            written: (*typed.pat).clone(),
            lint_levels,
            ty: (*typed.ty).clone(),
        }
    }

    /// What the user wrote, if it is more than a name.
    pub(crate) fn pattern(&self) -> Option<&Pat> {
        plain_name(&self.written).is_none().then_some(&self.written)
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
        variables(&self.written)
    }

    /// Whether `ToOwned` would leave a borrow in the argument, as it does in a `Cow<'_, str>`, a
    /// `&[&str]` or an alias of `&str`.
    pub(crate) fn holds_a_borrow(&self) -> bool {
        borrows(referent(&self.ty).unwrap_or(&self.ty))
    }

    pub(crate) fn passing(&self) -> Passing {
        Passing::of(&self.ty)
    }
}

fn plain_name(pattern: &Pat) -> Option<&Ident> {
    match pattern {
        Pat::Ident(plain) if plain.by_ref.is_none() && plain.subpat.is_none() => Some(&plain.ident),
        _ => None,
    }
}

pub(crate) fn variables(pattern: &Pat) -> Vec<PatIdent> {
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
