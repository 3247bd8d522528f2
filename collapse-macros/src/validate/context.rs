//! A context that may be a transaction must say which type may share a batch.

use syn::{Error, Result, Type};

use super::Plan;
use crate::parse::{Context, Parameter, Scope, open_parts};

impl<'a> Plan<'a> {
    /// Each entry of `context(..)` that a `cfg` has not removed, with its argument.
    pub(crate) fn contexts(&self) -> impl Iterator<Item = (&'a Context, &'a Parameter)> {
        let parameters = &self.function.parameters;
        let entries = self.options.context.iter().flat_map(|it| &it.value);
        entries.filter_map(|entry| {
            let parameter = parameters.iter().find(|it| it.binds(&entry.name))?;
            Some((entry, parameter))
        })
    }

    pub(super) fn check_context_types(&self) -> Result<()> {
        for (context, parameter) in self.contexts() {
            let (name, mut ty) = (&context.name, parameter.ty.clone());
            let open = open_parts(&mut ty, &self.function.item.sig.generics);
            let is_dyn = open.iter().any(|it| matches!(it, Type::TraitObject(_)));
            let any_type = format!("write `{name}: _` if no caller passes a transaction");
            let cure = match is_dyn {
                true => format!(
                    "a `dyn` value does not tell its type, so take `impl Trait` and name the type \
                     that may share; or {any_type}, or with a `when` that is false for one"
                ),
                false => format!(
                    "name the one type that may share, as in `{name}: DatabaseConnection`, and a \
                     call with any other runs the body; or {any_type}"
                ),
            };
            if let Some(named) = context.shared_type().filter(|_| is_dyn) {
                return Err(Error::new_spanned(named, cure));
            }
            let is_shared = !matches!(self.scope(), Scope::Instance);
            if is_shared && !open.is_empty() && context.ty.is_none() {
                let message = format!(
                    "`{name}` may be a transaction, which under this `scope` would serve other \
                     callers too; {cure}"
                );
                return Err(Error::new_spanned(name, message));
            }
        }
        Ok(())
    }
}
