//! One case for each mistake. `TRYBUILD=overwrite` rewrites the snapshots.

use std::fs;

#[test]
fn each_mistake_gives_the_error_in_its_snapshot() {
    trybuild::TestCases::new().compile_fail("tests/ui/cases/*.rs");
}

/// Keeps a careless `overwrite` from accepting a cascade, or a quotation of library source.
#[test]
fn each_snapshot_is_one_error_in_the_users_file() {
    let cases = fs::read_dir("tests/ui/cases").unwrap();
    let paths = cases.map(|entry| entry.unwrap().path());
    for case in paths.filter(|path| path.extension().is_some_and(|kind| kind == "rs")) {
        let snapshot = fs::read_to_string(case.with_extension("stderr")).unwrap();
        let errors = snapshot.lines().filter(|line| line.starts_with("error"));
        assert_eq!(errors.count(), 1, "{case:?}");
        for internal in [
            "$WORKSPACE",
            "$RUST",
            "$CARGO",
            "codegen::",
            "hidden::",
            "__private",
            "__collapse",
        ] {
            assert!(!snapshot.contains(internal), "{case:?} shows {internal}");
        }
    }
}
