//! One case for each mistake. `TRYBUILD=overwrite` rewrites the snapshots.

#[path = "../../../tests/tests/advice/cases.rs"]
mod cases;
mod fixes;

use std::fs;

#[test]
fn each_mistake_gives_the_error_in_its_snapshot() {
    trybuild::TestCases::new().compile_fail("tests/mistakes/cases/*.rs");
}

#[test]
fn each_mistake_has_its_fixes_here() {
    cases::assert_all_named(&["tests/mistakes/cases"], &[include_str!("fixes.rs")]);
}

#[test]
fn no_snapshot_names_a_hidden_module() {
    for file in fs::read_dir("tests/mistakes/cases").unwrap() {
        let path = file.unwrap().path();
        let text = fs::read_to_string(&path).unwrap();
        for internal in ["__private", "hidden::", "codegen"] {
            assert!(!text.contains(internal), "{path:?} shows {internal}");
        }
    }
}
