//! The crate that is being compiled, as the compiler's own arguments give it.

use std::path::{Path, PathBuf};
use std::{env, fs};

use super::conditions::Conditions;

pub(super) struct Compilation {
    /// Its `lib.rs`, `main.rs` or the like.
    pub(super) root: PathBuf,
    /// The directory of its `Cargo.toml`, unless cargo is not in use.
    pub(super) package: Option<PathBuf>,
    pub(super) conditions: Conditions,
}

impl Compilation {
    /// `None` for a doc test and under rust-analyzer, which name no source file of the package.
    pub(super) fn current() -> Option<Self> {
        let arguments = arguments();
        let root = arguments.iter().map(Path::new).find(|it| is_root(it))?;
        let cfgs = || {
            let pairs = arguments.windows(2).filter(|pair| pair[0] == "--cfg");
            let joined = arguments.iter().filter_map(|it| it.strip_prefix("--cfg="));
            pairs.map(|pair| pair[1].as_str()).chain(joined)
        };
        let features = cfgs().filter_map(|cfg| cfg.strip_prefix("feature="));
        // To rustdoc, `--test` means "collect the doc tests", and sets no `cfg`.
        let is_rustdoc = Path::new(&arguments[0]).file_stem() == Some("rustdoc".as_ref());
        let has_harness = !is_rustdoc && arguments.iter().any(|it| it == "--test");
        Some(Self {
            root: root.canonicalize().ok()?,
            package: env::var_os("CARGO_MANIFEST_DIR").and_then(|it| fs::canonicalize(it).ok()),
            conditions: Conditions {
                is_test: has_harness || cfgs().any(|cfg| cfg == "test"),
                features: Some(features.map(|it| it.replace('"', "")).collect()),
            },
        })
    }
}

/// Cargo moves a long command line into a file, with an argument on each line, and passes `@file`.
fn arguments() -> Vec<String> {
    let mut arguments = Vec::new();
    for argument in env::args_os() {
        let argument = argument.to_string_lossy();
        match argument.strip_prefix('@').map(fs::read_to_string) {
            Some(Ok(lines)) => arguments.extend(lines.lines().map(str::to_owned)),
            _ => arguments.push(argument.into_owned()),
        }
    }
    arguments
}

/// From edition 2024 on, rustdoc joins a library's doc tests in one temporary file.
fn is_root(argument: &Path) -> bool {
    let directory = argument.parent().and_then(Path::file_name);
    let is_doc_test = directory.is_some_and(|it| it.to_string_lossy().starts_with("rustdoctest"));
    argument.extension() == Some("rs".as_ref()) && argument.is_file() && !is_doc_test
}
