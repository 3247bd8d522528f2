//! `#[write_collapser]` beside a hand-written group-commit worker and batch-aint-one.

mod contenders;
mod cpu;
mod postgres;
mod upserts;

use anyhow::Result;
use collapse_benches::options::Options;
use collapse_examples::database::POOL_SIZE;

use self::contenders::Way;
use crate::sections::faults::Server;

pub fn run(options: &Options) -> Result<()> {
    let batches_at_once = POOL_SIZE as usize;
    let mut ways = vec![
        Way::Direct,
        Way::Attribute,
        Way::AttributeIndependent,
        Way::Worker { yields: false },
        Way::Worker { yields: true },
        Way::Immediate { batches_at_once: 1 },
        Way::Immediate { batches_at_once },
        Way::Balanced { batches_at_once },
    ];
    ways.retain(|way| options.includes(way.contender()));
    cpu::run(&ways, options)?;

    let server = Server::start(&["fsync=on"])?;
    postgres::run(&server, &ways, options)?;
    upserts::run(&server, &ways, options)
}
