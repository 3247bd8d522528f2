//! Finds the `task_local!` declarations that an attribute must account for.
//!
//! A macro sees only its own function, so this reads the sources: [`compilation`] says which crate
//! is being compiled, [`workspace`] lists the other crates that count, and [`modules`] follows each
//! one's modules. Whatever cannot be read is passed over.
//!
//! Cargo builds macros without optimization, which is why [`sieve`] first rules out nearly all files.

mod compilation;
mod conditions;
mod manifest;
mod modules;
mod sieve;
#[cfg(test)]
mod tests;
mod tokens;
mod toml;
mod workspace;

use std::path::PathBuf;
use std::sync::OnceLock;

use self::compilation::Compilation;
use self::modules::Search;

#[derive(Debug, PartialEq)]
pub(crate) struct Declaration {
    /// `None` in a macro that is given the name.
    pub(crate) name: Option<String>,
    pub(crate) file: PathBuf,
    /// The inline modules around it in that file. `None` where no path could lead to it, since it
    /// is in a function or in another program.
    pub(crate) modules: Option<Vec<String>>,
}

/// The compiler loads the macros anew for each crate, so this searches once for each.
pub(crate) fn declarations() -> &'static [Declaration] {
    static FOUND: OnceLock<Vec<Declaration>> = OnceLock::new();
    FOUND.get_or_init(|| Compilation::current().map_or_else(Vec::new, |it| search(&it)))
}

fn search(compilation: &Compilation) -> Vec<Declaration> {
    let mut search = Search::default();
    for (root, how) in workspace::crates(compilation) {
        search.add_crate(&root, how);
    }
    search.found
}
