//! The list of options.

use proc_macro2::Span;
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Error, Expr, Ident, Path, Result, Token};

use super::values::{self, Batch, Callback, OnMissing, Scope};
use super::{Attribute, Context, TaskLocals};

/// An option's value, with the name that the user wrote, for errors to point at.
pub(crate) struct Written<T> {
    pub(crate) name: Ident,
    pub(crate) value: T,
}

#[derive(Default)]
pub(crate) struct Options {
    pub(crate) attribute: Attribute,
    pub(crate) batch: Option<Written<Batch>>,
    pub(crate) single_flight: Option<Written<()>>,
    /// `max_wait_ms`, `window_ms`, `verify` and the limits. Each is named for its setter on `Settings`.
    pub(crate) numbers: Vec<Written<Expr>>,
    pub(crate) weight: Option<Written<Expr>>,
    /// `key`, or a write's `item`.
    pub(crate) key: Option<Written<Vec<Ident>>>,
    pub(crate) context: Option<Written<Vec<Context>>>,
    pub(crate) scope: Option<Written<Scope>>,
    pub(crate) partition_by: Option<Written<Expr>>,
    pub(crate) task_locals: Option<Written<TaskLocals>>,
    pub(crate) when: Option<Written<Expr>>,
    pub(crate) unique_by: Option<Written<Expr>>,
    pub(crate) independent: Option<Written<()>>,
    pub(crate) row_key: Option<Written<Callback>>,
    pub(crate) group_by: Option<Written<Callback>>,
    pub(crate) positional: Option<Written<()>>,
    pub(crate) match_by: Option<Written<Callback>>,
    pub(crate) on_missing: Option<Written<OnMissing>>,
    pub(crate) on_error: Option<Written<Callback>>,
    pub(crate) split_if: Option<Written<Callback>>,
    pub(crate) retry_after: Option<Written<Callback>>,
    pub(crate) on_timeout: Option<Written<Expr>>,
    pub(crate) spawn: Option<Written<()>>,
    pub(crate) share_in_flight: Option<Written<()>>,
    pub(crate) request_cache: Option<Written<()>>,
    pub(crate) name: Option<Written<Expr>>,
    pub(crate) runtime: Option<Written<Path>>,
    /// All the names, in the order written.
    pub(crate) names: Vec<Ident>,
}

impl Options {
    pub(crate) fn parse(attribute: Attribute, input: ParseStream<'_>) -> Result<Self> {
        let mut options = Self {
            attribute,
            ..Self::default()
        };
        while !input.is_empty() {
            let name = input.call(Ident::parse_any).map_err(|error| {
                let message = format!("expected an option, such as `{}`", attribute.first_usage());
                Error::new(error.span(), message)
            })?;
            let usage = attribute.usage_of(&name)?;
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

    fn parse_value(&mut self, value: Value<'_>) -> Result<()> {
        match value.name.to_string().as_str() {
            "batch" => self.batch = Some(value.assigned(values::batch)?),
            "single_flight" => self.single_flight = Some(value.flag()?),
            "weight" => self.weight = Some(value.assigned(values::weight)?),
            "key" | "item" => self.key = Some(value.assigned(values::key)?),
            "context" => self.context = Some(value.list()?),
            "scope" => self.scope = Some(value.assigned(values::scope)?),
            "partition_by" => self.partition_by = Some(value.assigned(values::evaluated)?),
            "task_locals" => self.task_locals = Some(value.entries()?),
            "when" => self.when = Some(value.assigned(values::condition)?),
            "unique_by" => self.unique_by = Some(value.assigned(values::evaluated)?),
            "independent" => self.independent = Some(value.flag()?),
            "row_key" => self.row_key = Some(value.assigned(values::callback)?),
            "group_by" => self.group_by = Some(value.assigned(values::callback)?),
            "positional" => self.positional = Some(value.flag()?),
            "match_by" => self.match_by = Some(value.assigned(values::function)?),
            "on_missing" => self.on_missing = Some(value.assigned(values::on_missing)?),
            "on_error" => self.on_error = Some(value.assigned(values::callback)?),
            "split_if" => self.split_if = Some(value.assigned(values::function)?),
            "retry_after" => self.retry_after = Some(value.assigned(values::function)?),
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
    fn list(self) -> Result<Written<Vec<Context>>> {
        let names = || {
            let list;
            syn::parenthesized!(list in self.input);
            list.parse_terminated(Context::parse, Token![,])
        };
        match names() {
            Ok(names) if !names.is_empty() => Ok(Written {
                name: self.name,
                value: names.into_iter().collect(),
            }),
            _ => Err(self.misuse(self.name.span(), "takes a list of argument names")),
        }
    }

    /// `name(entry(..), entry(..))`
    fn entries(self) -> Result<Written<TaskLocals>> {
        if !self.input.peek(syn::token::Paren) {
            return Err(self.misuse(self.name.span(), "takes a list"));
        }
        let entries;
        syn::parenthesized!(entries in self.input);
        Ok(Written {
            name: self.name,
            value: entries.parse()?,
        })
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
