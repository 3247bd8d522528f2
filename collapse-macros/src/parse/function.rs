//! The annotated function.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream};
use syn::{
    Attribute, Error, Expr, ExprAsync, FnArg, GenericArgument, Path, PathArguments, Result,
    ReturnType, Signature, Stmt, Token, Type, TypeParamBound, Visibility,
};

use super::Parameter;

pub(crate) struct Function {
    attrs: Vec<Attribute>,
    vis: Visibility,
    /// With each parameter that is not a plain name replaced by one.
    pub(crate) sig: Signature,
    pub(crate) parameters: Vec<Parameter>,
    /// What awaiting a call gives.
    pub(crate) output: Type,
    /// Left as tokens, so that a syntax error in it is the compiler's to report.
    pub(crate) body: TokenStream,
    /// For a plain `fn`, its one expression, such as `#[async_trait]`'s `Box::pin(async move {..})`.
    wrapper: Option<Expr>,
}

impl Parse for Function {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let attrs = input.call(Attribute::parse_outer)?;
        let vis = input.parse()?;
        let start = input.span();
        let mut sig: Signature = input
            .parse()
            .map_err(|_| Error::new(start, "`#[request_collapser]` goes on an `async fn`"))?;
        if input.peek(Token![;]) {
            let message = "this function has no body to fall back to; put the attribute on its implementations";
            return Err(Error::new_spanned(&sig.ident, message));
        }
        let block = block(input.parse()?);

        let ReturnType::Type(_, returned) = &sig.output else {
            return Err(if sig.asyncness.is_some() {
                returns_nothing(&sig)
            } else {
                not_async(&sig)
            });
        };
        let (output, body, wrapper) = match sig.asyncness {
            Some(_) => ((**returned).clone(), block.into_token_stream(), None),
            None => desugared(returned, &block).ok_or_else(|| not_async(&sig))?,
        };
        if matches!(&output, Type::Tuple(tuple) if tuple.elems.is_empty()) {
            return Err(returns_nothing(&sig));
        }

        let typed = sig.inputs.iter_mut().filter_map(|input| match input {
            FnArg::Typed(typed) => Some(typed),
            FnArg::Receiver(_) => None,
        });
        let parameters = typed.enumerate().map(Parameter::take).collect();
        Ok(Self {
            attrs,
            vis,
            sig,
            parameters,
            output,
            body,
            wrapper,
        })
    }
}

impl Function {
    /// The function, with `statements` in place of its async body.
    pub(crate) fn with_body(&self, statements: TokenStream) -> TokenStream {
        let Self {
            attrs, vis, sig, ..
        } = self;
        let mut wrapper = self.wrapper.clone();
        let body = match wrapper.as_mut().and_then(async_block) {
            Some(block) => {
                block.capture.get_or_insert_default();
                block.block.stmts = vec![Stmt::Expr(Expr::Verbatim(statements), None)];
                wrapper.into_token_stream()
            }
            None => statements,
        };
        quote!(#(#attrs)* #vis #sig { #body })
    }
}

/// Looks through the invisible group around a `$body:block`.
fn block(token: TokenTree) -> Group {
    match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => group,
        TokenTree::Group(group) => group.stream().into_iter().next().map_or(group, block),
        other => Group::new(Delimiter::Brace, other.into()),
    }
}

/// The output, body and wrapper of a plain `fn` that only returns an async block.
fn desugared(returned: &Type, block: &Group) -> Option<(Type, TokenStream, Option<Expr>)> {
    let output = future_output(returned)?.clone();
    let mut wrapper: Expr = syn::parse2(block.stream()).ok()?;
    let body = async_block(&mut wrapper)?.block.to_token_stream();
    Some((output, body, Some(wrapper)))
}

fn async_block(expr: &mut Expr) -> Option<&mut ExprAsync> {
    match expr {
        Expr::Async(block) => Some(block),
        Expr::Group(group) => async_block(&mut group.expr),
        Expr::Call(call) => match &*call.func {
            Expr::Path(func) if func.path.segments.last()?.ident == "pin" => {
                async_block(call.args.first_mut()?)
            }
            _ => None,
        },
        _ => None,
    }
}

/// The `T` of `impl Future<Output = T>`, `Pin<Box<dyn Future<Output = T>>>` or `BoxFuture<'_, T>`.
fn future_output(returned: &Type) -> Option<&Type> {
    let bounds = match returned {
        Type::Group(group) => return future_output(&group.elem),
        Type::ImplTrait(opaque) => &opaque.bounds,
        Type::TraitObject(object) => &object.bounds,
        Type::Path(outer) => {
            let inner = arguments(&outer.path).find_map(|argument| match argument {
                GenericArgument::Type(inner) => Some(inner),
                _ => None,
            })?;
            let is_alias = outer
                .path
                .segments
                .last()?
                .ident
                .to_string()
                .ends_with("BoxFuture");
            return if is_alias {
                Some(inner)
            } else {
                future_output(inner)
            };
        }
        _ => return None,
    };
    let traits = bounds.iter().filter_map(|bound| match bound {
        TypeParamBound::Trait(bound) => Some(&bound.path),
        _ => None,
    });
    traits
        .flat_map(arguments)
        .find_map(|argument| match argument {
            GenericArgument::AssocType(assoc) if assoc.ident == "Output" => Some(&assoc.ty),
            _ => None,
        })
}

pub(super) fn arguments(path: &Path) -> impl Iterator<Item = &GenericArgument> {
    let bracketed = path
        .segments
        .last()
        .and_then(|segment| match &segment.arguments {
            PathArguments::AngleBracketed(bracketed) => Some(&bracketed.args),
            _ => None,
        });
    bracketed.into_iter().flatten()
}

fn not_async(sig: &Signature) -> Error {
    Error::new_spanned(
        sig.fn_token,
        "a collapsed call waits for its batch; write `async fn`",
    )
}

fn returns_nothing(sig: &Signature) -> Error {
    let message = "a collapsed function must return the value that it reads; \
        to batch writes, use `collapse_runtime::Flusher`";
    Error::new_spanned(&sig.ident, message)
}
