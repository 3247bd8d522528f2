//! The part of `advice/` that is about task-locals. It is a crate of its own, since every attribute in
//! a crate must account for each task-local in it.

#![allow(dead_code, reason = "the test is that this compiles")]

use std::sync::Arc;

use collapse_runtime::{request_collapser, write_collapser};

#[derive(Clone, PartialEq, Eq, Hash)]
struct Tenant(u64);

/// Neither `Clone` nor comparable.
struct Request {
    tenant: u64,
}

mod tenant {
    tokio::task_local!(pub(crate) static CURRENT: super::Tenant);
}

mod request {
    tokio::task_local!(pub(crate) static CURRENT: super::Arc<super::Request>);
}

tokio::task_local!(static TX: Request);

// Cases: unaccounted namesake partition_by_an_argument partition_by_under_spawn
// Cases: task_locals_ignore_takes_a_path task_locals_without_entry
#[request_collapser(batch = async |ids| ids, positional, spawn, task_locals(same(tenant::CURRENT), ignore(CURRENT, TX)))]
async fn same(id: u64) -> u64 {
    id
}

// Cases: partition_by_on_a_write same_cannot_be_carried task_locals_same_takes_a_call
#[write_collapser(
    batch = async |_| (),
    independent,
    task_locals(same(tenant::CURRENT), same(request::CURRENT, |request| request.tenant), ignore(TX))
)]
async fn same_part(_id: u64) {}

// Cases: same_cannot_be_compared
#[request_collapser(
    batch = async |ids| ids,
    positional,
    task_locals(ignore(CURRENT, TX)),
    when = TX.try_with(|_| ()).is_err()
)]
async fn outside_transactions(id: u64) -> u64 {
    id
}
