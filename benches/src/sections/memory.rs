//! Hands over to the `memory` binary.

use anyhow::Result;
use clap::ValueEnum;
use collapse_benches::options::Options;

use crate::cargo;

pub fn run(options: &Options) -> Result<()> {
    let mut command = cargo::command("run", &cargo::benches_dir().join("Cargo.toml"));
    command.args(["--release", "--bin=memory", "--"]);
    command.arg(format!("--repetitions={}", options.repetitions));
    for name in options.only.iter().filter_map(ValueEnum::to_possible_value) {
        command.args(["--only", name.get_name()]);
    }
    cargo::finish(&mut command)
}
