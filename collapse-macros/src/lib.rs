//! The `#[request_collapser]` attribute. Depend on `collapse-runtime`, which re-exports and
//! documents it.

#![forbid(unsafe_code)]

mod expand;
mod parse;
mod validate;

use proc_macro::TokenStream;

use crate::parse::{Function, Options};
use crate::validate::Plan;

#[proc_macro_attribute]
pub fn request_collapser(options: TokenStream, item: TokenStream) -> TokenStream {
    try_expand(options, item.clone()).unwrap_or_else(|error| {
        // The function is kept as written, so that its callers still compile.
        let error = TokenStream::from(error.into_compile_error());
        TokenStream::from_iter([error, item])
    })
}

fn try_expand(options: TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    let options: Options = syn::parse(options)?;
    let function: Function = syn::parse(item)?;
    let plan = Plan::new(&options, &function)?;
    Ok(expand::function(&plan).into())
}
