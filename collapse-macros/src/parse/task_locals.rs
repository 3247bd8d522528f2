//! The entries of `task_locals(..)`.

use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Error, Expr, Ident, Path, Result, Token};

use super::values::{self, Callback};

#[derive(Default)]
pub(crate) struct TaskLocals {
    pub(crate) same: Vec<Same>,
    pub(crate) ignored: Vec<Ident>,
}

/// A task-local that the callers in a batch agree on.
pub(crate) struct Same {
    pub(crate) path: Path,
    /// Gives the part of the value that is compared, if that is not all of it.
    pub(crate) part: Option<Callback>,
}

impl Same {
    pub(crate) fn name(&self) -> String {
        let last = self.path.segments.last();
        last.map_or_else(String::new, |last| last.ident.unraw().to_string())
    }
}

const ENTRIES: &str = "write `same(TENANT)` for a task-local that the callers in a batch must agree \
    on, or `ignore(TRACE_ID)` for one that no answer depends on";

impl Parse for TaskLocals {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let mut entries = Self::default();
        loop {
            let at = input.span();
            let entry: Ident = input.parse().map_err(|_| Error::new(at, ENTRIES))?;
            if !input.peek(syn::token::Paren) {
                return Err(Error::new(at, ENTRIES));
            }
            let list;
            syn::parenthesized!(list in input);
            let list = Vec::from_iter(list.parse_terminated(Expr::parse, Token![,])?);
            match entry.to_string().as_str() {
                "same" if !list.is_empty() => entries.same.extend(same(&list)?),
                "ignore" if !list.is_empty() => entries.ignored.extend(ignored(&list)?),
                _ => return Err(Error::new(at, ENTRIES)),
            }
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
            if input.is_empty() {
                return Ok(entries);
            }
        }
    }
}

/// Paths, each of which may be followed by a closure.
fn same(list: &[Expr]) -> Result<Vec<Same>> {
    let mut same: Vec<Same> = Vec::new();
    for written in list {
        let expr = values::ungrouped(written);
        match (expr, same.last_mut(), values::callback(expr)) {
            (Expr::Path(path), ..) => same.push(Same {
                path: path.path.clone(),
                part: None,
            }),
            (_, Some(last @ Same { part: None, .. }), Ok(closure)) => last.part = Some(closure),
            _ => {
                let message = "`same` takes the task-local itself, as in `same(TENANT)`, and may \
                    compare a part of it, as in `same(REQUEST, |request| request.tenant)`";
                return Err(Error::new_spanned(written, message));
            }
        }
    }
    Ok(same)
}

fn ignored(list: &[Expr]) -> Result<Vec<Ident>> {
    let message = "`ignore` takes bare names, as in `ignore(TRACE_ID, STATS)`";
    let name = |expr| values::ident(expr).ok_or_else(|| Error::new_spanned(expr, message));
    list.iter().map(name).collect()
}
