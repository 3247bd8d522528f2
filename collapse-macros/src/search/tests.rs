//! Searches of small workspaces on disk. Names that must not be found start with `NOT`.

use std::fs;

use tempfile::TempDir;

use super::conditions::Conditions;
use super::*;

/// Each file starts with a line `== path`. `@NAME` stands for a declaration.
fn tree(files: &str) -> TempDir {
    let tree = TempDir::new().unwrap();
    for file in files.split("== ").skip(1) {
        let (path, text) = file.split_once('\n').unwrap();
        let declare = |word: &str| match word.strip_prefix('@') {
            Some(rest) => {
                let (name, space) = rest.split_at(rest.trim_end().len());
                format!("tokio::task_local!(pub static {name}: &'static str);{space}")
            }
            None => word.to_owned(),
        };
        let text: String = text.split_inclusive([' ', '\n']).map(declare).collect();
        let path = tree.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    tree
}

/// The sorted names that are found while `root` of `package` is compiled.
fn found(tree: &TempDir, package: &str, root: &str, is_test: bool) -> String {
    let package = tree.path().join(package).canonicalize().unwrap();
    let compilation = Compilation {
        root: package.join(root),
        package: Some(package),
        conditions: Conditions {
            is_test,
            features: Some(Vec::new()),
        },
    };
    let names = search(&compilation).into_iter().map(|found| found.name);
    let mut names = Vec::from_iter(names.map(|name| name.unwrap_or("$".to_owned())));
    names.sort();
    names.join(" ")
}

#[test]
fn each_way_to_declare_is_found_and_no_mention() {
    let tree = tree(
        r##"
        == src/lib.rs
        use tokio::{task_local as local};
        task_local! { /** Docs. */ pub(crate) static A: u8; #[cfg(test)] static NOT_A: u8; static r#B: u8 }
        local![static C: u8];
        fn f<T, U>() { @D }
        macro_rules! context { ($name:ident) => { ::tokio::task_local! { static $name: u8; } } }
        thread_local!(static NOT_B: u8 = 0);
        // @NOT_C
        /* /* */ @NOT_D */
        const TEXT: (char, &str, &str) = ('"', " @NOT_E ", r#" " @NOT_F "#);
        "##,
    );
    assert_eq!(found(&tree, "", "src/lib.rs", false), "$ A B C D");
}

#[test]
fn modules_are_followed_as_the_compiler_does() {
    let tree = tree(
        r#"
        == src/lib.rs
        mod a; pub mod r#type; mod inline { mod c; } mod d; mod e; mod absent;
        cfg_if! { if #[cfg(unix)] { mod f; } }
        == src/a.rs
        mod deep;
        == src/a/deep/mod.rs
        mod deeper;
        == src/a/deep/deeper.rs
        @A
        == src/type/mod.rs
        @B
        == src/inline/c.rs
        @C
        == src/d.rs
        #[cfg_attr(unix, path = "../common/d.rs")] mod renamed;
        == common/d.rs
        mod beside; #[path = "d.rs"] mod cycle;
        == common/beside.rs
        @D
        == src/e.rs
        include!("../common/e.in");
        == common/e.in
        @E
        == src/f.rs
        @F
        == src/orphan.rs
        @NOT_A
        "#,
    );
    assert_eq!(found(&tree, "", "src/lib.rs", false), "A B C D E F");
}

#[test]
fn test_code_counts_only_in_its_own_build() {
    let tree = tree(
        r#"
        == app/Cargo.toml
        package.name = "app"
        dev-dependencies.fixtures.path = "../fixtures"
        == app/src/lib.rs
        #[cfg(test)] mod tests; mod more; #[cfg(test)] mod inline { @B } @A
        #[tokio::test] async fn t() { @C }
        #[cfg(feature = "off")] @FEATURE
        == app/src/tests.rs
        @D
        == app/src/more.rs
        #![cfg(test)] @E
        == app/tests/one.rs
        mod common;
        == app/tests/common/mod.rs
        @F
        == app/tests/other.rs
        @NOT_A
        == app/examples/example.rs
        @NOT_B
        == app/build.rs
        @NOT_C
        == fixtures/Cargo.toml
        package.name = "fixtures"
        == fixtures/src/lib.rs
        @G
        "#,
    );
    assert_eq!(found(&tree, "app", "src/lib.rs", false), "A");
    assert_eq!(found(&tree, "app", "src/lib.rs", true), "A B C D E G");
    assert_eq!(found(&tree, "app", "tests/one.rs", true), "A F FEATURE G");
}

const WORKSPACE: &str = r#"
    == w[1]/Cargo.toml
    [workspace]
    members = ["crates/*"]
    exclude = ["crates/excluded"]
    [workspace.dependencies]
    renamed = { package = "middle", path = "../middle" }
    unused.path = "../unused"
    [patch.crates-io]
    patched = { path = "../patched" }
    == w[1]/crates/store/Cargo.toml
    [dependencies]
    renamed.workspace = true
    collapse-runtime.path = "../../../ours"
    [build-dependencies]
    unused.workspace = true
    == w[1]/crates/store/src/lib.rs
    == w[1]/crates/app/Cargo.toml
    lib.path = "library.rs"
    bin = [{ name = "tool", path = "tool.rs" }]
    dev-dependencies.implied.path = "../../implied"
    == w[1]/crates/app/library.rs
    @LIBRARY
    == w[1]/crates/app/tool.rs
    @TOOL
    == w[1]/crates/app/src/main.rs
    @MAIN
    == w[1]/crates/app/src/bin/job/main.rs
    @JOB
    == w[1]/implied/Cargo.toml
    == w[1]/implied/src/bin/implied.rs
    @IMPLIED
    == w[1]/crates/excluded/Cargo.toml
    == w[1]/crates/excluded/src/lib.rs
    @EXCLUDED
    == w[1]/vendor/vendored/Cargo.toml
    == w[1]/vendor/vendored/src/lib.rs
    @VENDORED
    == middle/Cargo.toml
    [target.'cfg(unix)'.dependencies.bottom]
    path = "../bottom"
    == middle/src/main.rs
    @NOT_A
    == bottom/Cargo.toml
    == bottom/src/lib.rs
    @BOTTOM
    == patched/Cargo.toml
    == patched/src/lib.rs
    @PATCHED
    == unused/Cargo.toml
    == unused/src/lib.rs
    @NOT_B
    == ours/Cargo.toml
    package.name = "collapse-runtime"
    == ours/src/lib.rs
    @NOT_C
"#;

#[test]
fn members_and_path_dependencies_count() {
    assert_eq!(
        found(&tree(WORKSPACE), "w[1]/crates/store", "src/lib.rs", false),
        "BOTTOM IMPLIED JOB LIBRARY MAIN PATCHED TOOL"
    );
}

#[test]
fn a_package_that_only_lies_in_a_workspaces_directory_is_alone() {
    let tree = tree(WORKSPACE);
    let found = |package| found(&tree, package, "src/lib.rs", false);
    assert_eq!(found("w[1]/crates/excluded"), "EXCLUDED");
    assert_eq!(found("w[1]/vendor/vendored"), "VENDORED");
    assert_eq!(found("ours"), "");
}

#[test]
fn what_cannot_be_read_hides_nothing_else() {
    let tree = tree(
        r#"
        == Cargo.toml
        [dependencies]
        gone.path = "gone"
        = [ {
        == src/lib.rs
        mod binary; mod unfinished;
        == src/unfinished.rs
        @A fn f( { "
        "#,
    );
    fs::write(tree.path().join("src/binary.rs"), [0xff, 0xfe]).unwrap();
    assert_eq!(found(&tree, "", "src/lib.rs", false), "A");
}
