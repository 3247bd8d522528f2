//! The attribute never leaves a service worse off, and always recovers. To see a case's figures:
//! `cargo run -p collapse-tests --bin arena -- --trace NAME`.

mod cases;
mod harness;
mod nesting;
mod queues;
mod quota;
mod runners;
