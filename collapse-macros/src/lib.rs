//! The `#[request_collapser]` and `#[write_collapser]` attributes. Depend on `collapse-runtime`,
//! which re-exports and documents them.

#![forbid(unsafe_code)]

mod expand;
mod parse;
mod search;
mod validate;

use proc_macro::TokenStream;
use proc_macro2::TokenStream as Tokens;
use quote::quote;
use syn::parse::{ParseStream, Parser};
use syn::{Error, Result};

use crate::parse::{Attribute, Function, Item, Options, is_cache_lookup};
use crate::validate::Plan;

#[proc_macro_attribute]
pub fn request_collapser(options: TokenStream, item: TokenStream) -> TokenStream {
    rewrite(Attribute::Read, options, item)
}

#[proc_macro_attribute]
pub fn write_collapser(options: TokenStream, item: TokenStream) -> TokenStream {
    rewrite(Attribute::Write, options, item)
}

/// For generated code only: the step of a rewrite that must follow the function's other macros.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn name_arguments(names: TokenStream, item: TokenStream) -> TokenStream {
    let item = Item::parse("name_arguments", item.into());
    let named = item.and_then(|item| expand::name_postponed(names.into(), item));
    named.unwrap_or_else(Error::into_compile_error).into()
}

/// Beside any error the function is kept as written, so that its callers still compile.
fn rewrite(attribute: Attribute, options: TokenStream, item: TokenStream) -> TokenStream {
    try_rewrite(attribute, options, item.clone())
        .unwrap_or_else(|error| TokenStream::from_iter([error.into_compile_error().into(), item]))
}

fn try_rewrite(
    attribute: Attribute,
    options: TokenStream,
    written: TokenStream,
) -> Result<TokenStream> {
    let options = (|input: ParseStream<'_>| Options::parse(attribute, input)).parse(options)?;
    let expand = attribute.choose::<fn(&Plan<'_>) -> Tokens>(expand::read, expand::write);
    let item = Item::parse(attribute.name(), written.clone().into())?;
    if is_cache_lookup(&item)? {
        return Ok(written);
    }
    let variants = item.variants().into_iter().map(|variant| {
        let (conditions, item) = (variant.conditions, variant.item);
        let function = Function::new(item.clone(), variant.removed);
        match function.and_then(|function| Ok(expand(&Plan::new(&options, &function)?))) {
            Ok(expanded) => quote!(#conditions #expanded),
            Err(error) => {
                let errors = error.into_iter().map(Error::into_compile_error);
                quote!(#(#conditions #errors)* #conditions #item)
            }
        }
    });
    Ok(variants.collect::<Tokens>().into())
}
