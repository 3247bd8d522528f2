//! A token that stands for a service and all its clones.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Lets the clones of one service share batches, and keeps other services apart.
///
/// [`Scope::new`] makes a token equal to no other, and `clone` keeps it.
///
/// ```
/// use collapse_runtime::{Scope, request_collapser};
/// use std::collections::HashMap;
///
/// #[derive(Clone)]
/// struct Prices {
///     scope: Scope,
/// }
///
/// impl Prices {
///     #[request_collapser(batch = "get_many", scope = self.scope)]
///     async fn get(&self, id: u64) -> u64 {
///         id * 100
///     }
///
///     async fn get_many(&self, ids: &[u64]) -> HashMap<u64, u64> {
///         assert_eq!(ids, [1, 2]);
///         ids.iter().map(|id| (*id, id * 100)).collect()
///     }
/// }
///
/// # #[tokio::main] async fn main() {
/// let prices = Prices { scope: Scope::new() };
/// let clone = prices.clone();
/// assert_eq!(tokio::join!(prices.get(1), clone.get(2)), (100, 200));
/// # }
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scope(u64);

impl Scope {
    /// A token equal only to its own clones.
    #[must_use]
    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

/// A new, unique token, as [`Scope::new`] gives.
impl Default for Scope {
    fn default() -> Self {
        Self::new()
    }
}
