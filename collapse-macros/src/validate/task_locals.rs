//! Every task-local that is declared must be accounted for in `task_locals(..)`.

use std::collections::BTreeMap;
use std::env;

use proc_macro2::Span;
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::{Error, Result};

use super::Plan;
use crate::parse::{Same, TaskLocals, free_variables};
use crate::search::{Declaration, declarations};

impl<'a> Plan<'a> {
    /// The task-locals that the callers in a batch agree on.
    pub(crate) fn same_task_locals(&self) -> impl Iterator<Item = &'a Same> + use<'a> {
        let entries = self.options.task_locals.iter();
        entries.flat_map(|entries| &entries.value.same)
    }

    pub(super) fn check_task_locals(&self) -> Result<()> {
        if self.partitions_by_surroundings() {
            return Ok(());
        }
        let (written, none) = (self.options.task_locals.as_ref(), TaskLocals::default());
        let missing = unaccounted(written.map_or(&none, |it| &it.value), declarations());
        if missing.is_empty() {
            return Ok(());
        }
        let at = written.map_or_else(Span::call_site, |written| written.name.span());
        Err(Error::new(at, self.question(&missing)))
    }

    /// Such a `partition_by` has said what callers must agree on, and a caller then runs the batch.
    fn partitions_by_surroundings(&self) -> bool {
        let Some(partition_by) = &self.options.partition_by else {
            return false;
        };
        let named = free_variables(partition_by.value.to_token_stream());
        let parameters = self.function.parameters.iter();
        let mut arguments = parameters.flat_map(|parameter| parameter.bindings());
        !self.has_own_task()
            && !named.iter().any(|name| name == "self")
            && !arguments.any(|argument| named.contains(&argument.unraw().to_string()))
    }

    fn question(&self, missing: &[&Declaration]) -> String {
        let here = env::current_dir().unwrap_or_default();
        let describe = |declaration: &&Declaration| {
            let Declaration { name, file, .. } = declaration;
            let file = file.strip_prefix(&here).unwrap_or(file).display();
            match name {
                Some(name) => format!("`{name}` in {file}"),
                None => format!("the one that a macro in {file} declares"),
            }
        };
        let list = Vec::from_iter(missing.iter().map(describe)).join(", ");
        let risk = match self.has_own_task() {
            true => "this batch runs in a task of its own, where no task-local is set",
            false => "this batch serves many callers, but sees the task-locals of only one",
        };
        let name = missing[0].name.as_deref().unwrap_or("NAME");
        let answer = self.options.attribute.choose("the answer", "the write");
        let namesakes = match missing.windows(2).any(|pair| pair[0].name == pair[1].name) {
            true => "\nof those with one name, each `same` covers one, and `ignore` the rest",
            false => "",
        };
        format!(
            "{risk}; account for {list}\n\
             - write `task_locals(same({name}))` if {answer} may depend on it, even through a \
             helper or a pool's hook: then only callers with equal values share a batch, which \
             sees that value\n\
             - write `task_locals(ignore({name}))` if it does not, as with a trace id\n\
             `same` takes any path; if none reaches the task-local from here, make it `pub` or move \
             it to a module that this one can use{namesakes}"
        )
    }
}

/// `ignore` covers every task-local of its name, but `same` only one, since it compares only one.
fn unaccounted<'d>(entries: &TaskLocals, declared: &'d [Declaration]) -> Vec<&'d Declaration> {
    let mut by_name: BTreeMap<Option<&str>, Vec<&Declaration>> = BTreeMap::new();
    for declaration in declared {
        let name = declaration.name.as_deref();
        by_name.entry(name).or_default().push(declaration);
    }
    let ignored = Vec::from_iter(entries.ignored.iter().map(|it| it.unraw().to_string()));
    let same = Vec::from_iter(entries.same.iter().map(Same::name));
    // Any name that no declaration shows may be the one that a macro was given.
    let mut written = ignored.iter().chain(&same);
    let has_other_name = written.any(|name| !by_name.contains_key(&Some(name)));

    by_name.retain(|name, namesakes| {
        let Some(name) = name else {
            return !has_other_name;
        };
        let with_a_path = namesakes.iter().filter(|it| it.modules.is_some()).count();
        let compared = same.iter().filter(|it| it == name).count();
        !ignored.iter().any(|it| it == name) && compared < with_a_path.max(1)
    });
    by_name.into_values().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each of `declared` is a name in a module of its own, `fn NAME` in a function, or `$`.
    fn missing(entries: &str, declared: &[&str]) -> usize {
        let declare = |written: &&str| Declaration {
            name: (*written != "$").then(|| written.replace("fn ", "")),
            file: "lib.rs".into(),
            modules: (!written.starts_with("fn ")).then(Vec::new),
        };
        let declared = Vec::from_iter(declared.iter().map(declare));
        unaccounted(&syn::parse_str(entries).unwrap(), &declared).len()
    }

    #[test]
    fn each_name_needs_an_entry_and_an_entry_needs_no_declaration() {
        assert_eq!(missing("same(a::A, |a| a.b, web::C)", &["A", "B", "C"]), 1);
        assert_eq!(missing("same(A), ignore(B, ONLY_IN_TESTS)", &["A", "B"]), 0);
    }

    #[test]
    fn one_same_does_not_cover_two_task_locals_of_one_name() {
        assert_eq!(missing("same(a::A)", &["A", "A"]), 2);
        assert_eq!(missing("same(a::A, b::A)", &["A", "A"]), 0);
        assert_eq!(missing("same(a::A), ignore(A)", &["A", "A"]), 0);
        assert_eq!(missing("same(A)", &["fn A", "fn A"]), 0);
    }

    #[test]
    fn a_macros_declaration_needs_a_name_that_no_other_has() {
        assert_eq!(missing("same(A)", &["A", "$"]), 1);
        assert_eq!(missing("same(A, B)", &["A", "$"]), 0);
    }
}
