//! A request reads what it wrote.

use std::sync::Arc;

use collapse_runtime::{Settings, request_collapser, request_scope};
use tokio::time::timeout;

use crate::table::*;

inserting!(insert);

#[request_collapser(batch = |ids| counts(table, &ids), context(table), scope = global, positional, request_cache)]
async fn count(table: &Arc<Table>, _id: u32) -> usize {
    table.rows().len()
}

async fn counts(table: &Table, ids: &[u32]) -> Vec<usize> {
    vec![table.rows().len(); ids.len()]
}

/// What a request counts after `write`, having counted before it.
async fn count_after(table: &Table, write: impl Future) -> usize {
    let table = Arc::new(table.clone());
    request_scope(async {
        count(&table, 0).await;
        write.await;
        count(&table, 0).await
    })
    .await
}

#[tokio::test(start_paused = true)]
async fn however_the_write_ends() {
    inserting!(switched_off, name = "switched off");
    let off = Settings::new().enabled(false);
    off.apply_to("switched off").unwrap();
    let table = Table::new(&[Succeed(1), Fail(1), Hang]);
    let one = |id| insert(table.clone(), Row(id));
    let two = || futures::future::join(one(1), one(2));

    assert_eq!(count_after(&table, two()).await, 2);
    assert_eq!(count_after(&table, two()).await, 4);
    assert_eq!(
        count_after(&table, async { timeout(ms(5), two()).await }).await,
        6
    );
    assert_eq!(count_after(&table, one(3)).await, 7);
    assert_eq!(
        count_after(&table, switched_off(table.clone(), Row(4))).await,
        8
    );
    assert_eq!(
        (table.batches.take().len(), table.bodies.take()),
        (3, vec![3, 4])
    );

    let not_collapsed = table.one(Row(5));
    assert_eq!(count_after(&table, not_collapsed).await, 8);
}
