//! The names that functions get when the attribute gives none.

use async_trait::async_trait;
use collapse_runtime::{Settings, request_collapser, stats};

use crate::support::{Answer, Backend, ask, collapsed};

struct Users(Backend);
struct Orders(Backend);
struct Borrowing<'a, T>(&'a Backend, T);

impl Users {
    #[request_collapser(batch = |ids| self.0.many(&ids))]
    async fn get(&self, id: u32) -> Answer {
        self.0.one(id).await
    }

    #[request_collapser(batch = |ids| self.0.many(&ids))]
    #[tracing::instrument(skip_all)]
    async fn traced(&self, id: u32) -> Answer {
        self.0.one(id).await
    }
}

impl Orders {
    #[request_collapser(batch = |ids| self.0.many(&ids))]
    async fn get(&self, id: u32) -> Answer {
        self.0.one(id).await
    }
}

impl<T> Borrowing<'_, T> {
    #[request_collapser(batch = |ids| self.0.many(&ids))]
    async fn get(&self, id: u32) -> Answer {
        self.0.one(id).await
    }
}

#[request_collapser(batch = |ids| backend.many(&ids), context(backend))]
async fn generic<const TABLE: char>(backend: &Backend, id: u32) -> Answer {
    backend.one(id).await
}

trait Native {
    fn backend(&self) -> &Backend;

    #[request_collapser(batch = |ids| self.backend().many(&ids))]
    async fn get(&self, id: u32) -> Answer {
        self.backend().one(id).await
    }
}

impl Native for Users {
    fn backend(&self) -> &Backend {
        &self.0
    }
}

impl Native for Orders {
    fn backend(&self) -> &Backend {
        &self.0
    }
}

#[async_trait]
trait Boxed {
    async fn get(&self, id: u32) -> Answer;
}

#[async_trait]
impl Boxed for Users {
    #[request_collapser(batch = |ids| self.0.many(&ids))]
    async fn get(&self, id: u32) -> Answer {
        self.0.one(id).await
    }
}

#[tokio::test(start_paused = true)]
async fn default_names_are_distinct_paths_that_settings_can_address() {
    let (users, orders) = (Users(Backend::new()), Orders(Backend::new()));
    let backend = Backend::new();
    let (of_u8, of_char) = (Borrowing(&backend, 0u8), Borrowing(&backend, 'a'));
    ask([1], |id| users.get(id)).await;
    ask([1], |id| users.traced(id)).await;
    ask([1], |id| orders.get(id)).await;
    ask([1], |id| Native::get(&users, id)).await;
    ask([1], |id| Native::get(&orders, id)).await;
    ask([1], |id| Boxed::get(&users, id)).await;
    ask([1], |id| of_u8.get(id)).await;
    ask([1], |id| of_char.get(id)).await;
    ask([1], |id| generic::<'a'>(&backend, id)).await;
    ask([1], |id| generic::<'b'>(&backend, id)).await;

    let here = concat!(module_path!(), "::");
    let mut functions = stats::snapshot().functions;
    functions.retain(|stats| stats.name.contains(here));
    let names: Vec<_> = functions
        .iter()
        .map(|stats| stats.name.replace(here, ""))
        .collect();
    assert_eq!(
        names,
        [
            "<Orders as Native>::get",
            "<Users as Boxed>::get",
            "<Users as Native>::get",
            "Borrowing<char>::get",
            "Borrowing<u8>::get",
            "Orders::get",
            "Users::get",
            "Users::traced",
            "generic<'a'>",
            "generic<'b'>",
        ]
    );
    assert!(functions.iter().all(|stats| stats.batches == 1));

    let off = Settings::new().enabled(false);
    off.apply_to("telemetry_and_settings::names::Users::get")
        .unwrap();
    ask([2], |id| users.get(id)).await;
    ask([2], |id| orders.get(id)).await;
    assert_eq!((users.0.bodies(), orders.0.bodies()), (vec![2], vec![]));
}

#[tokio::test(start_paused = true)]
async fn functions_of_one_name_share_settings_and_stats_but_not_batches() {
    collapsed!(first, name = "twins");
    collapsed!(second, name = "twins");
    let backend = Backend::new();
    Settings::new().max_batch_size(2).apply_to("twins").unwrap();
    tokio::join!(
        ask(0..3, |id| first(&backend, id)),
        ask(0..3, |id| second(&backend, id))
    );
    assert_eq!(backend.batch_sizes(), [2, 2, 1, 1]);
    let stats = stats::function("twins").unwrap();
    assert_eq!((stats.calls, stats.batches), (6, 4));
}
