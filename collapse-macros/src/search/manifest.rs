//! A `Cargo.toml`, as a flat list of its values.
//!
//! This uses the parser that cargo does, but not the `toml` crate above it, which would add three
//! crates to every user's build.

use std::fs;
use std::path::{Path, PathBuf};

use toml_parser::Source;
use toml_parser::parser::{Event, EventKind, parse_document};

pub(super) struct Manifest {
    pub(super) directory: PathBuf,
    /// Each value under its whole key. The elements of an array share theirs, and the header of a
    /// table has an empty value.
    entries: Vec<(Vec<String>, String)>,
}

impl Manifest {
    pub(super) fn read(directory: &Path) -> Option<Self> {
        let text = fs::read_to_string(directory.join("Cargo.toml")).ok()?;
        Some(Self {
            directory: directory.to_owned(),
            entries: entries(&text),
        })
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (Vec<&str>, &str)> {
        let entries = self.entries.iter();
        entries.map(|(key, value)| (key.iter().map(String::as_str).collect(), value.as_str()))
    }

    pub(super) fn values<'a>(&'a self, key: &'a [&str]) -> impl Iterator<Item = &'a str> {
        let entries = self.entries.iter().filter(move |(other, _)| other == key);
        entries.map(|(_, value)| value.as_str())
    }

    /// The values, as the real paths of those that exist.
    pub(super) fn paths<'a>(&'a self, key: &'a [&str]) -> impl Iterator<Item = PathBuf> {
        self.values(key).filter_map(|path| self.resolve(path))
    }

    pub(super) fn resolve(&self, path: &str) -> Option<PathBuf> {
        self.directory.join(path).canonicalize().ok()
    }

    /// The real paths that match a glob.
    pub(super) fn matching(&self, pattern: &str) -> Vec<PathBuf> {
        let directory = glob::Pattern::escape(&self.directory.to_string_lossy());
        let pattern = Path::new(&directory).join(pattern);
        let paths = glob::glob(&pattern.to_string_lossy()).into_iter().flatten();
        paths
            .filter_map(|path| path.ok()?.canonicalize().ok())
            .collect()
    }

    pub(super) fn is_workspace(&self) -> bool {
        let mut tables = self.entries.iter().filter_map(|(key, _)| key.first());
        tables.any(|table| table == "workspace")
    }
}

fn entries(text: &str) -> Vec<(Vec<String>, String)> {
    let source = Source::new(text);
    let mut events: Vec<Event> = Vec::new();
    parse_document(&source.lex().into_vec(), &mut events, &mut ());

    let (mut entries, mut key) = (Vec::new(), Vec::new());
    // For the table, and each inline table or array that is open: how much of `key` leads to it.
    let mut open = vec![0];
    for event in events {
        let (Some(raw), mut decoded) = (source.get(event), String::new()) else {
            continue;
        };
        match event.kind() {
            EventKind::StdTableOpen | EventKind::ArrayTableOpen => key.clear(),
            EventKind::StdTableClose | EventKind::ArrayTableClose => {
                entries.push((key.clone(), decoded));
                open = vec![key.len()];
            }
            EventKind::SimpleKey => {
                raw.decode_key(&mut decoded, &mut ());
                key.push(decoded);
            }
            EventKind::InlineTableOpen | EventKind::ArrayOpen => open.push(key.len()),
            EventKind::InlineTableClose | EventKind::ArrayClose => {
                open.pop();
                key.truncate(open.last().copied().unwrap_or(0));
            }
            EventKind::Scalar => {
                let _kind = raw.decode_scalar(&mut decoded, &mut ());
                entries.push((key.clone(), decoded));
                key.truncate(open.last().copied().unwrap_or(0));
            }
            _ => {}
        }
    }
    entries
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_write_a_key_gives_the_whole_key() {
        let text = "\u{feff}top = 1\r\n[a.'b c']\nd.e = \"x\" # f = 2\n\
            g = { h = ['y', 'z'], i = true,\n}\n[[j]]\nk = [{ l = 3 }, { l = 4 }]";
        let flat = |(key, value): (Vec<String>, _)| format!("{}={value}", key.join("/"));
        let entries: Vec<_> = entries(text).into_iter().map(flat).collect();
        assert_eq!(
            entries.join(";"),
            "top=1;a/b c=;a/b c/d/e=x;a/b c/g/h=y;a/b c/g/h=z;a/b c/g/i=true;j=;j/k/l=3;j/k/l=4"
        );
    }
}
