//! A function as it is written, and the functions that `#[cfg]` on its parameters makes of it.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, Error, FnArg, Ident, Result, Signature, Token, Visibility};

use super::parameter::variables;

#[derive(Clone)]
pub(crate) struct Item {
    pub(crate) attrs: Vec<Attribute>,
    vis: Visibility,
    pub(crate) sig: Signature,
    /// The `#![..]` at the top of the body, which apply to the parameters too.
    inner_attrs: Vec<Attribute>,
    /// Left as tokens, so that a syntax error in it is the compiler's to report.
    pub(crate) block: Group,
}

/// What is left of a function when each `#[cfg]` on its parameters is taken as true or false.
pub(crate) struct Variant {
    /// The `#[cfg]` attributes under which this is the one that exists.
    pub(crate) conditions: TokenStream,
    pub(crate) item: Item,
    /// The variables of the parameters that it lacks.
    pub(crate) removed: Vec<Ident>,
}

impl Item {
    /// `attribute` is the name of the macro, for errors.
    pub(crate) fn parse(attribute: &str, tokens: TokenStream) -> Result<Self> {
        (|input: ParseStream<'_>| Self::read(attribute, input)).parse2(tokens)
    }

    fn read(attribute: &str, input: ParseStream<'_>) -> Result<Self> {
        let attrs = input.call(Attribute::parse_outer)?;
        let vis = input.parse()?;
        let start = input.span();
        let sig: Signature = input
            .parse()
            .map_err(|_| Error::new(start, format!("`#[{attribute}]` goes on an `async fn`")))?;
        if input.peek(Token![;]) {
            let message = "this function has no body to fall back to; put the attribute on its implementations";
            return Err(Error::new_spanned(&sig.ident, message));
        }
        let block = block(input.parse()?);
        let split = |body: ParseStream<'_>| Ok((Attribute::parse_inner(body)?, body.parse()?));
        let (inner_attrs, statements) = split.parse2(block.stream())?;
        Ok(Self {
            attrs,
            vis,
            sig,
            inner_attrs,
            block: refilled(&block, statements),
        })
    }

    pub(crate) fn set_statements(&mut self, statements: TokenStream) {
        self.block = refilled(&self.block, statements);
    }

    /// A macro cannot evaluate a `cfg`, so each variant is expanded and the compiler keeps one.
    pub(crate) fn variants(self) -> Vec<Variant> {
        let whole = Variant {
            conditions: TokenStream::new(),
            item: self,
            removed: Vec::new(),
        };
        whole.split()
    }
}

impl ToTokens for Item {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let Self {
            attrs,
            vis,
            sig,
            inner_attrs,
            block,
        } = self;
        let statements = block.stream();
        let block = refilled(block, quote!(#(#inner_attrs)* #statements));
        tokens.extend(quote!(#(#attrs)* #vis #sig #block));
    }
}

impl Variant {
    fn split(mut self) -> Vec<Self> {
        let inputs = self.item.sig.inputs.iter_mut();
        let first = inputs
            .flat_map(attrs_of)
            .find_map(|attr| predicate(attr).cloned());
        let Some(first) = first else {
            return vec![self];
        };
        let both = [true, false].map(|holds| self.assuming(&first, holds));
        both.into_iter().flat_map(Self::split).collect()
    }

    fn assuming(&self, assumed: &TokenStream, holds: bool) -> Self {
        let (mut item, mut removed) = (self.item.clone(), self.removed.clone());
        let text = assumed.to_string();
        for mut input in std::mem::take(&mut item.sig.inputs) {
            let attrs = attrs_of(&mut input);
            let before = attrs.len();
            attrs.retain(|attr| predicate(attr).is_none_or(|other| other.to_string() != text));
            if holds || attrs.len() == before {
                item.sig.inputs.push(input);
            } else if let FnArg::Typed(typed) = input {
                removed.extend(variables(&typed.pat).into_iter().map(|name| name.ident));
            }
        }
        let earlier = &self.conditions;
        let conditions = match holds {
            true => quote!(#earlier #[cfg(#assumed)]),
            false => quote!(#earlier #[cfg(not(#assumed))]),
        };
        Self {
            conditions,
            item,
            removed,
        }
    }
}

fn attrs_of(input: &mut FnArg) -> &mut Vec<Attribute> {
    match input {
        FnArg::Receiver(receiver) => &mut receiver.attrs,
        FnArg::Typed(typed) => &mut typed.attrs,
    }
}

/// The `unix` of `#[cfg(unix)]`.
fn predicate(attr: &Attribute) -> Option<&TokenStream> {
    let list = attr.meta.require_list().ok()?;
    list.path.is_ident("cfg").then_some(&list.tokens)
}

/// Looks through the invisible group around a `$body:block`.
fn block(token: TokenTree) -> Group {
    match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => group,
        TokenTree::Group(group) => group.stream().into_iter().next().map_or(group, block),
        other => Group::new(Delimiter::Brace, other.into()),
    }
}

/// Keeps the user's braces. A function that ends in a macro's brace counts as generated code, and
/// `dead_code`, `missing_docs` and other lints pass over it.
fn refilled(block: &Group, statements: TokenStream) -> Group {
    let mut refilled = Group::new(Delimiter::Brace, statements);
    refilled.set_span(block.span());
    refilled
}
