//! One case for each mistake. `TRYBUILD=overwrite` rewrites the snapshots.

#[test]
fn each_mistake_gives_the_error_in_its_snapshot() {
    trybuild::TestCases::new().compile_fail("tests/mistakes/cases/*.rs");
}
