//! The values that options take.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{Expr, ExprClosure, ExprLit, ExprPath, Ident, Lit, Path};

use super::closure::inlinable;

/// The value, or a description of what was expected.
pub(super) type Converted<T> = Result<T, &'static str>;

pub(crate) enum Batch {
    Named(ExprPath),
    Closure(ExprClosure),
}

/// A one-argument closure, which is inlined, or the path of a function.
pub(crate) enum Callback {
    Closure(ExprClosure),
    Named(ExprPath),
}

impl ToTokens for Callback {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        match self {
            Self::Closure(closure) => closure.to_tokens(tokens),
            Self::Named(path) => path.to_tokens(tokens),
        }
    }
}

pub(crate) enum Scope {
    Instance,
    Global,
    Equal(Expr),
}

pub(crate) enum OnMissing {
    Fallback,
    Default,
    /// The body of `|| error`.
    Error(Expr),
}

/// Looks through the invisible group that `macro_rules!` puts around a fragment.
pub(crate) fn ungrouped(expr: &Expr) -> &Expr {
    match expr {
        Expr::Group(group) => ungrouped(&group.expr),
        _ => expr,
    }
}

pub(super) fn batch(expr: &Expr) -> Converted<Batch> {
    match expr {
        Expr::Closure(closure) if closure.inputs.len() == 1 => {
            Ok(Batch::Closure(inlinable(closure)))
        }
        _ => quotable_path(expr)
            .map(Batch::Named)
            .ok_or("a function's name or a closure `|keys| ..`"),
    }
}

pub(super) fn callback(expr: &Expr) -> Converted<Callback> {
    match expr {
        Expr::Closure(closure) if closure.inputs.len() == 1 && closure.asyncness.is_none() => {
            Ok(Callback::Closure(inlinable(closure)))
        }
        Expr::Path(path) if path.qself.is_some() || path.path.get_ident().is_none() => {
            Ok(Callback::Named(path.clone()))
        }
        // A bare name is more likely meant as a field than as a function.
        _ => Err("a closure of one argument"),
    }
}

/// A callback for which a bare name can only mean a function.
pub(super) fn function(expr: &Expr) -> Converted<Callback> {
    match expr {
        Expr::Path(path) => Ok(Callback::Named(path.clone())),
        _ => callback(expr),
    }
}

/// The body of `|| error`.
pub(super) fn error(expr: &Expr) -> Converted<Expr> {
    match expr {
        Expr::Closure(closure) if closure.inputs.is_empty() && closure.asyncness.is_none() => {
            Ok(*inlinable(closure).body)
        }
        _ => Err("a closure without arguments"),
    }
}

pub(super) fn number(expr: &Expr) -> Converted<Expr> {
    const EXPECTED: &str = "a whole number or a constant";
    match expr {
        Expr::Lit(ExprLit {
            lit: Lit::Int(int), ..
        }) if int.base10_parse::<u64>().is_ok() && ["", "u64", "usize"].contains(&int.suffix()) => {
            Ok(expr.clone())
        }
        Expr::Lit(_) | Expr::Closure(_) => Err(EXPECTED),
        Expr::Unary(unary) if matches!(unary.op, syn::UnOp::Neg(_)) => Err(EXPECTED),
        _ => Ok(expr.clone()),
    }
}

pub(super) fn key(expr: &Expr) -> Converted<Vec<Ident>> {
    let names = match expr {
        Expr::Tuple(tuple) if !tuple.elems.is_empty() => tuple.elems.iter().map(ident).collect(),
        Expr::Paren(paren) => ident(&paren.expr).map(|name| vec![name]),
        _ => ident(expr).map(|name| vec![name]),
    };
    names.ok_or("an argument's name or a tuple of names")
}

pub(super) fn scope(expr: &Expr) -> Converted<Scope> {
    match ident(expr) {
        Some(word) if word == "instance" => Ok(Scope::Instance),
        Some(word) if word == "global" => Ok(Scope::Global),
        _ => evaluated(expr).map(Scope::Equal).or(Err(
            "`instance`, `global` or an expression such as `self.region`, without quotes",
        )),
    }
}

/// An expression evaluated for each call. A quoted one would be the same for all, and so would
/// silently mix what it was meant to keep apart.
pub(super) fn evaluated(expr: &Expr) -> Converted<Expr> {
    match expr {
        Expr::Lit(_) | Expr::Closure(_) => Err("an expression, without quotes or a closure"),
        _ => Ok(expr.clone()),
    }
}

pub(super) fn condition(expr: &Expr) -> Converted<Expr> {
    match expr {
        Expr::Lit(ExprLit {
            lit: Lit::Bool(_), ..
        }) => Ok(expr.clone()),
        _ => evaluated(expr),
    }
}

pub(super) fn weight(expr: &Expr) -> Converted<Expr> {
    number(expr).or(Err("an expression, without quotes or a closure"))
}

pub(super) fn on_missing(expr: &Expr) -> Converted<OnMissing> {
    match ident(expr) {
        Some(word) if word == "fallback" => Ok(OnMissing::Fallback),
        Some(word) if word == "default" => Ok(OnMissing::Default),
        _ => error(expr)
            .map(OnMissing::Error)
            .or(Err("`fallback`, `default` or a closure `|| error`")),
    }
}

pub(super) fn name(expr: &Expr) -> Converted<Expr> {
    match expr {
        Expr::Lit(ExprLit {
            lit: Lit::Str(name),
            ..
        }) if !name.value().is_empty() => Ok(expr.clone()),
        Expr::Path(_) | Expr::Macro(_) => Ok(expr.clone()),
        _ => Err("a string that is not empty"),
    }
}

pub(super) fn path(expr: &Expr) -> Converted<Path> {
    quotable_path(expr).map(|path| path.path).ok_or("a path")
}

fn quotable_path(expr: &Expr) -> Option<ExprPath> {
    match expr {
        Expr::Path(path) => Some(path.clone()),
        Expr::Lit(ExprLit {
            lit: Lit::Str(text),
            ..
        }) => text.parse().ok(),
        _ => None,
    }
}

pub(super) fn ident(expr: &Expr) -> Option<Ident> {
    match ungrouped(expr) {
        Expr::Path(path) => path.path.get_ident().cloned(),
        _ => None,
    }
}
