//! The compiler follows a future's type through every layer that it calls, up to its recursion
//! limit, so each layer must add little depth.

use collapse_runtime::request_collapser;
use futures::future::join_all;

/// Each function's body calls the next, and its batch function joins calls of the next.
macro_rules! layers {
    ($last:ident) => {
        async fn $last(id: u64) -> u64 {
            tokio::task::yield_now().await;
            id
        }
    };
    ($name:ident $next:ident $($rest:ident)*) => {
        use self::$name::one as $name;

        mod $name {
            use super::*;

            #[request_collapser(batch = "many", positional)]
            pub(super) async fn one(id: u64) -> u64 {
                $next(id).await
            }

            async fn many(ids: &[u64]) -> Vec<u64> {
                let size = ids.len() as u64;
                join_all(ids.iter().map(|id| $next(id + size))).await
            }
        }

        layers!($next $($rest)*);
    };
}

layers!(f1 f2 f3 f4 f5 f6 f7 f8 f9 f10 backend);

#[tokio::test(start_paused = true)]
async fn ten_layers_can_be_spawned() {
    assert_eq!(tokio::spawn(f1(0)).await.unwrap(), 10);
}
