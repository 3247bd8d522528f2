//! What calls must agree on to share a batch.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::Expr;
use syn::spanned::Spanned;

use super::{code, owned};
use crate::parse::{Passing, Scope};
use crate::validate::{Plan, Role};

impl Plan<'_> {
    /// `&[&dyn Part]`: the scope, the compared arguments, `partition_by` and the task-locals.
    pub(super) fn scope_parts(&self) -> TokenStream {
        let mut parts = match self.scope() {
            Scope::Instance => self.instances().map(identity).collect(),
            Scope::Global => Vec::new(),
            Scope::Equal(expr) => vec![evaluated(expr)],
        };
        parts.extend(self.with_role(Role::Compared).map(|parameter| {
            let name = &parameter.name;
            let borrowed = match parameter.passing() {
                Passing::Reference if !parameter.holds_a_borrow() => name.to_token_stream(),
                Passing::Value if !parameter.holds_a_borrow() => code!(name.span()=> &#name),
                _ => {
                    let owned = owned(parameter);
                    quote!(&#owned)
                }
            };
            compared(name.span(), &borrowed)
        }));
        parts.extend(
            self.options
                .partition_by
                .iter()
                .map(|option| evaluated(&option.value)),
        );
        parts.extend(self.same_task_locals().map(|same| {
            let value = same.compared();
            compared(same.path.span(), &quote!(&#value))
        }));
        quote!(&[#(#parts),*])
    }

    /// `&[ScopePart]`: what a warning calls each of [`Self::scope_parts`].
    pub(super) fn scope_part_names(&self) -> TokenStream {
        let instance = |(name, _): (TokenStream, _)| {
            let name = name.to_string();
            quote!(Instance(#name))
        };
        let mut parts = match self.scope() {
            Scope::Instance => self.instances().map(instance).collect(),
            Scope::Global => Vec::new(),
            Scope::Equal(_) => vec![quote!(Scope)],
        };
        parts.extend(self.with_role(Role::Compared).map(|parameter| {
            let written = parameter.pattern().map(ToTokens::to_token_stream);
            let name = written.map_or_else(|| parameter.name.to_string(), |it| it.to_string());
            let option = self.options.attribute.key_or_item();
            quote!(Argument { name: #name, option: #option })
        }));
        parts.extend(
            self.options
                .partition_by
                .iter()
                .map(|_| quote!(PartitionBy)),
        );
        parts.extend(self.same_task_locals().map(|same| {
            let name = same.name();
            quote!(TaskLocal(#name))
        }));
        quote!(&[#(__collapse::ScopePart::#parts),*])
    }

    /// Calls that resolve to a deprecated method, and so warn, if an instance's type is `Clone`.
    pub(super) fn clone_checks(&self) -> TokenStream {
        let unscoped = self.instances().filter(|_| self.options.scope.is_none());
        let borrowed = unscoped.filter(|(_, passing)| *passing == Passing::Reference);
        let check = |(instance, _): (TokenStream, _)| {
            let method = quote_spanned!(instance.span()=> check_not_cloned);
            code!(instance.span()=> (&__collapse::Instance(#instance)).#method();)
        };
        borrowed.map(check).collect()
    }

    /// `self` and the context arguments.
    fn instances(&self) -> impl Iterator<Item = (TokenStream, Passing)> {
        let receiver = self
            .receiver
            .map(|(receiver, passing)| (receiver.self_token.to_token_stream(), passing));
        let context = self.with_role(Role::Context);
        receiver
            .into_iter()
            .chain(context.map(|parameter| (parameter.name.to_token_stream(), parameter.passing())))
    }
}

fn identity((instance, passing): (TokenStream, Passing)) -> TokenStream {
    let at = instance.span();
    match passing {
        Passing::Reference => code!(at=> &__collapse::Instance(#instance).identity()),
        _ => code!(at=> &__collapse::LastingAddress::pointee(&#instance, || ())),
    }
}

fn evaluated(expr: &Expr) -> TokenStream {
    compared(expr.span(), &code!(expr.span()=> (#expr).collapser_peel()))
}

fn compared(at: Span, borrowed: &TokenStream) -> TokenStream {
    code!(at=> __collapse::ComparedArgument::part(&__collapse::Compared(#borrowed), || ()))
}
