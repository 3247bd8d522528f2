//! Running cargo from within the benchmark.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub fn benches_dir() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub fn command(subcommand: &str, manifest: &Path) -> Command {
    // From the PATH: only rustup's proxy holds every dependency to one toolchain.
    let mut command = Command::new("cargo");
    command
        .args([subcommand, "--quiet", "--manifest-path"])
        .arg(manifest);
    command
}

pub fn finish(command: &mut Command) -> Result<()> {
    let status = command.status().context("cannot run cargo")?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}
