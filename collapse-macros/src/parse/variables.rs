//! The variables that an expression takes from around it.

use proc_macro2::{TokenStream, TokenTree};
use syn::ext::IdentExt;

/// Leaves out fields, methods, parts of paths and the arguments of closures in `code`, so that
/// `TENANT.with(|id| *id)` and `current().id` do not name an argument `id`. Format strings count.
pub(crate) fn free_variables(code: TokenStream) -> Vec<String> {
    let tokens = Vec::from_iter(code);
    let is_punct = |at: Option<usize>, wanted: char| {
        let token = at.and_then(|at| tokens.get(at));
        matches!(token, Some(TokenTree::Punct(punct)) if punct.as_char() == wanted)
    };
    let (mut free, mut bound) = (Vec::new(), Vec::new());
    let mut is_in_closure_head = false;
    for (at, token) in tokens.iter().enumerate() {
        let follows = |distance: usize, wanted: char| is_punct(at.checked_sub(distance), wanted);
        let names = match token {
            TokenTree::Punct(punct) if punct.as_char() == '|' => {
                let starts_operand = at == 0 || follows(1, ',') || is_move(&tokens[at - 1]);
                is_in_closure_head = !is_in_closure_head && starts_operand;
                continue;
            }
            TokenTree::Punct(_) => continue,
            TokenTree::Ident(word) => {
                let is_member = follows(1, '.') && !follows(2, '.');
                let starts_path = is_punct(Some(at + 1), ':') && is_punct(Some(at + 2), ':');
                if is_member || starts_path || follows(1, ':') && follows(2, ':') {
                    continue;
                }
                vec![word.unraw().to_string()]
            }
            TokenTree::Group(group) => free_variables(group.stream()),
            TokenTree::Literal(literal) => placeholders(&literal.to_string()),
        };
        match is_in_closure_head {
            true => bound.extend(names),
            false => free.extend(names.into_iter().filter(|name| !bound.contains(name))),
        }
    }
    free
}

fn is_move(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Ident(word) if word == "move")
}

/// The `id` of `"{id}"` or `"{id:>4}"`.
fn placeholders(literal: &str) -> Vec<String> {
    let names = literal.split('{').skip(1);
    let names = names.filter_map(|rest| rest.split(['}', ':']).next());
    names.map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_use_of_the_outer_variable_counts() {
        for (code, names_it) in [
            ("id % 2", true),
            ("0..id", true),
            ("flags | id", true),
            ("Shard { key: id }", true),
            ("format!(\"{id:4}\")", true),
            ("(TENANT.with(|id| *id), id)", true),
            ("TENANT.with(|tenant| tenant + id)", true),
            ("TENANT.with(|id| *id)", false),
            ("TENANT.with(move |(id, _)| *id)", false),
            ("current().id", false),
            ("id::current(tenant::id(), \"id\")", false),
        ] {
            let free = free_variables(code.parse().unwrap());
            assert_eq!(free.contains(&"id".to_owned()), names_it, "{code}");
        }
    }
}
