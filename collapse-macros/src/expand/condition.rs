//! Which calls are collapsed at all: those whose contexts have their named types, and `when`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::Type;
use syn::spanned::Spanned;

use super::code;
use crate::parse::{Context, Parameter, Written, open_parts};
use crate::validate::Plan;

impl Plan<'_> {
    /// `collapsed` for a call that may join a batch, and `direct` for any other.
    pub(super) fn if_collapsed(&self, collapsed: TokenStream, direct: TokenStream) -> TokenStream {
        let has_type = |(context, parameter): (&Context, _)| {
            Some(self.has_type(parameter, context.shared_type()?))
        };
        let conditions = Vec::from_iter(self.contexts().filter_map(has_type).chain(self.when()));
        if conditions.is_empty() {
            return collapsed;
        }
        code!(Span::call_site()=>
            let is_collapsed = #(#conditions)&&*;
            if is_collapsed { #collapsed } else { #direct }
        )
    }

    fn when(&self) -> Option<TokenStream> {
        let Written { value: when, .. } = self.options.when.as_ref()?;
        let bindings = self.bindings_for(&when.to_token_stream());
        Some(code!(when.span()=> { #bindings let when: ::core::primitive::bool = #when; when }))
    }

    /// Whether `named` is the argument's type, or the part of that which the caller chose.
    fn has_type(&self, parameter: &Parameter, named: &Type) -> TokenStream {
        let (name, mut filled) = (&parameter.name, parameter.ty.clone());
        let whole = code!(name.span()=> __collapse::ContextType::of_value(&#name));
        let part = match &mut open_parts(&mut filled, &self.function.item.sig.generics)[..] {
            [Type::Path(chosen)] => {
                Some(quote!(|| __collapse::ContextType::of::<#chosen>().is::<#named>()))
            }
            // An `impl Trait` has no name, so the argument is compared with what it would then be.
            [unnamed] => {
                **unnamed = named.clone();
                Some(quote!(|| #whole.is::<#filled>()))
            }
            _ => None,
        };
        code!(name.span()=> (#whole.is::<#named>() #part))
    }
}
