//! The list of options. Most are passed on to `#[request_collapser]`, which checks their values.

use proc_macro2::{Group, TokenStream};
use quote::quote;
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Error, Expr, Ident, Path, Result, Token};

const FORWARDED: &[&str] = &[
    "max_wait_ms",
    "window_ms",
    "min_batch_size",
    "max_batch_size",
    "max_concurrent_batches",
    "max_concurrent_fallbacks",
    "name",
    "verify",
];

#[derive(Default)]
pub(crate) struct Options {
    /// Whole options, as they were written.
    pub(crate) forwarded: Vec<TokenStream>,
    pub(crate) partition_by: Option<(Ident, Expr)>,
    pub(crate) when: Option<Expr>,
    pub(crate) library: Option<Path>,
}

impl Parse for Options {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let (mut options, mut names) = (Self::default(), Vec::new());
        while !input.is_empty() {
            let name = input.call(Ident::parse_any)?;
            if names.contains(&name) {
                let message = format!("`{name}` is given twice; keep one");
                return Err(Error::new(name.span(), message));
            }
            names.push(name.clone());
            options.parse_value(name, input)?;
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        Ok(options)
    }
}

impl Options {
    fn parse_value(&mut self, name: Ident, input: ParseStream<'_>) -> Result<()> {
        match name.to_string().as_str() {
            "partition_by" => self.partition_by = Some((name, assigned(input)?)),
            "when" => self.when = Some(assigned(input)?),
            "crate" => self.library = Some(assigned(input)?),
            "task_locals" => {
                let entries: Group = input.parse()?;
                self.forwarded.push(quote!(#name #entries));
            }
            known if FORWARDED.contains(&known) => {
                let value: Expr = assigned(input)?;
                self.forwarded.push(quote!(#name = #value));
            }
            _ => {
                let message = format!(
                    "`#[sql_collapser]` has no option `{name}`; it takes `{}`, `partition_by`, \
                     `task_locals`, `when` and `crate`",
                    FORWARDED.join("`, `"),
                );
                return Err(Error::new(name.span(), message));
            }
        }
        Ok(())
    }
}

fn assigned<T: Parse>(input: ParseStream<'_>) -> Result<T> {
    input.parse::<Token![=]>()?;
    input.parse()
}
