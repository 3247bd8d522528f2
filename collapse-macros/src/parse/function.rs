//! The annotated function.

use proc_macro2::{Group, TokenStream};
use quote::ToTokens;
use syn::{
    Error, Expr, ExprAsync, FnArg, GenericArgument, Ident, Result, ReturnType, Signature, Type,
    TypeParamBound, parse_quote_spanned,
};

use super::neighbours::is_unused_graphql_context;
use super::types::{arguments, first_type_argument};
use super::{Item, Parameter};

pub(crate) struct Function {
    pub(crate) item: Item,
    pub(crate) parameters: Vec<Parameter>,
    /// The variables of the parameters that a `cfg` has removed. Options may still list them.
    pub(crate) removed: Vec<Ident>,
    /// What awaiting a call gives.
    pub(crate) output: Type,
    /// The async block's braces and statements.
    pub(crate) body: TokenStream,
    /// For a plain `fn`, its one expression, such as `#[async_trait]`'s `Box::pin(async move {..})`.
    pub(crate) wrapper: Option<Expr>,
}

impl Function {
    pub(crate) fn new(mut item: Item, removed: Vec<Ident>) -> Result<Self> {
        let Item { sig, block, .. } = &mut item;
        let (output, body, wrapper) = match (sig.asyncness, &sig.output) {
            (Some(_), ReturnType::Default) => (
                parse_quote_spanned!(sig.ident.span()=> ()),
                block.to_token_stream(),
                None,
            ),
            (Some(_), ReturnType::Type(_, output)) => {
                ((**output).clone(), block.to_token_stream(), None)
            }
            (None, ReturnType::Default) => return Err(not_async(sig)),
            (None, ReturnType::Type(_, future)) => {
                desugared(future, block).ok_or_else(|| not_async(sig))?
            }
        };

        let inputs = sig.inputs.iter_mut().enumerate();
        let parameters = inputs.filter_map(|(position, input)| match input {
            FnArg::Typed(typed) if !is_unused_graphql_context(typed) => {
                Some(Parameter::new(position, typed))
            }
            _ => None,
        });
        Ok(Self {
            parameters: parameters.collect(),
            item,
            removed,
            output,
            body,
            wrapper,
        })
    }
}

/// The output, body and wrapper of a plain `fn` that only returns an async block.
fn desugared(returned: &Type, block: &Group) -> Option<(Type, TokenStream, Option<Expr>)> {
    let output = future_output(returned)?.clone();
    let mut wrapper: Expr = syn::parse2(block.stream()).ok()?;
    let body = async_block(&mut wrapper)?.block.to_token_stream();
    Some((output, body, Some(wrapper)))
}

pub(crate) fn async_block(expr: &mut Expr) -> Option<&mut ExprAsync> {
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
            let inner = first_type_argument(&outer.path)?;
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

fn not_async(sig: &Signature) -> Error {
    Error::new_spanned(
        sig.fn_token,
        "a collapsed call waits for its batch; write `async fn`",
    )
}
