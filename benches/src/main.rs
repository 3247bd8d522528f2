//! Runs the benchmark, and prints Markdown. `docs/performance.md` gives the method.

mod cargo;
mod charts;
mod sections;

use anyhow::Result;
use clap::{Parser, Subcommand};
use collapse_benches::options::Options;

use crate::sections::{
    compile, cpu, faults, flusher, lone, memory, open_loop, postgres, single_flight, writes,
};

/// Measures the attribute beside its peers. With no section named, runs all but `faults` and
/// `writes`.
#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    section: Option<Section>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    postgres: postgres::Args,
    /// Draw the charts of the CPU, open-loop and faults sections into docs/.
    #[arg(long, global = true)]
    charts: bool,
}

#[derive(Subcommand)]
enum Section {
    /// CPU time per call.
    Cpu(cpu::Args),
    /// Allocations, heap per waiting caller and the size of the future.
    Memory,
    /// The latency of a lone call.
    Lone,
    /// Latency and backend load under Poisson arrivals.
    OpenLoop(open_loop::Args),
    /// Throughput on PostgreSQL.
    Postgres,
    /// Latency and throughput through faults, on a PostgreSQL cluster that it starts itself.
    Faults(faults::Args),
    /// Debug compile time.
    Compile,
    /// CPU time per item of the Flusher.
    Flusher(flusher::Load),
    /// CPU time per call under `single_flight`.
    SingleFlight,
    /// The write attribute: CPU time, and throughput on a PostgreSQL cluster that it starts itself.
    Writes,
}

fn main() -> Result<()> {
    let cli = Cli::parse();
    if let Some(section) = &cli.section {
        return cli.run(section);
    }
    // First, so that a bad URL or trace is reported at once.
    match cli.postgres.database_url {
        Some(_) => cli.run(&Section::Postgres)?,
        None => eprintln!("Skipping PostgreSQL, which needs --database-url."),
    }
    let sections = [
        Section::Cpu(defaults()),
        Section::Memory,
        Section::Lone,
        Section::OpenLoop(defaults()),
        Section::Compile,
        Section::Flusher(defaults()),
        Section::SingleFlight,
    ];
    sections.iter().try_for_each(|section| cli.run(section))
}

fn defaults<Args: Parser>() -> Args {
    Args::parse_from([""])
}

impl Cli {
    fn run(&self, section: &Section) -> Result<()> {
        let docs = cargo::benches_dir().join("../docs");
        match section {
            Section::Cpu(args) => {
                let results = cpu::run(args, &self.options)?;
                if self.charts {
                    charts::cpu(&docs.join("cpu-per-call.svg"), &results)?;
                }
            }
            Section::OpenLoop(args) => {
                let results = open_loop::run(args, &self.options)?;
                if self.charts {
                    charts::open_loop(&docs.join("open-loop.svg"), &results)?;
                }
            }
            Section::Faults(args) => {
                let trials = faults::run(args)?;
                if self.charts {
                    charts::faults(&docs.join("faults.svg"), &trials)?;
                }
            }
            Section::Memory => memory::run(&self.options)?,
            Section::Lone => lone::run(&self.options)?,
            Section::Postgres => postgres::run(&self.postgres, &self.options)?,
            Section::Compile => compile::run(&self.options)?,
            Section::Flusher(load) => flusher::run(*load, &self.options)?,
            Section::SingleFlight => single_flight::run(&self.options)?,
            Section::Writes => writes::run(&self.options)?,
        }
        Ok(())
    }
}
