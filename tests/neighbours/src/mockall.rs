//! `#[automock]` copies a method's attributes to the fields of its mock, where no attribute macro
//! may stand. These are the arrangements that the reference gives.

use std::collections::HashMap;

use async_trait::async_trait;
use collapse_runtime::request_collapser;
use mockall::automock;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_mocked_trait_with_the_attribute_on_its_implementation() {
    #[automock]
    #[async_trait]
    trait Store {
        async fn get(&self, id: u64) -> Option<Row>;
    }

    #[async_trait]
    impl Store for Db {
        #[request_collapser(batch = "map")]
        async fn get(&self, id: u64) -> Option<Row> {
            self.one(id).await
        }
    }

    let db = &Db::new();
    assert_batches(db, |id| db.get(id)).await;
    let mut mock = MockStore::new();
    mock.expect_get().once().returning(|id| Some(row(id + 1)));
    assert_eq!(mock.get(1).await, Some(row(2)));
}

struct Service(Db);

#[automock]
impl Service {
    async fn get(&self, id: u64) -> Option<Row> {
        self.collapsed(id).await
    }
}

impl Service {
    #[request_collapser(batch = "many")]
    async fn collapsed(&self, id: u64) -> Option<Row> {
        self.0.one(id).await
    }

    async fn many(&self, ids: &[u64]) -> HashMap<u64, Row> {
        self.0.map(ids).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_mocked_impl_that_calls_the_attribute_in_another() {
    let service = &Service(Db::new());
    assert_batches(&service.0, |id| service.get(id)).await;
    let mut mock = MockService::new();
    mock.expect_get().once().return_const(None);
    assert_eq!(mock.get(1).await, None);
}
