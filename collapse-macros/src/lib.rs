//! The `#[request_collapser]` attribute. Depend on `collapse-runtime`, which re-exports and
//! documents it.

#![forbid(unsafe_code)]

mod expand;
mod parse;
mod validate;

use proc_macro::TokenStream;
use proc_macro2::TokenStream as Tokens;
use quote::quote;
use syn::parse::Parse;
use syn::{Error, Result};

use crate::parse::{Function, Item, Options, is_cache_lookup};
use crate::validate::Plan;

#[proc_macro_attribute]
pub fn request_collapser(options: TokenStream, item: TokenStream) -> TokenStream {
    rewrite(options, item, |options: &Options, function| {
        Ok(expand::function(&Plan::new(options, function)?))
    })
}

/// For generated code only: the step of a rewrite that must follow the function's other macros.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn name_arguments(names: TokenStream, item: TokenStream) -> TokenStream {
    let named = syn::parse(item).and_then(|item| expand::name_postponed(names.into(), item));
    named.unwrap_or_else(Error::into_compile_error).into()
}

/// Beside any error the function is kept as written, so that its callers still compile.
fn rewrite<O: Parse>(
    options: TokenStream,
    written: TokenStream,
    expand: impl Fn(&O, &Function) -> Result<Tokens>,
) -> TokenStream {
    let parsed =
        syn::parse(options).and_then(|options| Ok((options, syn::parse(written.clone())?)));
    let (options, item): (O, Item) = match parsed {
        Ok((_, item)) if is_cache_lookup(&item) => return written,
        Ok(parsed) => parsed,
        Err(error) => return TokenStream::from_iter([error.into_compile_error().into(), written]),
    };
    let variants = item.variants().into_iter().map(|variant| {
        let (conditions, item) = (variant.conditions, variant.item);
        let function = Function::new(item.clone(), variant.removed);
        match function.and_then(|function| expand(&options, &function)) {
            Ok(expanded) => quote!(#conditions #expanded),
            Err(error) => {
                let errors = error.into_iter().map(Error::into_compile_error);
                quote!(#(#conditions #errors)* #conditions #item)
            }
        }
    });
    variants.collect::<Tokens>().into()
}
