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
//!
//!     // A call that is not awaited names one entry.
//!     request::prime(stock_of(2), 9);
//!     assert_eq!(stock_of(2).await, 9);
//!     request::forget(stock_of(2));
//!     assert_eq!(stock_of(2).await, 4);
//! })
//! .await;
//! # }
//! ```

mod cache;
mod current;
#[cfg(feature = "tower")]
mod layer;
mod lookup;
mod naming;

pub use self::current::InRequest;
use self::current::Request;
#[cfg(feature = "tower")]
pub use self::layer::{RequestScopeLayer, RequestScopeService};
pub(crate) use self::lookup::{CacheMiss, CacheReads, Lookup, look_up, renew};
pub(crate) use self::naming::{is_naming, report};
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
        request.and_outer().for_each(|it| it.clear_cache());
    }
}

/// Forgets one call's answer, also if it is still on its way. Otherwise as [`clear_cache`].
///
/// `call` is a call of a function with `request_cache`, not awaited: `forget(users.name(7))`. It
/// only names the entry, and sends nothing. A wrapper that passes the call on works too, such as a
/// method of a `dyn Trait`. Any other future is polled once and dropped.
pub fn forget(call: impl IntoFuture) {
    naming::name(call);
}

/// Makes `value` the answer of `call` in the current request. Otherwise as [`forget`], so it replaces
/// an earlier answer, and one that is on its way.
///
/// `value` is what the function returns, without any `Ok`. In a batch function, which serves many
/// requests, or with a full cache, the old answer is only forgotten.
///
/// # Panics
///
/// If `value` is wrapped in `Ok`, or `call` is a wrapper around a function with another type of value.
#[track_caller]
pub fn prime<Call, Value>(call: Call, value: Value)
where
    Call: IntoFuture<Output: Gives<Value>>,
    Value: Clone + 'static,
{
    let named = naming::name(call).unwrap_or_default();
    if let Some((entry, to_answer)) = named.entry.zip(named.to_answer) {
        let answer = to_answer(&value);
        let answer = answer.expect("`prime` takes the function's own value, without any `Ok`");
        if !is_inside_a_batch() {
            entry.fill(answer);
        }
    }
}

/// The return types of a function that can be [primed](prime) with a `Value`.
#[diagnostic::on_unimplemented(
    message = "a function that returns `{Self}` cannot be primed with a `{Value}`",
    note = "give what the function returns, without any `Ok`"
)]
pub trait Gives<Value> {}

impl<Value> Gives<Value> for Value {}
impl<Value, Error> Gives<Value> for Result<Value, Error> {}

/// The current request's identity, or `None` outside a request scope.
///
/// `partition_by = collapse_runtime::request::id()` keeps each batch within one request.
#[must_use]
pub fn id() -> Option<Scope> {
    Request::current().map(|request| request.id.clone())
}
