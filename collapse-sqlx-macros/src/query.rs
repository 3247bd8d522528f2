//! Recognises a query in the user's body: `query_as(LITERAL).bind(a).fetch_one(pool)` and its kin.

use proc_macro2::Span;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Error, Expr, ExprLit, ExprMethodCall, Lit, LitStr, Macro, Path, Result, Token, Type};

pub(crate) struct Query {
    pub(crate) source: Source,
    pub(crate) text: LitStr,
    /// Each `bind`, `map` and `try_map`, in order. Their receivers mean nothing.
    pub(crate) steps: Vec<ExprMethodCall>,
    pub(crate) fetch: ExprMethodCall,
}

pub(crate) enum Source {
    /// A call of `query`, `query_as` or `query_scalar`.
    Function {
        call: Box<Expr>,
        kind: Kind,
    },
    Checked(Box<Checked>),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Plain,
    As,
    Scalar,
}

/// `query_as!(Row, "..", a, b)`, or the same without a row type.
pub(crate) struct Checked {
    pub(crate) invocation: Macro,
    pub(crate) row: Option<Type>,
    pub(crate) literals: Punctuated<LitStr, Token![+]>,
    pub(crate) values: Vec<Expr>,
}

impl Query {
    /// `None` if `expr` does not run a query. An error if it runs one that is left as it is.
    pub(crate) fn recognise(expr: &Expr) -> Option<Result<Self>> {
        let Expr::MethodCall(fetch) = expr else {
            return None;
        };
        let is_fetch = is_one_of(fetch, &["fetch_one", "fetch_optional", "fetch_all"]);
        if !is_fetch && !is_one_of(fetch, &["fetch", "execute"]) {
            return None;
        }
        let (mut steps, mut start) = (Vec::new(), ungrouped(&fetch.receiver));
        while let Expr::MethodCall(step) = start {
            steps.insert(0, step.clone());
            start = ungrouped(&step.receiver);
        }
        let source = Source::recognise(start)?;

        let is_known = |step: &&ExprMethodCall| is_one_of(step, &["bind", "map", "try_map"]);
        Some(if !is_fetch {
            let advice = "end a read in `fetch_one`, `fetch_optional` or `fetch_all`, and for a \
                write use `#[write_collapser]`";
            Err(left_alone(fetch, advice))
        } else if let Some(step) = steps.iter().find(|step| !is_known(step)) {
            Err(left_alone(step, "remove it, or use `#[request_collapser]`"))
        } else {
            let fetch = fetch.clone();
            source.map(|(source, text)| Self {
                source,
                text,
                steps,
                fetch,
            })
        })
    }

    pub(crate) fn value_count(&self) -> usize {
        let binds = self.steps.iter().filter(|step| step.method == "bind");
        match &self.source {
            Source::Function { .. } => binds.count(),
            Source::Checked(checked) => checked.values.len(),
        }
    }

    /// `None` for a checked macro.
    pub(crate) fn kind(&self) -> Option<Kind> {
        match self.source {
            Source::Function { kind, .. } => Some(kind),
            Source::Checked(_) => None,
        }
    }
}

impl Source {
    fn recognise(start: &Expr) -> Option<Result<(Self, LitStr)>> {
        match start {
            Expr::Call(call) if call.args.len() == 1 => {
                let Expr::Path(function) = ungrouped(&call.func) else {
                    return None;
                };
                let kind = Kind::named(&last_name(&function.path)?)?;
                let source = Self::Function {
                    call: Box::new(start.clone()),
                    kind,
                };
                Some(match ungrouped(&call.args[0]) {
                    Expr::Lit(ExprLit {
                        lit: Lit::Str(text),
                        ..
                    }) => Ok((source, text.clone())),
                    other => Err(not_a_literal(other.span())),
                })
            }
            Expr::Macro(expr) => {
                let name = last_name(&expr.mac.path)?;
                if name.starts_with("query_file") {
                    return Some(Err(not_a_literal(expr.mac.tokens.span())));
                }
                let kind = Kind::named(name.trim_end_matches("_unchecked"))?;
                let parser = |input: ParseStream<'_>| Checked::parse(&expr.mac, kind, input);
                Some(parser.parse2(expr.mac.tokens.clone()).map(|checked| {
                    let text = String::from_iter(checked.literals.iter().map(LitStr::value));
                    let text = LitStr::new(&text, checked.literals.span());
                    (Self::Checked(Box::new(checked)), text)
                }))
            }
            _ => None,
        }
    }
}

impl Kind {
    fn named(name: &str) -> Option<Self> {
        match name {
            "query" => Some(Self::Plain),
            "query_as" => Some(Self::As),
            "query_scalar" => Some(Self::Scalar),
            _ => None,
        }
    }
}

impl Checked {
    fn parse(invocation: &Macro, kind: Kind, input: ParseStream<'_>) -> Result<Self> {
        let mut row = None;
        if kind == Kind::As {
            row = Some(input.parse()?);
            input.parse::<Token![,]>()?;
        }
        let literals = Punctuated::parse_separated_nonempty(input);
        let literals = literals.map_err(|error| not_a_literal(error.span()))?;
        input.parse::<Option<Token![,]>>()?;
        let values = Punctuated::<Expr, Token![,]>::parse_terminated(input)?;
        Ok(Self {
            invocation: invocation.clone(),
            row,
            literals,
            values: values.into_iter().collect(),
        })
    }
}

/// Looks through parentheses, and the invisible ones around a `macro_rules!` fragment.
pub(crate) fn ungrouped(expr: &Expr) -> &Expr {
    match expr {
        Expr::Group(group) => ungrouped(&group.expr),
        Expr::Paren(paren) => ungrouped(&paren.expr),
        _ => expr,
    }
}

fn is_one_of(call: &ExprMethodCall, methods: &[&str]) -> bool {
    call.args.len() == 1 && methods.iter().any(|method| call.method == method)
}

fn last_name(path: &Path) -> Option<String> {
    Some(path.segments.last()?.ident.to_string())
}

fn left_alone(call: &ExprMethodCall, advice: &str) -> Error {
    let method = &call.method;
    let message = format!("`#[sql_collapser]` cannot batch a query with `{method}`; {advice}");
    Error::new(method.span(), message)
}

fn not_a_literal(at: Span) -> Error {
    Error::new(
        at,
        "`#[sql_collapser]` must read the statement, so write it here as a string literal",
    )
}
