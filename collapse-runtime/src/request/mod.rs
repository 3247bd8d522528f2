//! Request scopes: a cache, and an identity, that last for one request.
//!
//! Inside [`request_scope`], a function with the `request_cache` option remembers its answers.
//!
//! ```
//! use collapse_runtime::{request, request_collapser, request_scope};
//! use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
//!
//! static STOCK: AtomicU32 = AtomicU32::new(5);
//!
//! #[request_collapser(batch = "stock_of_many", request_cache)]
//! async fn stock_of(product: u64) -> u32 {
//!     STOCK.load(Relaxed)
//! }
//!
//! async fn stock_of_many(products: &[u64]) -> Vec<(u64, u32)> {
//!     products.iter().map(|id| (*id, STOCK.load(Relaxed))).collect()
//! }
//!
//! # #[tokio::main] async fn main() {
//! request_scope(async {
//!     assert_eq!(stock_of(1).await, 5);
//!     STOCK.store(4, Relaxed);
//!     let in_another_task = tokio::spawn(request::carry(stock_of(1)));
//!     assert_eq!(in_another_task.await.unwrap(), 5);
//!
//!     request::clear_cache();
//!     assert_eq!(stock_of(1).await, 4);
//! })
//! .await;
//! # }
//! ```

mod cache;
mod current;
#[cfg(feature = "tower")]
mod layer;
mod lookup;

use std::sync::Weak;

pub use self::current::InRequest;
use self::current::Request;
#[cfg(feature = "tower")]
pub use self::layer::{RequestScopeLayer, RequestScopeService};
pub(crate) use self::lookup::{CacheMiss, CacheReads, Lookup, look_up};
use crate::rt::reentry::is_inside_a_batch;
use crate::scope::Scope;

/// Runs `future` as one request, with an empty cache.
///
/// The cache holds at most 10,000 answers; once it is full, further answers are not remembered.
/// It is freed when `future` and all futures given to [`carry`] have been dropped.
///
/// Called inside another scope, it still starts empty and has an [`id`] of its own.
pub fn request_scope<F: IntoFuture>(future: F) -> InRequest<F::IntoFuture> {
    InRequest::new(Some(Request::new()), future.into_future())
}

/// Takes the current request, if there is one, into a future that will be spawned.
///
/// In a batch function it takes none, because a batch serves many requests.
pub fn carry<F: IntoFuture>(future: F) -> InRequest<F::IntoFuture> {
    let request = Request::current().filter(|_| !is_inside_a_batch());
    InRequest::new(request, future.into_future())
}

/// Forgets the current request's answers, and those still on their way. Call it after a write.
///
/// It also clears the scopes that the current one was opened in. Outside a scope it does nothing.
pub fn clear_cache() {
    if let Some(request) = Request::current() {
        request.clear_cache();
        let outer = request.outer.iter().filter_map(Weak::upgrade);
        outer.for_each(|outer| outer.clear_cache());
    }
}

/// The current request's identity, or `None` outside a request scope.
///
/// `partition_by = collapse_runtime::request::id()` keeps each batch within one request.
#[must_use]
pub fn id() -> Option<Scope> {
    Request::current().map(|request| request.id.clone())
}
