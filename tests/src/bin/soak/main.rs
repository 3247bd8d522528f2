//! The checks that are too long for `cargo test`. Exits non-zero if one fails.
//!
//! ```text
//! cargo run --release -p collapse-tests --bin soak
//! ```

mod churn;
mod clients;
mod outages;
mod scaling;
mod writes;

use std::alloc::System;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{env, process, thread};

use anyhow::{Result, bail};
use cap::Cap;

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        [] => churn::check()
            .and_then(|()| outages::check())
            .and_then(|()| scaling::check())
            .and_then(|()| writes::check()),
        ["churn"] => churn::check(),
        ["outages"] => outages::check(),
        ["scaling"] => scaling::check(),
        ["writes"] => writes::check(),
        ["measure", crowd, callers] => scaling::measure(crowd, callers.parse()?),
        _ => bail!("usage: soak [churn | outages | scaling | writes]"),
    }
}

/// Ends the process unless the guard is dropped in time. A thread, as the runtime may be what hangs.
fn time_limit(limit: Duration) -> Sender<()> {
    let (guard, dropped) = mpsc::channel();
    thread::spawn(move || {
        if dropped.recv_timeout(limit) == Err(RecvTimeoutError::Timeout) {
            eprintln!("Error: not finished after {limit:?}");
            process::exit(1);
        }
    });
    guard
}
