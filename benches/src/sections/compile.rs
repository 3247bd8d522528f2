//! What the attribute adds to a debug build.

use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use collapse_benches::options::Options;
use collapse_benches::report::{self, Targets};
use collapse_benches::sampling::interleave;

use crate::cargo;

const FUNCTIONS: usize = 100;

/// Lives in `benches/target/compile-time`, which keeps its dependencies built between runs.
const MANIFEST: &str = r#"
[package]
name = "compile-time"
edition = "2024"

[workspace]

[dependencies]
collapse-runtime = { path = "../../../collapse-runtime" }
tokio = { version = "1", features = ["macros", "rt"] }

[profile.dev]
incremental = false
"#;

#[derive(Clone, Copy)]
enum Values {
    Same,
    Distinct,
}

pub fn run(options: &Options) -> Result<()> {
    report::heading(format_args!("Debug compile time: {FUNCTIONS} functions"));
    let dir = cargo::benches_dir().join("target/compile-time");
    fs::create_dir_all(dir.join("src"))?;
    fs::write(dir.join("Cargo.toml"), MANIFEST)?;
    fs::copy(
        cargo::benches_dir().join("Cargo.lock"),
        dir.join("Cargo.lock"),
    )?;
    build(&dir, "fn main() {}")?;

    let mut rows = Vec::new();
    let mut targets = Targets::default();
    for (values, name) in [
        (Values::Same, "one value type"),
        (Values::Distinct, "a value type each"),
    ] {
        let sources = [false, true].map(|has_attribute| program(values, has_attribute));
        let all = interleave(sources, options.repetitions, |source| build(&dir, source))?;
        let (plain, collapsed) = (&all[0], &all[1]);
        rows.push([
            name.to_owned(),
            plain.of(|s| *s).to_string(),
            collapsed.of(|s| *s).to_string(),
        ]);
        let added_ms = collapsed.minus(plain, |seconds| seconds * 1e3 / FUNCTIONS as f64);
        targets.at_most(
            20.0,
            format_args!("ms added per function, {name}"),
            &added_ms,
        );
    }
    report::table(
        ["", "Seconds without the attribute", "Seconds with it"],
        rows,
    );
    targets.print();
    Ok(())
}

/// Returns the seconds that it took, linking included.
fn build(dir: &Path, source: &str) -> Result<f64> {
    fs::write(dir.join("src/main.rs"), source)?;
    let started = Instant::now();
    cargo::finish(&mut cargo::command("build", &dir.join("Cargo.toml")))?;
    Ok(started.elapsed().as_secs_f64())
}

/// Both programs await every function, batch functions too: an unused one generates no code.
fn program(values: Values, has_attribute: bool) -> String {
    let mut source = String::from("use std::collections::HashMap;\nstruct Service(u64);\n");
    let mut calls = String::new();
    for n in 0..FUNCTIONS {
        let row = match values {
            Values::Same => "Row0".to_owned(),
            Values::Distinct => format!("Row{n}"),
        };
        let attribute = match has_attribute {
            true => format!("#[collapse_runtime::request_collapser(batch = many_{n})]"),
            false => String::new(),
        };
        source += &format!(
            "#[derive(Clone)] pub struct Row{n}(pub String);
            impl Service {{
                {attribute}
                async fn one_{n}(&self, id: u64) -> std::io::Result<Option<{row}>> {{
                    Ok(Some({row}((self.0 + id).to_string())))
                }}
                async fn many_{n}(&self, ids: &[u64]) -> std::io::Result<HashMap<u64, {row}>> {{
                    Ok(ids.iter().map(|id| (*id, {row}((self.0 + id).to_string()))).collect())
                }}
                async fn call_{n}(&self) {{
                    assert!(self.one_{n}(1).await.is_ok() && self.many_{n}(&[1]).await.is_ok());
                }}
            }}\n"
        );
        calls += &format!("Service(0).call_{n}().await;\n");
    }
    source + &format!("#[tokio::main(flavor = \"current_thread\")] async fn main() {{ {calls} }}")
}
