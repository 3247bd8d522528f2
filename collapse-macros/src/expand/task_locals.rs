//! `task_locals(same(..))`: comparing the callers' values, and giving one to a batch's own task.

use proc_macro2::TokenStream;
use syn::spanned::Spanned;

use super::answers::with_result;
use super::code;
use crate::parse::Same;

impl Same {
    /// An owned copy of what callers must agree on, or `None` if the task-local is not set.
    pub(super) fn compared(&self) -> TokenStream {
        let (path, at) = (&self.path, self.path.span());
        let copy = |at, borrowed| code!(at=> __collapse::SameValue::copy(#borrowed).0);
        let value = code!(at=> value);
        let copy = match &self.part {
            Some(part) => with_result(part, &value, copy),
            None => copy(at, value),
        };
        code!(at=> #path.try_with(|value| #copy).ok())
    }

    /// The caller's value, for the batch's task to set again.
    pub(super) fn carried(&self) -> TokenStream {
        let path = &self.path;
        code!(path.span()=> __collapse::CarriedValue::capture(&#path).0)
    }
}
