use bon::{bon, builder};
use collapse_runtime::{request_collapser, stats};

use crate::support::*;

#[builder]
#[request_collapser(batch = |ids| db.map(&ids), context(db))]
async fn above(db: &Db, id: u64) -> Option<Row> {
    db.one(id).await
}

#[request_collapser(batch = |ids| db.map(&ids), context(db))]
#[builder]
async fn below(db: &Db, #[builder(default = 1)] id: u64) -> Option<Row> {
    db.one(id).await
}

struct Service(Db);

#[bon]
impl Service {
    #[builder]
    #[request_collapser(batch = |ids| self.0.map(&ids))]
    async fn method(&self, id: u64) -> Option<Row> {
        self.0.one(id).await
    }
}

#[tokio::test(start_paused = true)]
async fn builders_batch_under_the_names_that_were_written() {
    let service = &Service(Db::new());
    let db = &service.0;
    assert_batches(db, |id| above().db(db).id(id).call()).await;
    assert_batches(db, |id| below().db(db).id(id).call()).await;
    assert_batches(db, |id| service.method().id(id).call()).await;

    for name in ["above", "below", "Service::method"] {
        let stats = stats::function(&format!("{}::{name}", module_path!()));
        assert_eq!(stats.map(|stats| stats.batches), Some(1), "{name}");
    }
}
