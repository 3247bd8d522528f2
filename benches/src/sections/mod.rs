//! One module for each subcommand.

pub mod compile;
pub mod cpu;
pub mod faults;
pub mod flusher;
pub mod lone;
pub mod memory;
pub mod open_loop;
pub mod postgres;
pub mod single_flight;
pub mod writes;
