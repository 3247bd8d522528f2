//! `when`: a batch function that covers only some calls.

use std::ops::Range;

use collapse_runtime::request_collapser;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn only_the_calls_for_which_it_holds_are_batched() {
    #[request_collapser(batch = |ids| db.map(&ids), key = id, context(db), when = !locked)]
    async fn one(db: &Db, id: u64, locked: bool) -> Option<Row> {
        db.log("locked", locked).await;
        db.one(id).await
    }

    let db = leak(Db::new());
    let calls = [(1, false), (2, true), (2, true), (3, false)];
    let answers = spawn_each(calls, |(id, locked)| one(db, id, locked)).await;
    assert_eq!(answers, [1, 2, 2, 3].map(|id| Some(row(id))));
    assert_eq!(
        db.queries(),
        [
            "locked true",
            "locked true",
            "many [1, 3]",
            "one 2",
            "one 2"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn other_options_are_evaluated_only_if_it_holds() {
    struct File(Db);

    impl File {
        #[request_collapser(batch = "parts", positional, when = range.is_some(), partition_by = range.as_ref().unwrap().start / 100)]
        async fn read(&self, range: Option<Range<usize>>) -> usize {
            self.0.log("one", range).await;
            0
        }

        async fn parts(&self, ranges: &[Option<Range<usize>>]) -> Vec<usize> {
            self.0.log("many", ranges).await;
            ranges.iter().flatten().map(Range::len).collect()
        }
    }

    let file = leak(File(Db::new()));
    let ranges = [Some(0..2), None, Some(5..9)];
    assert_eq!(
        spawn_each(ranges, |range| file.read(range)).await,
        [2, 0, 4]
    );
    assert_eq!(
        file.0.queries(),
        ["many [Some(0..2), Some(5..9)]", "one None"]
    );
}

#[tokio::test(start_paused = true)]
async fn it_may_read_a_destructured_argument() {
    #[request_collapser(batch = async |keys| vec![0; keys.len()], positional, when = low < high)]
    async fn span((low, high): (u64, u64)) -> u64 {
        low - high
    }

    assert_eq!(spawn_each([(1, 2), (5, 2)], span).await, [0, 3]);
}
