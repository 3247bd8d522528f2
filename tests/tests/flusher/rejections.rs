//! `reject_items` and `retry_rejected_if`, against a bulk API that gives a status for each item.

use std::sync::{Arc, Mutex};

use collapse_runtime::flusher::{Builder, Failure, SubmitError};
use collapse_runtime::{Batch, Flusher};
use futures::future::join_all;
use tokio::time::{Instant, sleep};

use crate::backend::{HOUR, ms};

/// The statuses that the API gives it, one for each attempt. After those it is written.
type Document = (char, &'static [u16]);
type Reply = Vec<(char, u16)>;
type Documents = Flusher<Document, Reply, u16>;

const OK: u16 = 200;
const MALFORMED: u16 = 400;
const BUSY: u16 = 429;

#[derive(Clone, Default)]
struct Api {
    requests: Arc<Mutex<Vec<String>>>,
    dead_letters: Arc<Mutex<Vec<String>>>,
}

impl Api {
    fn behind(&self, builder: Builder<Document, Reply, u16>) -> Documents {
        let (requests, dead_letters) = (self.requests.clone(), self.dead_letters.clone());
        let builder = builder.on_failure(|documents, cause| async move {
            let names = String::from_iter(documents.iter().map(|(name, _)| name));
            dead_letters
                .lock()
                .unwrap()
                .push(format!("{names}: {cause}"));
        });
        let handler = |batch: Batch<Document>| async move {
            let mut requests = requests.lock().unwrap();
            let reply = Reply::from_iter(batch.iter().map(|&(name, statuses)| {
                let earlier = requests.concat().matches(name).count();
                (name, *statuses.get(earlier).unwrap_or(&OK))
            }));
            requests.push(batch.iter().map(|(name, _)| name).collect());
            Ok(reply)
        };
        builder.build(handler).unwrap()
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }

    fn dead_letters(&self) -> Vec<String> {
        self.dead_letters.lock().unwrap().clone()
    }
}

fn rejecting(size: usize) -> Builder<Document, Reply, u16> {
    Documents::builder()
        .max_batch_size(size)
        .window(HOUR)
        .retries(2, ms(100))
        .reject_items(|reply, index| Some(reply[index].1).filter(|status| *status != OK))
}

fn retrying(size: usize) -> Builder<Document, Reply, u16> {
    rejecting(size).retry_rejected_if(|status| *status == BUSY)
}

/// For each document, when its `submit` returned, and its index or the status that it failed with.
async fn submit_all(
    flusher: &Documents,
    documents: &[Document],
) -> Vec<(u128, Result<usize, u16>)> {
    let start = Instant::now();
    let submit = async |&document: &Document| {
        let result = match flusher.submit(document).await {
            Ok((reply, index)) => {
                assert_eq!(reply[index], (document.0, OK));
                Ok(index)
            }
            Err(SubmitError::Failed(Failure::Error(status))) => Err(*status),
            Err(other) => panic!("{other}"),
        };
        (start.elapsed().as_millis(), result)
    };
    join_all(documents.iter().map(submit)).await
}

#[tokio::test(start_paused = true)]
async fn a_rejected_item_fails_alone_with_its_own_error() {
    let api = Api::default();
    let flusher = api.behind(rejecting(3).route_by(|document| document.0));
    let results = submit_all(&flusher, &[('a', &[MALFORMED]), ('b', &[]), ('c', &[BUSY])]).await;

    assert_eq!(results, [(0, Err(MALFORMED)), (0, Ok(1)), (0, Err(BUSY))]);
    assert_eq!(api.requests(), ["abc"]);
    assert_eq!(
        api.dead_letters(),
        ["a: the handler failed: 400", "c: the handler failed: 429"]
    );
    assert_eq!(flusher.flush().await.unwrap_err().failed(), 2);
    assert_eq!(flusher.stats().handled, 1);
}

#[tokio::test(start_paused = true)]
async fn only_passing_rejections_are_retried_and_before_newer_batches() {
    let api = Api::default();
    let flusher = api.behind(retrying(5));
    let documents: [Document; 6] = [
        ('a', &[]),
        ('b', &[BUSY; 9]),
        ('c', &[MALFORMED]),
        ('d', &[BUSY]),
        ('e', &[BUSY, BUSY]),
        ('f', &[]),
    ];
    let (results, flushed) =
        tokio::join!(biased; submit_all(&flusher, &documents), flusher.flush());

    assert_eq!(api.requests(), ["abcde", "bde", "be", "f"]);
    assert_eq!(
        results,
        [
            (0, Ok(0)),
            (300, Err(BUSY)),
            (0, Err(MALFORMED)),
            (100, Ok(1)),
            (300, Ok(1)),
            (300, Ok(0)),
        ]
    );
    assert_eq!(flushed.unwrap_err().failed(), 2);
    let stats = flusher.stats();
    assert_eq!((stats.handled, stats.batches, stats.retries), (4, 2, 2));
}

#[tokio::test(start_paused = true)]
async fn a_batch_whose_items_are_all_busy_is_retried_whole() {
    let api = Api::default();
    let flusher = api.behind(retrying(2));
    let results = submit_all(&flusher, &[('a', &[BUSY]), ('b', &[BUSY])]).await;

    assert_eq!(results, [(100, Ok(0)), (100, Ok(1))]);
    assert_eq!(api.requests(), ["ab", "ab"]);
}

#[tokio::test(start_paused = true)]
async fn shutdown_timeout_hands_back_only_the_items_that_wait_for_a_retry() {
    let api = Api::default();
    let flusher = api.behind(retrying(2));
    let busy: Document = ('b', &[BUSY]);
    let (written, waiting, shutdown) = tokio::join!(
        biased;
        flusher.submit(('a', &[])),
        flusher.submit(busy),
        flusher.shutdown_timeout(ms(50)),
    );
    sleep(HOUR).await;

    assert!(written.is_ok() && matches!(waiting, Err(SubmitError::Abandoned)));
    assert_eq!(shutdown.unwrap_err().into_inner(), [busy]);
    assert_eq!(api.requests(), ["ab"]);
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_is_too_short_to_read_fails_the_whole_batch() {
    let api = Api::default();
    let flusher = api.behind(retrying(2).reject_items(|reply, index| Some(reply[index + 1].1)));
    for name in ['a', 'b'] {
        flusher.push((name, &[])).await.unwrap();
    }

    assert_eq!(flusher.flush().await.unwrap_err().failed(), 2);
    assert!(api.dead_letters()[0].starts_with("ab: the handler panicked: index out of bounds"));
    assert_eq!(api.requests(), ["ab"]);
}

#[tokio::test(start_paused = true)]
async fn rejecting_needs_no_clone() {
    struct Unique;
    let flusher = Flusher::<Unique, (), u16>::builder()
        .reject_items(|(), index| (index == 1).then_some(MALFORMED))
        .build(|_| async { Ok(()) })
        .unwrap();
    let results = join_all([Unique, Unique].map(|item| flusher.submit(item))).await;

    assert!(results[0].is_ok() && results[1].is_err());
}
