//! Keeps the fixes in step with the mistakes.

use std::collections::BTreeSet;
use std::fs;

/// The `// Cases:` comments in `sources` must name the cases in `folders`, and no others.
pub fn assert_all_named(folders: &[&str], sources: &[&str]) {
    let files = folders.iter().flat_map(|it| fs::read_dir(it).unwrap());
    let files = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    let cases =
        BTreeSet::from_iter(files.filter_map(|it| Some(it.strip_suffix(".rs")?.to_owned())));

    let lines = sources.iter().flat_map(|source| source.lines());
    let lists = lines.filter_map(|line| line.trim().strip_prefix("// Cases:"));
    let named = BTreeSet::from_iter(lists.flat_map(str::split_whitespace).map(str::to_owned));

    let unfixed = Vec::from_iter(cases.difference(&named));
    assert!(
        unfixed.is_empty(),
        "apply the advice of {unfixed:?}, under a `// Cases:` comment"
    );
    let unknown = Vec::from_iter(named.difference(&cases));
    assert!(unknown.is_empty(), "there are no such cases as {unknown:?}");
}
