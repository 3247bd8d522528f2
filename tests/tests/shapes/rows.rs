//! However the rows come, nobody gets another key's.

use collapse_runtime::request_collapser;

use crate::support::*;

/// A backend whose batch gives these rows, whatever it is asked.
struct Scripted(Db, Vec<u64>);

impl Scripted {
    fn new(ids: &[u64]) -> &'static Self {
        leak(Self(Db::new(), ids.to_vec()))
    }

    #[request_collapser(batch = "rows", row_key = |row| row.id)]
    async fn keyed(&self, id: u64) -> Option<Row> {
        self.0.one(id).await
    }

    #[request_collapser(batch = "pairs")]
    async fn paired(&self, id: u64) -> Option<Row> {
        self.0.one(id).await
    }

    #[request_collapser(batch = "rows", positional)]
    async fn positional(&self, id: u64) -> Option<Row> {
        self.0.one(id).await
    }

    #[request_collapser(batch = "rows", group_by = Self::tens)]
    async fn grouped(&self, id: u64) -> Vec<Row> {
        Vec::from_iter(self.0.one(id).await)
    }

    fn tens(row: &Row) -> u64 {
        row.id / 10
    }

    async fn rows(&self, ids: &[u64]) -> Vec<Row> {
        self.0.log("many", ids).await;
        self.1.iter().copied().map(row).collect()
    }

    async fn pairs(&self, ids: &[u64]) -> Vec<(u64, Row)> {
        let rows = self.rows(ids).await;
        rows.into_iter().map(|row| (row.id, row)).collect()
    }
}

async fn assert_keyed(rows: &[u64], found: [Option<u64>; 3], queries: &[&str]) {
    let backend = Scripted::new(rows);
    let expected = found.map(|id| id.map(row));
    assert_eq!(spawn_each(1..=3, |id| backend.keyed(id)).await, expected);
    assert_eq!(backend.0.queries(), queries);
    assert_eq!(spawn_each(1..=3, |id| backend.paired(id)).await, expected);
    assert_eq!(backend.0.queries(), queries);
}

const ALL: [Option<u64>; 3] = [Some(1), Some(2), Some(3)];
const BATCH: &str = "many [1, 2, 3]";

#[tokio::test(start_paused = true)]
async fn reversed_rows_reach_their_own_keys() {
    assert_keyed(&[3, 2, 1], ALL, &[BATCH]).await;
}

#[tokio::test(start_paused = true)]
async fn extra_rows_cost_absent_keys_a_query_unless_match_by_is_written() {
    #[request_collapser(batch = "Scripted::pairs", context(backend))]
    async fn unaided(backend: &Scripted, id: u64) -> Option<Row> {
        backend.0.one(id).await
    }

    #[request_collapser(batch = "Scripted::pairs", context(backend), match_by = |id| id)]
    async fn matched(backend: &Scripted, id: u64) -> Option<Row> {
        backend.0.one(id).await
    }

    let (backend, ids) = (Scripted::new(&[9, 1, 9]), [1, ABSENT]);
    let expected = [Some(row(1)), None];
    assert_eq!(spawn_each(ids, |id| unaided(backend, id)).await, expected);
    assert_eq!(backend.0.queries(), ["many [1, 404]", "one 404"]);
    assert_eq!(spawn_each(ids, |id| matched(backend, id)).await, expected);
    assert_eq!(backend.0.queries(), ["many [1, 404]"]);
}

#[tokio::test(start_paused = true)]
async fn only_a_key_with_several_rows_falls_back() {
    assert_keyed(&[2, 1, 2, 3], ALL, &[BATCH, "one 2"]).await;
    assert_keyed(&[2, 2, 2, 1, 3], ALL, &[BATCH, "one 2"]).await;
}

#[tokio::test(start_paused = true)]
async fn keys_without_a_row_are_absent() {
    assert_keyed(&[3], [None, None, Some(3)], &[BATCH]).await;
    assert_keyed(&[], [None; 3], &[BATCH]).await;
}

#[tokio::test(start_paused = true)]
async fn a_wrong_number_of_positional_values_fails_the_batch() {
    for rows in [&[2][..], &[9, 1, 2], &[]] {
        let backend = Scripted::new(rows);
        let answers = spawn_each([1, 2], |id| backend.positional(id)).await;
        assert_eq!(answers, [Some(row(1)), Some(row(2))]);
        assert_eq!(backend.0.queries(), ["many [1, 2]", "one 1", "one 2"]);
    }
}

#[tokio::test(start_paused = true)]
async fn positional_values_line_up_after_a_caller_has_left() {
    let backend = Scripted::new(&[1, 3]);
    let mut calls = [1, 2, 3].map(|id| Box::pin(backend.positional(id)));
    for call in &mut calls {
        assert!(futures::poll!(call).is_pending());
    }
    let [first, second, third] = calls;
    drop(second);
    assert_eq!(tokio::join!(first, third), (Some(row(1)), Some(row(3))));
    assert_eq!(backend.0.queries(), ["many [1, 3]"]);
}

#[tokio::test(start_paused = true)]
async fn groups_keep_row_order_and_repeats() {
    let backend = Scripted::new(&[31, 12, 11, 12]);
    let answers = spawn_each(1..=3, |id| backend.grouped(id)).await;
    assert_eq!(
        answers,
        [vec![row(12), row(11), row(12)], vec![], vec![row(31)]]
    );
    assert_eq!(backend.0.queries(), [BATCH]);
}
