//! What a batch that runs in a task of its own takes with it.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Error, Result};

use super::{Plan, Role};
use crate::parse::{Batch, Parameter, idents};

impl<'a> Plan<'a> {
    /// The user's code that runs with a batch. `None` if the batch function gets every argument.
    fn batch_code(&self) -> Option<TokenStream> {
        let Batch::Closure(batch) = self.batch() else {
            return None;
        };
        let options = self.options;
        let callbacks = [
            &options.row_key,
            &options.group_by,
            &options.match_by,
            &options.split_if,
            &options.retry_after,
        ];
        let callbacks = callbacks.into_iter().flatten().map(|option| &option.value);
        Some(quote!(#batch #(#callbacks)*))
    }

    pub(crate) fn batch_uses_self(&self) -> bool {
        let names_self = |code| idents(code).iter().any(|word| word == "self");
        self.batch_code().is_none_or(names_self)
    }

    /// The arguments that the batch uses, apart from the keys.
    pub(crate) fn batch_arguments(&self) -> Vec<&'a Parameter> {
        let code = self.batch_code();
        let is_used =
            |parameter: &Parameter| code.as_ref().is_none_or(|it| parameter.is_used_in(it));
        let arguments = self.arguments.iter();
        arguments
            .filter(|(parameter, role)| *role != Role::Key && is_used(parameter))
            .map(|(parameter, _)| *parameter)
            .collect()
    }

    /// A copy of `&Context<'_>` still borrows. The compiler would only say that data escapes.
    pub(super) fn check_copies_are_owned(&self) -> Result<()> {
        let mut arguments = self.batch_arguments().into_iter();
        match arguments.find(|parameter| parameter.holds_a_borrow()) {
            Some(parameter) => Err(Error::new_spanned(
                &parameter.ty,
                "the batch runs in a task of its own, but a copy of this argument would still \
                 borrow from the caller; take a type that owns its data, such as `&[String]` for \
                 `&[&str]`, or an `Arc`",
            )),
            None => Ok(()),
        }
    }
}
