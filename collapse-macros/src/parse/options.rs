//! The list of options.

use proc_macro2::Span;
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Error, Expr, Ident, Path, Result, Token};

use super::values::{self, Batch, Callback, OnMissing, Scope};

/// Every option, as an example of its use.
const USAGE: &[&str] = &[
    "batch = \"load_many\"",
    "max_wait_ms = 500",
    "window_ms = 5",
    "min_batch_size = 2",
    "max_batch_size = 500",
    "weight = text.len()",
    "max_batch_weight = 8192",
    "max_concurrent_batches = 4",
    "max_concurrent_fallbacks = 64",
    "key = id",
    "context(pool)",
    "scope = global",
    "partition_by = tenant()",
    "when = range.is_some()",
    "row_key = |row| row.id",
    "group_by = |row| row.owner",
    "positional",
    "match_by = |mail| mail.to_lowercase()",
    "on_missing = fallback",
    "on_error = |error| MyError::new(error)",
    "on_timeout = || MyError::Busy",
    "spawn",
    "share_in_flight",
    "request_cache",
    "verify = 100",
    "name = \"users.fetch\"",
    "crate = collapse_runtime",
];

/// An option's value, with the name that the user wrote, for errors to point at.
pub(crate) struct Written<T> {
    pub(crate) name: Ident,
    pub(crate) value: T,
}

#[derive(Default)]
pub(crate) struct Options {
    pub(crate) batch: Option<Written<Batch>>,
    /// `max_wait_ms`, `window_ms`, `verify` and the limits. Each is named for its setter on `Settings`.
    pub(crate) numbers: Vec<Written<Expr>>,
    pub(crate) weight: Option<Written<Expr>>,
    pub(crate) key: Option<Written<Vec<Ident>>>,
    pub(crate) context: Option<Written<Vec<Ident>>>,
    pub(crate) scope: Option<Written<Scope>>,
    pub(crate) partition_by: Option<Written<Expr>>,
    pub(crate) when: Option<Written<Expr>>,
    pub(crate) row_key: Option<Written<Callback>>,
    pub(crate) group_by: Option<Written<Callback>>,
    pub(crate) positional: Option<Written<()>>,
    pub(crate) match_by: Option<Written<Callback>>,
    pub(crate) on_missing: Option<Written<OnMissing>>,
    pub(crate) on_error: Option<Written<Callback>>,
    pub(crate) on_timeout: Option<Written<Expr>>,
    pub(crate) spawn: Option<Written<()>>,
    pub(crate) share_in_flight: Option<Written<()>>,
    pub(crate) request_cache: Option<Written<()>>,
    pub(crate) name: Option<Written<Expr>>,
    pub(crate) runtime: Option<Written<Path>>,
    /// All the names, in the order written.
    pub(crate) names: Vec<Ident>,
}

impl Parse for Options {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let mut options = Self::default();
        while !input.is_empty() {
            let name = input.call(Ident::parse_any).map_err(|error| {
                Error::new(
                    error.span(),
                    "expected an option, such as `batch = \"load_many\"`",
                )
            })?;
            let usage = usage_of(&name)?;
            if options.names.contains(&name) {
                return Err(Error::new(
                    name.span(),
                    format!("`{name}` is given twice; keep one"),
                ));
            }
            options.names.push(name.clone());
            options.parse_value(Value { name, usage, input })?;
            if !input.is_empty() {
                let comma = input.parse::<Token![,]>();
                comma.map_err(|_| input.error("put a `,` before this option"))?;
            }
        }
        Ok(options)
    }
}

impl Options {
    fn parse_value(&mut self, value: Value<'_>) -> Result<()> {
        match value.name.to_string().as_str() {
            "batch" => self.batch = Some(value.assigned(values::batch)?),
            "weight" => self.weight = Some(value.assigned(values::weight)?),
            "key" => self.key = Some(value.assigned(values::key)?),
            "context" => self.context = Some(value.list()?),
            "scope" => self.scope = Some(value.assigned(values::scope)?),
            "partition_by" => self.partition_by = Some(value.assigned(values::evaluated)?),
            "when" => self.when = Some(value.assigned(values::condition)?),
            "row_key" => self.row_key = Some(value.assigned(values::callback)?),
            "group_by" => self.group_by = Some(value.assigned(values::callback)?),
            "positional" => self.positional = Some(value.flag()?),
            "match_by" => self.match_by = Some(value.assigned(values::function)?),
            "on_missing" => self.on_missing = Some(value.assigned(values::on_missing)?),
            "on_error" => self.on_error = Some(value.assigned(values::callback)?),
            "on_timeout" => self.on_timeout = Some(value.assigned(values::error)?),
            "spawn" => self.spawn = Some(value.flag()?),
            "share_in_flight" => self.share_in_flight = Some(value.flag()?),
            "request_cache" => self.request_cache = Some(value.flag()?),
            "name" => self.name = Some(value.assigned(values::name)?),
            "crate" => self.runtime = Some(value.assigned(values::path)?),
            _ => self.numbers.push(value.assigned(values::number)?),
        }
        Ok(())
    }
}

/// What follows an option's name.
struct Value<'a> {
    name: Ident,
    usage: &'static str,
    input: ParseStream<'a>,
}

impl Value<'_> {
    /// `name = value`. `convert` fails with a description of what it expects.
    fn assigned<T>(self, convert: fn(&Expr) -> values::Converted<T>) -> Result<Written<T>> {
        if self.input.parse::<Option<Token![=]>>()?.is_none() || self.is_at_end() {
            return Err(self.misuse(self.name.span(), "needs a value"));
        }
        let expr: Expr = self.input.parse()?;
        let Self { name, usage, .. } = self;
        match convert(values::ungrouped(&expr)) {
            Ok(value) => Ok(Written { name, value }),
            Err(expected) => {
                let message = format!("`{name}` takes {expected}, as in `{usage}`");
                Err(Error::new_spanned(expr, message))
            }
        }
    }

    /// `name(a, b)`
    fn list(self) -> Result<Written<Vec<Ident>>> {
        let names = || {
            let list;
            syn::parenthesized!(list in self.input);
            list.parse_terminated(Ident::parse, Token![,])
        };
        match names() {
            Ok(names) if !names.is_empty() => Ok(Written {
                name: self.name,
                value: names.into_iter().collect(),
            }),
            _ => Err(self.misuse(self.name.span(), "takes a list of argument names")),
        }
    }

    /// `name`
    fn flag(self) -> Result<Written<()>> {
        if !self.is_at_end() && !self.input.peek(Ident::peek_any) {
            return Err(self.misuse(self.input.span(), "takes no value"));
        }
        Ok(Written {
            name: self.name,
            value: (),
        })
    }

    fn is_at_end(&self) -> bool {
        self.input.is_empty() || self.input.peek(Token![,])
    }

    fn misuse(&self, span: Span, problem: &str) -> Error {
        Error::new(
            span,
            format!("`{}` {problem}; write `{}`", self.name, self.usage),
        )
    }
}

fn usage_of(name: &Ident) -> Result<&'static str> {
    let written = name.to_string();
    if let Some(usage) = USAGE.iter().find(|usage| name_in(usage) == written) {
        return Ok(usage);
    }
    let likeness = |usage: &str| strsim::jaro_winkler(&written, name_in(usage));
    let nearest = USAGE
        .iter()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let hint = match nearest.filter(|usage| likeness(usage) > 0.8) {
        Some(usage) => format!("did you mean `{}`?", name_in(usage)),
        None => {
            let names: Vec<_> = USAGE.iter().copied().map(name_in).collect();
            format!("the options are `{}`", names.join("`, `"))
        }
    };
    Err(Error::new(
        name.span(),
        format!("unknown option `{name}`; {hint}"),
    ))
}

fn name_in(usage: &str) -> &str {
    usage.split([' ', '(']).next().unwrap_or(usage)
}
