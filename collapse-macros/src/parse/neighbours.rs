//! What has to be known about other macros on the same function.

use proc_macro2::Span;
use quote::ToTokens;
use syn::punctuated::Punctuated;
use syn::{Attribute, Error, Ident, Meta, Pat, PatType, Path, Result, Token, Type};

use super::item::Item;
use super::parameter::idents;
use super::types::borrows;

/// The compiler's own attributes, and the tools whose attributes it ignores.
const BUILT_IN: [&str; 14] = [
    "allow",
    "cfg",
    "clippy",
    "cold",
    "deny",
    "deprecated",
    "doc",
    "expect",
    "forbid",
    "inline",
    "must_use",
    "rustfmt",
    "track_caller",
    "warn",
];

/// Whether an attribute below ours may be a macro, which will expand after us.
pub(crate) fn may_be_macro(attr: &Attribute) -> bool {
    let first = attr.path().segments.first();
    !first.is_some_and(|first| BUILT_IN.iter().any(|name| first.ident == name))
}

/// Whether an attribute below ours may generate code that reads `variable`.
pub(crate) fn may_read(attr: &Attribute, variable: &Ident) -> bool {
    if !ends_in(attr.path(), "instrument") {
        return may_be_macro(attr);
    }
    let options = attr.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated);
    let names = |option: &Meta| idents(option.to_token_stream()).contains(variable);
    let is_skip = |option: &&Meta| {
        option.path().is_ident("skip_all") || option.path().is_ident("skip") && names(option)
    };
    let options = options.unwrap_or_default();
    let (skips, others): (Vec<_>, Vec<_>) = options.iter().partition(is_skip);
    skips.is_empty() || others.into_iter().any(names)
}

/// The macros of the `cached` crate move the body to `NAME_no_cache`, and copy our attribute to the
/// functions that consult the cache, where collapsing would bypass it. `#[cached]` also copies it to
/// `NAME_no_cache`, so nothing is lost by leaving those alone. The others nest that function bare.
pub(crate) fn is_cache_lookup(item: &Item) -> Result<bool> {
    let words = idents(item.block.stream());
    let has = |name: &str| words.iter().any(|word| word == name);
    let nests_body = words
        .windows(2)
        .any(|pair| pair[0] == "fn" && pair[1].to_string().ends_with("_no_cache"));
    match has("__cached_result") {
        true if nests_body && !has("request_collapser") => Err(Error::new(
            Span::call_site(),
            "here a batch would bypass the cache; put this attribute above the caching one",
        )),
        is_lookup => Ok(is_lookup),
    }
}

/// async-graphql's `#[Object]` adds `_: &Context<'_>` to a resolver that does not take one. Nothing
/// can read it, so it is neither a key nor an argument for the batch function.
pub(super) fn is_unused_graphql_context(parameter: &PatType) -> bool {
    let (Pat::Wild(_), Type::Reference(reference)) = (&*parameter.pat, &*parameter.ty) else {
        return false;
    };
    matches!(&*reference.elem, Type::Path(ty) if ends_in(&ty.path, "Context"))
        && borrows(&reference.elem)
}

fn ends_in(path: &Path, name: &str) -> bool {
    path.segments.last().is_some_and(|last| last.ident == name)
}
