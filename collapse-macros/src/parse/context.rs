//! The entries of `context(..)`.

use syn::parse::{Parse, ParseStream};
use syn::{Ident, Result, Token, Type};

/// `db`, `db: Pool` or `db: _`.
pub(crate) struct Context {
    pub(crate) name: Ident,
    pub(crate) ty: Option<Type>,
}

impl Context {
    /// The one type that may share a batch, unless any may.
    pub(crate) fn shared_type(&self) -> Option<&Type> {
        self.ty.as_ref().filter(|ty| !matches!(ty, Type::Infer(_)))
    }
}

impl Parse for Context {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let name = input.parse()?;
        let colon: Option<Token![:]> = input.parse()?;
        let ty = colon.map(|_| input.parse()).transpose()?;
        Ok(Self { name, ty })
    }
}
