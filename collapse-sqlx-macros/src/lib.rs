//! The `#[sql_collapser]` attribute. Depend on `collapse-sqlx`, which re-exports and documents it.

#![forbid(unsafe_code)]

mod expand;
mod options;
mod query;
mod statement;

use proc_macro::TokenStream;
use syn::{Error, ImplItemFn, Result};

use crate::options::Options;

/// Beside any error the function is kept as written, so that its callers still compile.
#[proc_macro_attribute]
pub fn sql_collapser(options: TokenStream, item: TokenStream) -> TokenStream {
    rewrite(options, item.clone())
        .unwrap_or_else(|error| TokenStream::from_iter([error.into_compile_error().into(), item]))
}

fn rewrite(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let options: Options = syn::parse(options)?;
    let function: ImplItemFn = syn::parse(item).map_err(|error| {
        Error::new(
            error.span(),
            format!("`#[sql_collapser]` needs a function with a body: {error}"),
        )
    })?;
    expand::function(&options, function).map(Into::into)
}
