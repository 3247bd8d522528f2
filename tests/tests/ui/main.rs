//! One case for each mistake. `TRYBUILD=overwrite` rewrites the snapshots.

use std::fs;
use std::path::PathBuf;

fn cases_in(directory: &str) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(directory).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|kind| kind == "rs"))
}

#[test]
fn each_mistake_gives_the_error_in_its_snapshot() {
    trybuild::TestCases::new().compile_fail("tests/ui/cases/*.rs");
    // One at a time: the cases of a run are binaries of one package, so each would have to account
    // for the task-locals of the others.
    for case in cases_in("tests/ui/task_locals") {
        trybuild::TestCases::new().compile_fail(case);
    }
}

/// Keeps a careless `overwrite` from accepting a cascade, or a quotation of library source.
#[test]
fn each_snapshot_is_one_error_in_the_users_file() {
    for case in cases_in("tests/ui/cases").chain(cases_in("tests/ui/task_locals")) {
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
