//! The attribute beside other crates' macros, and with sea-orm. Those of `async-trait` and `tracing`, which are quick
//! to build, are tested with the other shapes.

#[cfg(test)]
mod async_recursion;
#[cfg(test)]
mod bon;
#[cfg(test)]
mod cached;
#[cfg(test)]
#[path = "../../databases/tests/cluster/mod.rs"]
mod cluster;
#[cfg(test)]
mod graphql;
#[cfg(test)]
mod mockall;
#[cfg(test)]
mod sea_orm;
#[cfg(test)]
mod support;

/// This order would never cache, so it is refused. The other order works.
///
/// ```compile_fail
/// #[cached::macros::concurrent_cached]
/// #[collapse_runtime::request_collapser(batch = async |ids| ids, positional)]
/// async fn one(id: u64) -> u64 { id }
/// ```
///
/// ```
/// #[collapse_runtime::request_collapser(batch = async |ids| ids, positional)]
/// #[cached::macros::concurrent_cached]
/// async fn one(id: u64) -> u64 { id }
/// ```
#[cfg(doctest)]
struct ConcurrentCachedAbove;
