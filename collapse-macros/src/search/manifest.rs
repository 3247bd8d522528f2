//! A `Cargo.toml`, as a flat list of its values.

use std::fs;
use std::path::{Path, PathBuf};

use super::toml::{self, Entries};

pub(super) struct Manifest {
    pub(super) directory: PathBuf,
    entries: Entries,
}

impl Manifest {
    pub(super) fn read(directory: &Path) -> Option<Self> {
        let text = fs::read_to_string(directory.join("Cargo.toml")).ok()?;
        Some(Self {
            directory: directory.to_owned(),
            entries: toml::entries(&text),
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
