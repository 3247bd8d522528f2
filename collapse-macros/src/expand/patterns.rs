//! Giving each argument a plain name in the signature, since generated code needs all of it.
//!
//! A macro below ours must not see those names. `#[instrument]` records what a pattern binds, so in
//! place of `Login { user, .. }` it would record the whole `Login`, password and all. The patterns
//! therefore stay until the other macros have expanded, and an attribute of ours, put last,
//! replaces them then.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::parse::{ParseStream, Parser};
use syn::{FnArg, Ident, Index, Pat, Path, Result, Token, parse_quote};

use super::{code, mention};
use crate::parse::{Item, Parameter, may_be_macro, variables};

pub(super) fn name_arguments(item: &mut Item, parameters: &[Parameter], runtime: &TokenStream) {
    let has_macro_below = item.attrs.iter().any(may_be_macro);
    let mut postponed = TokenStream::new();
    for parameter in parameters {
        let (position, name) = (Index::from(parameter.position), &parameter.name);
        if has_macro_below && parameter.pattern().is_some() {
            postponed.extend(quote!(, #position #name));
        } else {
            rename(item, parameter.position, name);
        }
    }
    if !postponed.is_empty() {
        let last = parse_quote!(#[#runtime::__private::name_arguments(#runtime #postponed)]);
        item.attrs.push(last);
    }
}

/// Expands `#[name_arguments(runtime, 0 argument0, 2 argument2)]`.
pub(crate) fn name_postponed(names: TokenStream, mut item: Item) -> Result<TokenStream> {
    let expand = |input: ParseStream<'_>| {
        let runtime = Path::parse_mod_style(input)?;
        let mut statements = TokenStream::new();
        while input.parse::<Option<Token![,]>>()?.is_some() {
            let (position, name): (Index, Ident) = (input.parse()?, input.parse()?);
            let pattern = rename(&mut item, position.index as usize, &name);
            statements.extend(pattern.and_then(|pattern| bind_copy(&runtime, &pattern, &name)));
        }
        statements.extend(item.block.stream());
        item.set_statements(statements);
        Ok(item.into_token_stream())
    };
    expand.parse2(names)
}

/// Gives the code of the other macros the variables that they saw in the signature.
fn bind_copy(runtime: &Path, pattern: &Pat, name: &Ident) -> Option<TokenStream> {
    let variables = variables(pattern);
    let names: Vec<_> = variables.iter().map(|variable| &variable.ident).collect();
    let unlinted = names.iter().map(|name| unlinted(name));
    let mutable = variables
        .iter()
        .filter(|variable| variable.mutability.is_some() && variable.by_ref.is_none());
    let uses = mutable.map(|variable| mention(&variable.ident, variable.mutability));
    (!names.is_empty()).then(|| {
        code!(name.span()=>
            let mut copy = #runtime::__private::SharedArgument::share(&#name, || ());
            let (#(#unlinted,)*) = { let #pattern = copy; #(#uses)* (#(#names,)*) };
        )
    })
}

/// Returns the pattern that `name` has replaced.
fn rename(item: &mut Item, position: usize, name: &Ident) -> Option<Pat> {
    match item.sig.inputs.iter_mut().nth(position)? {
        FnArg::Typed(typed) => Some(std::mem::replace(&mut *typed.pat, unlinted(name))),
        FnArg::Receiver(_) => None,
    }
}

/// A pattern that binds the user's `name`, so that their code can refer to it, but that lints pass
/// over: the `mut` is the macro's, which makes the whole pattern count as generated code. The body
/// can then bind the name again without seeming to shadow it.
pub(super) fn unlinted(name: &Ident) -> Pat {
    let mutability = Token![mut](Span::mixed_site().located_at(name.span()));
    parse_quote!(#mutability #name)
}
