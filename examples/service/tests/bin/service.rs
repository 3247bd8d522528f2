//! The `service` example as a binary: Cargo builds binaries for a test, but not examples.

#[path = "../../main.rs"]
mod service;

fn main() -> anyhow::Result<()> {
    service::main()
}
