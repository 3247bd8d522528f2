//! Follows a crate's modules as the compiler does, and collects their declarations.

use std::fs;
use std::path::{Path, PathBuf};

use super::Declaration;
use super::sieve::Sieve;
use super::tokens::Token::{self, Group, Punct, Text, Word};
use super::tokens::tokens;
use super::workspace::Crate;

#[derive(Default)]
pub(super) struct Search {
    pub(super) found: Vec<Declaration>,
    sieve: Sieve,
    /// The one that is being followed.
    current: Crate,
    /// The files that are being read, outermost first, so that a cycle of modules ends.
    open_files: Vec<PathBuf>,
}

/// Where some tokens stand.
#[derive(Clone)]
struct Place<'a> {
    file: &'a Path,
    /// What `task_local!` is called in this file.
    macro_names: &'a [&'a str],
    /// Where `mod name;` finds its file.
    directory: PathBuf,
    /// What `#[path]` is relative to.
    path_base: PathBuf,
    /// As in [`Declaration`].
    modules: Option<Vec<String>>,
    is_in_task_local: bool,
}

impl Search {
    pub(super) fn add_crate(&mut self, root: &Path, how: Crate) {
        self.current = how;
        let directory = parent(root);
        // A root anywhere else shares its directory with other crates, or even with `target`.
        if !directory.ends_with("src") || self.sieve.keeps(root, directory) {
            self.read(root, directory);
        }
    }

    /// `directory` holds the files of the modules that `file` declares.
    fn read(&mut self, file: &Path, directory: &Path) {
        let (Ok(source), Ok(real_file)) = (fs::read_to_string(file), file.canonicalize()) else {
            return;
        };
        if self.open_files.contains(&real_file) {
            return;
        }
        let tokens = tokens(&source);
        let mut macro_names = vec!["task_local"];
        add_aliases(&tokens, &mut macro_names);
        let place = Place {
            file: &real_file,
            macro_names: &macro_names,
            directory: directory.to_owned(),
            path_base: parent(file).to_owned(),
            modules: (!self.current.is_another_program).then(Vec::new),
            is_in_task_local: false,
        };
        self.open_files.push(real_file.clone());
        self.items(&tokens, &place);
        self.open_files.pop();
    }

    fn items(&mut self, mut tokens: &[Token<'_>], place: &Place<'_>) {
        // What the `#[path]` attributes of the next module say.
        let mut paths = Vec::new();
        let mut is_in_signature = false;
        loop {
            tokens = match tokens {
                [] => return,
                [Punct(b'#'), Punct(b'!'), Group(_, attribute), ..]
                    if self.current.conditions.removes(attribute) =>
                {
                    return;
                }
                [Punct(b'#'), Group(b'[', attribute), rest @ ..] => {
                    if self.current.conditions.removes(attribute) {
                        paths.clear();
                        after_item(rest)
                    } else {
                        paths.extend(path_in(attribute));
                        rest
                    }
                }
                [Word("mod"), Word(name), Punct(b';'), rest @ ..] => {
                    self.module_file(name, &std::mem::take(&mut paths), place);
                    rest
                }
                [Word("mod"), Word(name), Group(_, items), rest @ ..] => {
                    self.items(items, &place.in_module(name, paths.pop()));
                    rest
                }
                [Word("include"), Punct(b'!'), Group(_, argument), rest @ ..] => {
                    if let [Text(path), ..] = argument[..] {
                        self.read_named(&parent(place.file).join(path));
                    }
                    rest
                }
                [Word(name), Punct(b'!'), Group(_, statics), rest @ ..]
                    if place.macro_names.contains(name) =>
                {
                    let mut place = place.clone();
                    place.is_in_task_local = true;
                    self.items(statics, &place);
                    rest
                }
                [Word("static"), name, rest @ ..] if place.is_in_task_local => {
                    self.add(name, place);
                    rest
                }
                [Group(b'{', body), rest @ ..] if is_in_signature => {
                    let mut place = place.clone();
                    (place.modules, is_in_signature) = (None, false);
                    self.items(body, &place);
                    rest
                }
                [token, rest @ ..] => {
                    match token {
                        Word("fn") => is_in_signature = true,
                        Punct(b';') => is_in_signature = false,
                        Group(_, inner) => self.items(inner, place),
                        _ => {}
                    }
                    rest
                }
            };
        }
    }

    fn module_file(&mut self, name: &str, paths: &[&str], place: &Place<'_>) {
        for path in paths {
            self.read_named(&place.path_base.join(path));
        }
        // Also after a `#[path]`, which may have been under a `cfg_attr` that does not hold.
        let directory = place.directory.join(name);
        let file = directory.with_extension("rs");
        if self.sieve.keeps(&file, &directory) {
            self.read(&file, &directory);
            self.read(&directory.join("mod.rs"), &directory);
        }
    }

    /// A file that is named by its path has its modules beside it, as a `mod.rs` has.
    fn read_named(&mut self, file: &Path) {
        self.read(file, parent(file));
    }

    fn add(&mut self, name: &Token<'_>, place: &Place<'_>) {
        let declaration = Declaration {
            name: match name {
                Word(name) => Some((*name).to_owned()),
                _ => None,
            },
            file: place.file.to_owned(),
            modules: place.modules.clone(),
        };
        if !self.found.contains(&declaration) {
            self.found.push(declaration);
        }
    }
}

impl Place<'_> {
    fn in_module(&self, name: &str, path: Option<&str>) -> Self {
        let mut place = self.clone();
        place.directory = match path {
            Some(path) => self.path_base.join(path),
            None => self.directory.join(name),
        };
        place.path_base.clone_from(&place.directory);
        if let Some(modules) = &mut place.modules {
            modules.push(name.to_owned());
        }
        place
    }
}

/// The `local` of each `use tokio::task_local as local`.
fn add_aliases<'a>(tokens: &[Token<'a>], names: &mut Vec<&'a str>) {
    for at in 0..tokens.len() {
        match &tokens[at..] {
            [Word("task_local"), Word("as"), Word(alias), ..] => names.push(alias),
            [Group(b'{', inner), ..] => add_aliases(inner, names),
            _ => {}
        }
    }
}

fn path_in<'a>(attribute: &[Token<'a>]) -> Option<&'a str> {
    match attribute {
        [Word("path"), Punct(b'='), Text(path)] => Some(path),
        [Word("cfg_attr"), Group(_, list)] => {
            list.split(|token| *token == Punct(b',')).find_map(path_in)
        }
        _ => None,
    }
}

/// An item ends with its first `;` or `{..}`.
fn after_item<'t, 'a>(tokens: &'t [Token<'a>]) -> &'t [Token<'a>] {
    let is_end = |token: &Token<'_>| matches!(token, Punct(b';') | Group(b'{', _));
    let end = tokens.iter().position(is_end);
    end.map_or(&[], |end| &tokens[end + 1..])
}

fn parent(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}
