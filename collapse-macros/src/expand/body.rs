//! The user's function around generated code, and the user's body inside it.
//!
//! Generated code reads every argument before the body does. To keep that from showing, the body
//! binds each parameter again, as it was written:
//!
//! ```text
//! async fn fetch(mut id: u64, Login { user, .. }: Login) -> R { BODY }
//!
//! async fn fetch(id: u64, argument1: Login) -> R {
//!     .. async move { let mut id = id; let Login { user, .. } = argument1; BODY } ..
//! }
//! ```
//!
//! So arguments are dropped in the usual order, and one that the body does not use is linted.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::{Expr, Pat, Stmt};

use super::{bind, code, mention, patterns};
use crate::parse::{Function, Parameter, async_block, may_read};

impl Function {
    /// The function, with `statements` in place of its async body.
    pub(crate) fn with_body(&self, runtime: &TokenStream, statements: TokenStream) -> TokenStream {
        let mut wrapper = self.wrapper.clone();
        let statements = match wrapper.as_mut().and_then(async_block) {
            Some(block) => {
                block.capture.get_or_insert_default();
                block.block.stmts = vec![Stmt::Expr(Expr::Verbatim(statements), None)];
                wrapper.into_token_stream()
            }
            None => statements,
        };
        let mut item = self.item.clone();
        item.set_statements(statements);
        patterns::name_arguments(&mut item, &self.parameters, runtime);
        item.into_token_stream()
    }

    /// A future that takes every argument and runs the user's body.
    pub(crate) fn original_body(&self, runtime: &TokenStream) -> TokenStream {
        let parameters = self.parameters.iter();
        let bindings = parameters.map(|parameter| self.bind_as_written(parameter));
        let typed = typed_block(runtime, &self.output, self.body.clone());
        match self.wrapper {
            None => quote!(async move { #(#bindings)* #typed }),
            // The user's own async block took only the arguments that it used.
            Some(_) => code!(Span::call_site()=> ({ #(#bindings)* async move { #typed } })),
        }
    }

    fn bind_as_written(&self, parameter: &Parameter) -> TokenStream {
        let Parameter {
            name,
            written,
            lint_levels,
            ..
        } = parameter;
        // A pattern may leave a part behind, which must be dropped in its argument's turn.
        let whole = parameter.pattern().map(|_| quote!(let #name = #name;));
        let binding = match written {
            Pat::Wild(_) => None,
            _ => Some(bind(name.span(), written, name)),
        };
        let binding = binding.map(|binding| quote!(#(#lint_levels)* #binding));
        let mut variables = parameter.bindings();
        variables.retain(|name| self.item.attrs.iter().any(|attr| may_read(attr, name)));
        let uses = variables.iter().map(|name| mention(name, None));
        quote!(#whole #binding #(#uses)*)
    }
}

/// The end of an async block that gives `output`, so that `?` and coercions work in `block`.
///
/// As a match arm, `block` keeps its braces without their being linted as needless. And in
/// every edition its last temporaries are dropped before the arguments that they may borrow.
pub(super) fn typed_block(
    runtime: &TokenStream,
    output: &impl ToTokens,
    block: TokenStream,
) -> TokenStream {
    code!(Span::call_site()=>
        if false {
            return #runtime::__private::never::<#output>();
        }
        match () { () => #block }
    )
}
