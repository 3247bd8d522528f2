//! Runs the benchmark, and prints Markdown. `docs/performance.md` gives the method.

mod sections;

use anyhow::Result;
use clap::{Parser, Subcommand};
use collapse_benches::options::Options;

use crate::sections::cpu;

/// Measures the attribute beside its peers. With no section named, runs them all.
#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    section: Option<Section>,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Section {
    /// CPU time per call.
    Cpu(cpu::Args),
}

fn main() -> Result<()> {
    let cli = Cli::parse();
    let Section::Cpu(args) = cli
        .section
        .unwrap_or_else(|| Section::Cpu(cpu::Args::parse_from([""])));
    cpu::run(&args, &cli.options)?;
    Ok(())
}
