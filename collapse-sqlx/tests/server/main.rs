//! Tests on real PostgreSQL. Each starts a cluster of its own: run them with `-- --ignored`.

mod checked;
#[path = "../../../tests/databases/tests/cluster/mod.rs"]
mod cluster;
mod differential;
mod errors;
mod faults;
mod refusals;
mod sharing;
mod support;
