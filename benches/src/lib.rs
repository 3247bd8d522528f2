//! Measures the attribute beside its peers. `docs/performance.md` gives the method.

pub mod backend;
pub mod closed_loop;
pub mod contenders;
pub mod options;
pub mod report;
pub mod sampling;
pub mod threads;
