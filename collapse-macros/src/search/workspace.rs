//! Lists the crates whose declarations count: the one being compiled, the library and binaries of
//! each member of its workspace, and the libraries that those depend on by path.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::compilation::Compilation;
use super::conditions::Conditions;
use super::manifest::Manifest;

/// Their task-locals are this library's own business.
const OUR_PACKAGES: [&str; 4] = [
    "collapse-macros",
    "collapse-runtime",
    "collapse-sqlx",
    "collapse-sqlx-macros",
];

#[derive(Default)]
pub(super) struct Crate {
    pub(super) conditions: Conditions,
    /// A binary, while a binary, test or example of another root is being compiled.
    pub(super) is_another_program: bool,
}

/// The crates, by their root files.
pub(super) fn crates(compilation: &Compilation) -> BTreeMap<PathBuf, Crate> {
    let (root, conditions) = (&compilation.root, compilation.conditions.clone());
    let (mut crates, mut packages) = (BTreeMap::new(), Packages::default());
    if let Some(package) = compilation.package.as_ref().and_then(|it| packages.get(it)) {
        let is_library = library(&package).as_ref() == Some(root);
        if is_library && is_ours(&package) {
            return crates;
        }
        let is_product = is_library || binaries(&package).contains(root);
        let members = packages.members(&package);
        let mut linked = Vec::from_iter(members.iter().cloned());
        if conditions.is_test || !is_product {
            linked.extend(packages.dependencies(&package, &["dev-dependencies"]));
        }
        for directory in packages.reached_from(linked, &["dependencies", "patch"], |_| true) {
            let Some(other) = packages.get(&directory).filter(|it| !is_ours(it)) else {
                continue;
            };
            crates.extend(library(&other).map(|root| (root, Crate::default())));
            if members.contains(&directory) {
                for root in binaries(&other) {
                    crates.entry(root).or_default().is_another_program = !is_library;
                }
            }
        }
    }
    let own = Crate {
        conditions,
        is_another_program: false,
    };
    crates.insert(root.clone(), own);
    crates
}

/// The manifest of each directory, read once.
#[derive(Default)]
struct Packages(BTreeMap<PathBuf, Option<Rc<Manifest>>>);

impl Packages {
    fn get(&mut self, directory: &Path) -> Option<Rc<Manifest>> {
        let read = || Manifest::read(directory).map(Rc::new);
        let entry = self.0.entry(directory.to_owned());
        entry.or_insert_with(read).clone()
    }

    /// The directories of the workspace's root and members. Besides those that it lists, each path
    /// dependency in its directory is a member.
    fn members(&mut self, package: &Manifest) -> BTreeSet<PathBuf> {
        let members = self.workspace_of(package).map(|workspace| {
            let patterns = workspace.values(&["workspace", "members"]);
            let mut listed: Vec<_> = patterns.flat_map(|it| workspace.matching(it)).collect();
            listed.retain(|directory| !excludes(&workspace, directory));
            listed.push(workspace.directory.clone());
            let tables = ["dependencies", "dev-dependencies", "build-dependencies"];
            self.reached_from(listed, &tables, |directory| {
                directory.starts_with(&workspace.directory) && !excludes(&workspace, directory)
            })
        });
        // A vendored package lies in a workspace's directory, and yet is no member.
        let members = members.filter(|members| members.contains(&package.directory));
        members.unwrap_or_else(|| BTreeSet::from([package.directory.clone()]))
    }

    fn workspace_of(&mut self, package: &Manifest) -> Option<Rc<Manifest>> {
        if let Some(named) = package.paths(&["package", "workspace"]).next() {
            return self.get(&named);
        }
        let mut above = package.directory.ancestors().filter_map(|it| self.get(it));
        above.find(|above| above.is_workspace() && !excludes(above, &package.directory))
    }

    /// `pending`, and what they depend on through `tables` and through packages that pass `admits`.
    fn reached_from(
        &mut self,
        mut pending: Vec<PathBuf>,
        tables: &[&str],
        admits: impl Fn(&Path) -> bool,
    ) -> BTreeSet<PathBuf> {
        let mut reached = BTreeSet::new();
        while let Some(directory) = pending.pop() {
            let Some(package) = self.get(&directory) else {
                continue;
            };
            if reached.insert(directory) {
                let dependencies = self.dependencies(&package, tables).into_iter();
                pending.extend(dependencies.filter(|directory| admits(directory)));
            }
        }
        reached
    }

    /// The directories of the path dependencies in `tables`.
    fn dependencies(&mut self, package: &Manifest, tables: &[&str]) -> Vec<PathBuf> {
        let (workspace, mut directories) = (self.workspace_of(package), Vec::new());
        for (key, value) in package.entries() {
            let (table, name, field) = match key[..] {
                [table @ "patch", _, name, field]
                | ["target", _, table, name, field]
                | [table, name, field] => (table, name, field),
                _ => continue,
            };
            match (field, &workspace) {
                _ if !tables.contains(&table) => {}
                ("path", _) => directories.extend(package.resolve(value)),
                ("workspace", Some(workspace)) => {
                    directories.extend(workspace.paths(&[
                        "workspace",
                        "dependencies",
                        name,
                        "path",
                    ]));
                }
                _ => {}
            }
        }
        directories
    }
}

/// As for cargo, a member that is listed by its own path is never excluded.
fn excludes(workspace: &Manifest, directory: &Path) -> bool {
    let is_under = |list: &str| {
        let key = ["workspace", list];
        let mut paths = workspace.values(&key);
        paths.any(|path| directory.starts_with(workspace.directory.join(path)))
    };
    is_under("exclude") && !is_under("members")
}

fn is_ours(package: &Manifest) -> bool {
    let mut names = package.values(&["package", "name"]);
    names.any(|name| OUR_PACKAGES.contains(&name))
}

fn library(package: &Manifest) -> Option<PathBuf> {
    let named = package.paths(&["lib", "path"]).next();
    named.or_else(|| package.resolve("src/lib.rs"))
}

fn binaries(package: &Manifest) -> Vec<PathBuf> {
    let mut roots: Vec<_> = package.paths(&["bin", "path"]).collect();
    roots.extend(package.resolve("src/main.rs"));
    if package.directory.join("src/bin").is_dir() {
        roots.extend(package.matching("src/bin/*.rs"));
        roots.extend(package.matching("src/bin/*/main.rs"));
    }
    roots
}
