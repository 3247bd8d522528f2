//! The closures that options take. Generated code does not call one but puts its body in place, so
//! that the type of its argument is known and its result may be a place, as in `|row| row.name`.

use proc_macro2::{Delimiter, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprClosure};

/// The closure, with a body that means the same when it stands in other code.
pub(super) fn inlinable(closure: &ExprClosure) -> ExprClosure {
    let mut closure = closure.clone();
    let ExprClosure { output, body, .. } = &closure;
    if closure.asyncness.is_none() && may_return(body.to_token_stream()) {
        let at = Span::mixed_site().located_at(body.span());
        *closure.body = Expr::Verbatim(quote_spanned!(at=> (|| #output #body)()));
    }
    closure
}

/// Whether there is a `return` or a `?` that no async block catches.
fn may_return(code: TokenStream) -> bool {
    let mut follows_async = false;
    code.into_iter().any(|token| {
        let may_return = match &token {
            TokenTree::Ident(word) if word == "move" => return false,
            TokenTree::Ident(word) => word == "return",
            TokenTree::Punct(punct) => punct.as_char() == '?',
            TokenTree::Group(group) => {
                let is_async_block = follows_async && group.delimiter() == Delimiter::Brace;
                !is_async_block && may_return(group.stream())
            }
            TokenTree::Literal(_) => false,
        };
        follows_async = matches!(&token, TokenTree::Ident(word) if word == "async");
        may_return
    })
}
