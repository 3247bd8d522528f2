//! Checks the options against each other and the signature, and gives each argument its role.
//!
//! Mistakes that need types are left to the runtime's traits, which carry their own messages.

mod context;
mod quota;
mod spawn;
mod task_locals;
mod write;

use proc_macro2::Span;
use quote::ToTokens;
use syn::{Error, Expr, Ident, Lit, Receiver, ReceiverKind, Result, Type};

pub(crate) use self::write::unanswered_question;
use crate::parse::{
    Attribute, Batch, Function, Options, Parameter, Passing, Scope, Written, idents, ungrouped,
};

const DEFAULT_MAX_WAIT_MS: u64 = 500;

const SELF_AS_KEY: &str = "to batch by `self`, have this method call a function that takes it as an \
    argument, such as `record: &Self`, and put the attribute on that";

pub(crate) struct Plan<'a> {
    pub(crate) options: &'a Options,
    pub(crate) function: &'a Function,
    pub(crate) receiver: Option<(&'a Receiver, Passing)>,
    /// In the order of the signature.
    pub(crate) arguments: Vec<(&'a Parameter, Role)>,
    /// In the order of the key's tuple. For a write, these make up the item.
    pub(crate) keys: Vec<&'a Parameter>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Key,
    Context,
    Compared,
}

impl<'a> Plan<'a> {
    pub(crate) fn new(options: &'a Options, function: &'a Function) -> Result<Self> {
        let attribute = options.attribute;
        if attribute == Attribute::Read {
            check_returns_a_value(function)?;
        }
        if options.batch.is_none() && options.single_flight.is_none() {
            let name = &function.item.sig.ident;
            let does = attribute.choose("loads many keys", "writes many items");
            let or = attribute.choose("; if there is none, write `single_flight`", "");
            let message =
                format!("name the function that {does} at once: `batch = \"{name}_many\"`{or}");
            return Err(Error::new(Span::call_site(), message));
        }
        if attribute == Attribute::Read {
            quota::check_options(options)?;
        }
        check_numbers(&options.numbers)?;
        check_one_way_to_match_rows(options)?;
        check_match_by(options)?;
        if attribute == Attribute::Write {
            write::check_options(options)?;
        }
        check_weight(options)?;
        let receiver = function
            .item
            .sig
            .receiver()
            .map(|receiver| (receiver, passing(receiver)));
        check_signature(function, receiver)?;

        let entries = options.context.iter().flat_map(|it| &it.value);
        let context = find_all(function, entries.map(|entry| &entry.name))?;
        let is_context =
            |parameter: &Parameter| context.iter().any(|other| other.name == parameter.name);
        let keys = match &options.key {
            Some(key) => find_all(function, &key.value)?,
            None => function
                .parameters
                .iter()
                .filter(|parameter| !is_context(parameter))
                .collect(),
        };
        check_keys(options, function, &keys, &context)?;

        let role = |parameter: &Parameter| match keys.iter().any(|key| key.name == parameter.name) {
            true => Role::Key,
            false if is_context(parameter) => Role::Context,
            false => Role::Compared,
        };
        let arguments = function
            .parameters
            .iter()
            .map(|parameter| (parameter, role(parameter)))
            .collect();
        let plan = Self {
            options,
            function,
            receiver,
            arguments,
            keys,
        };
        plan.check_request_cache()?;
        if plan.has_own_task() {
            plan.check_copies_are_owned()?;
        }
        plan.check_context_types()?;
        plan.check_task_locals()?;
        Ok(plan)
    }

    /// Not for use under `single_flight`.
    pub(crate) fn batch(&self) -> &'a Batch {
        &self.options.batch.as_ref().expect("it was checked").value
    }

    /// Whether the batch runs in a task of its own, and not in a caller's.
    fn has_own_task(&self) -> bool {
        self.options.spawn.is_some() || self.options.attribute == Attribute::Write
    }

    pub(crate) fn with_role(&self, wanted: Role) -> impl Iterator<Item = &'a Parameter> {
        let arguments = self
            .arguments
            .iter()
            .filter(move |(_, role)| *role == wanted);
        arguments.map(|(parameter, _)| *parameter)
    }

    pub(crate) fn scope(&self) -> &Scope {
        self.options
            .scope
            .as_ref()
            .map_or(&Scope::Instance, |scope| &scope.value)
    }

    fn check_request_cache(&self) -> Result<()> {
        let has_instance = self.receiver.is_some() || self.options.context.is_some();
        match (&self.options.request_cache, self.scope()) {
            (Some(option), Scope::Instance) if has_instance => Err(Error::new_spanned(
                &option.name,
                "`request_cache` cannot tell instances apart by address, because an address can be \
                 reused; add `scope = global` if any instance will do, or `scope = <expr>`. \
                 Keep out a context that may be a transaction, with `context(db: Pool)` or `when`",
            )),
            _ => Ok(()),
        }
    }
}

/// Checks literals. The runtime checks constants, when the compiler evaluates them.
fn check_numbers(numbers: &[Written<Expr>]) -> Result<()> {
    for Written { name, value } in numbers {
        if name != "window_ms" && name != "verify" && literal(value) == Some(0) {
            let message = format!("`{name}` must be at least 1; leave it out for the default");
            return Err(Error::new_spanned(value, message));
        }
    }
    let find = |name: &str| {
        numbers
            .iter()
            .find(|number| number.name == name)
            .map(|number| &number.value)
    };
    let max_wait_ms = find("max_wait_ms").map_or(Some(DEFAULT_MAX_WAIT_MS), literal);
    let (Some(window), Some(max_wait_ms)) = (find("window_ms"), max_wait_ms) else {
        return Ok(());
    };
    if literal(window).is_some_and(|window_ms| window_ms >= max_wait_ms) {
        let message = format!(
            "`window_ms` must be less than `max_wait_ms` ({max_wait_ms}), or every batch would time \
             out; shorten the window or raise `max_wait_ms`"
        );
        return Err(Error::new_spanned(window, message));
    }
    Ok(())
}

fn literal(expr: &Expr) -> Option<u64> {
    match ungrouped(expr) {
        Expr::Lit(syn::ExprLit {
            lit: Lit::Int(int), ..
        }) => int.base10_parse().ok(),
        _ => None,
    }
}

fn check_one_way_to_match_rows(options: &Options) -> Result<()> {
    let is_way = |name: &&Ident| {
        ["row_key", "group_by", "positional"]
            .iter()
            .any(|way| *name == way)
    };
    let key = options.attribute.key_or_item();
    let mut ways = options.names.iter().filter(is_way);
    match (ways.next(), ways.next()) {
        (Some(first), Some(second)) => Err(Error::new_spanned(
            second,
            format!("`{first}` and `{second}` are two ways to match rows to {key}s; keep one"),
        )),
        _ => Ok(()),
    }
}

fn check_match_by(options: &Options) -> Result<()> {
    match (&options.match_by, &options.positional) {
        (Some(match_by), Some(_)) => Err(Error::new_spanned(
            &match_by.name,
            "`positional` matches values to keys by order, so there are no returned keys for \
             `match_by` to compare; remove `match_by`",
        )),
        _ => Ok(()),
    }
}

fn check_weight(options: &Options) -> Result<()> {
    let limit = options
        .names
        .iter()
        .find(|name| *name == "max_batch_weight");
    let key = options.attribute.key_or_item();
    let a_key = options.attribute.choose("a key", "an item");
    match (limit, &options.weight) {
        (Some(limit), None) => Err(Error::new_spanned(
            limit,
            format!(
                "`max_batch_weight` needs to know what {a_key} weighs; add `weight = text.len()`, \
                 or write `max_batch_size` to count {key}s"
            ),
        )),
        _ => Ok(()),
    }
}

fn passing(receiver: &Receiver) -> Passing {
    match &receiver.kind {
        ReceiverKind::Reference(_, _, Some(_)) => Passing::Mutable,
        ReceiverKind::Reference(..) => Passing::Reference,
        ReceiverKind::Typed(_, ty) => Passing::of(ty),
        _ => Passing::Value,
    }
}

fn check_returns_a_value(function: &Function) -> Result<()> {
    match &function.output {
        Type::Tuple(tuple) if tuple.elems.is_empty() => Err(Error::new_spanned(
            &function.item.sig.ident,
            "a collapsed function must return the value that it reads; to batch writes, use \
             `#[write_collapser]` or `collapse_runtime::Flusher`",
        )),
        _ => Ok(()),
    }
}

fn check_signature(function: &Function, receiver: Option<(&Receiver, Passing)>) -> Result<()> {
    if let Some((receiver, Passing::Mutable)) = receiver {
        let message = "callers cannot share a batch through `&mut self`; take `&self`";
        return Err(Error::new_spanned(receiver, message));
    }
    let is_mutable = |parameter: &&Parameter| parameter.passing() == Passing::Mutable;
    if let Some(parameter) = function.parameters.iter().find(is_mutable) {
        let message = "a `&mut` argument, such as a transaction, cannot be shared with other callers; \
            take a pool by `&` and list it in `context(..)`, or leave this function uncollapsed";
        return Err(Error::new_spanned(&parameter.ty, message));
    }
    if let Some(keyword) = idents(function.output.to_token_stream())
        .iter()
        .find(|word| *word == "impl")
    {
        let message =
            "the batch function must give this same type, so name it instead of `impl Trait`";
        return Err(Error::new_spanned(keyword, message));
    }
    Ok(())
}

fn find_all<'a>(
    function: &'a Function,
    names: impl IntoIterator<Item = &'a Ident>,
) -> Result<Vec<&'a Parameter>> {
    let mut found: Vec<&Parameter> = Vec::new();
    for name in names {
        let Some(parameter) = function
            .parameters
            .iter()
            .find(|parameter| parameter.binds(name))
        else {
            if function.removed.contains(name) {
                continue;
            }
            if name == "self" {
                let message = format!(
                    "`self` is shared by a batch's callers, so it cannot be listed here; {SELF_AS_KEY}"
                );
                return Err(Error::new_spanned(name, message));
            }
            let names = function.parameters.iter().flat_map(Parameter::bindings);
            let names: Vec<_> = names.map(|name| format!("`{name}`")).collect();
            let has = if names.is_empty() {
                "none".to_owned()
            } else {
                names.join(", ")
            };
            let message = format!(
                "`{}` has no argument `{name}`; it has {has}",
                function.item.sig.ident
            );
            return Err(Error::new_spanned(name, message));
        };
        if found.iter().any(|other| other.name == parameter.name) {
            return Err(Error::new_spanned(
                name,
                "this argument is already listed; list it once",
            ));
        }
        found.push(parameter);
    }
    Ok(found)
}

fn check_keys(
    options: &Options,
    function: &Function,
    keys: &[&Parameter],
    context: &[&Parameter],
) -> Result<()> {
    let key = options.attribute.key_or_item();
    if keys.is_empty() && options.single_flight.is_none() {
        let wanted = options
            .attribute
            .choose("load, such as `id: u64`", "write, such as `event: Event`");
        let fix = match context {
            [] => format!("add an argument that says what to {wanted}"),
            _ => format!("every argument is in `context(..)`, so take the {key} out of that list"),
        };
        let signature = &function.item.sig;
        let mut message = format!("`{}` has no {key} to batch by; {fix}", signature.ident);
        if signature.receiver().is_some() {
            message += &format!("; or, {SELF_AS_KEY}");
        }
        return Err(Error::new_spanned(&function.item.sig.ident, message));
    }
    let mut key_names = options.key.iter().flat_map(|key| &key.value);
    match key_names.find(|name| context.iter().any(|parameter| parameter.binds(name))) {
        Some(name) => Err(Error::new_spanned(
            name,
            format!("`{name}` is in both `{key}` and `context(..)`; keep it in one"),
        )),
        None => Ok(()),
    }
}
