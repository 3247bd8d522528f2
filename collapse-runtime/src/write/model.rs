//! The races between withdrawing an item and starting its batch, explored by loom.
//!
//! A batch's task runs only when a model polls it, and time moves only when a model advances it.

use std::cmp::Ordering;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Wake};
use std::time::Duration;

use loom::future::block_on;

use super::partition::Function;
use super::rows::Row;
use super::{Call, Entrance, Item, Reply, Turn, Visit, Writer, Writing};
use crate::Settings;
use crate::erased::unerase;
use crate::function::model::{self, spawn};
use crate::rt::{self, Mutex, advance, poll_tasks, shut_down};

const MAX_WAIT: Duration = Duration::from_millis(500);
/// A batch that holds this item is refused.
const BAD: u32 = 0;

#[derive(Clone, Copy, Debug, PartialEq)]
enum By {
    Batch,
    Body,
}

#[derive(Clone)]
struct Store {
    function: &'static Function,
    rows: Arc<Mutex<Vec<(u32, By)>>>,
}

impl Writer for Store {
    fn compare(&self, _: &Item, _: &Item) -> Ordering {
        Ordering::Equal
    }

    fn write(self: Arc<Self>, items: Vec<Item>) -> Writing {
        let ids: Vec<u32> = items.iter().map(|item| *unerase(&**item)).collect();
        Box::pin(async move {
            if ids.contains(&BAD) {
                // A refusal takes two polls, so that a model can act while the batch runs.
                let mut polls = [Poll::Pending, Poll::Ready(())].into_iter();
                poll_fn(|_| polls.next().unwrap()).await;
                let problem = String::new();
                return Reply::Refused { items, problem };
            }
            self.rows
                .lock()
                .extend(ids.iter().map(|id| (*id, By::Batch)));
            Reply::Written(items)
        })
    }
}

impl Store {
    fn call(&self, id: u32) -> Call {
        self.call_for(id, None)
    }

    fn call_for(&self, id: u32, row: Option<Row>) -> Call {
        // Loom cannot see the map that a visit begins with, so the clock stands in for it.
        rt::now();
        let Some(Entrance::Queue(visit)) = Visit::begin(self.function, &[]) else {
            unreachable!("no model has a streak")
        };
        Call::join(visit, Box::new(id), 0, row, &|| Arc::new(self.clone()))
    }

    fn cause_an_event(&self) {
        let Some(Entrance::Queue(visit)) = Visit::begin(self.function, &[]) else {
            unreachable!("no model has a streak")
        };
        visit.partition.wake_by_ref();
    }

    /// Gives the row that the caller takes to be written. A lost wake is a deadlock, for loom to report.
    fn finish(&self, mut call: Call) -> (u32, By) {
        match block_on(poll_fn(|cx| call.poll(cx))) {
            Turn::Written(answer) => (*answer.downcast().unwrap(), By::Batch),
            Turn::RunBody(item, _slot) => {
                let row = (*unerase(&*item), By::Body);
                self.rows.lock().push(row);
                row
            }
            Turn::Failed(..) | Turn::Unknown(_) => panic!("no model asks for this turn"),
        }
    }

    fn finish_on_a_thread(&self, call: Call) -> loom::thread::JoinHandle<(u32, By)> {
        let store = self.clone();
        spawn(move || store.finish(call))
    }

    /// Once every task has ended.
    fn rows(&self) -> Vec<(u32, By)> {
        run_tasks();
        self.rows.lock().clone()
    }
}

fn run_tasks() {
    while poll_tasks() {}
}

/// Under this, even a lone item goes as a batch.
const ONE_AT_A_TIME: Settings = Settings::new().max_concurrent_batches(1);

fn check(settings: Settings, model: fn(&Store)) {
    model::check(settings, move |function| {
        // Loom's statics are made by their first user, which must not be in a race.
        poll_tasks();
        let rows = Arc::default();
        model(&Store { function, rows });
    });
}

#[test]
fn a_time_out_against_the_start_writes_once() {
    static HAS_WON: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];
    check(ONE_AT_A_TIME, |store| {
        let call = store.call(1);
        advance(MAX_WAIT);
        // This event finds the item overdue, while its batch's task is about to run.
        store.cause_an_event();
        let caller = store.finish_on_a_thread(call);
        run_tasks();
        let row = caller.join().unwrap();
        assert_eq!(store.rows(), [row]);
        HAS_WON[row.1 as usize].store(true, Relaxed);
    });
    assert!(
        HAS_WON.iter().all(|it| it.load(Relaxed)),
        "there was no race"
    );
}

#[test]
fn the_news_of_a_time_out_against_the_result() {
    check(ONE_AT_A_TIME, |store| {
        let call = store.call(1);
        advance(MAX_WAIT);
        let runtime = spawn(run_tasks);
        store.cause_an_event();
        let row = store.finish(call);
        runtime.join().unwrap();
        assert_eq!(store.rows(), [row]);
    });
}

#[test]
fn leaving_against_the_start_spares_the_other_item() {
    check(ONE_AT_A_TIME, |store| {
        let (leaving, staying) = (store.call(1), store.call(2));
        let leaving = spawn(|| drop(leaving));
        run_tasks();
        leaving.join().unwrap();
        assert_eq!(store.finish(staying), (2, By::Batch));
        let ids = Vec::from_iter(store.rows().into_iter().map(|(id, _)| id));
        assert!(ids == [2] || ids == [1, 2], "{ids:?}");
    });
}

#[test]
fn joining_against_the_only_caller_leaving() {
    check(ONE_AT_A_TIME, |store| {
        let leaving = store.call(1);
        let leaving = spawn(|| drop(leaving));
        let call = store.call(2);
        leaving.join().unwrap();
        assert_eq!(store.rows(), [(2, By::Batch)]);
        assert_eq!(store.finish(call), (2, By::Batch));
    });
}

#[test]
fn joining_against_the_start_and_the_end() {
    check(ONE_AT_A_TIME, |store| {
        let first = store.finish_on_a_thread(store.call(1));
        let runtime = spawn(run_tasks);
        let second = store.call(2);
        runtime.join().unwrap();
        assert_eq!(store.rows(), [(1, By::Batch), (2, By::Batch)]);
        assert_eq!([first.join().unwrap(), store.finish(second)], *store.rows());
    });
}

#[test]
fn leaving_against_the_hand_back_neither_loses_nor_repeats_a_started_item() {
    check(ONE_AT_A_TIME, |store| {
        let (leaving, bad) = (store.call(1), store.call(BAD));
        // The task gathers for one poll, and starts the batch in the next.
        poll_tasks();
        poll_tasks();
        let leaving = spawn(|| drop(leaving));
        run_tasks();
        leaving.join().unwrap();
        assert_eq!(store.rows(), [(1, By::Batch)]);
        assert_eq!(store.finish(bad), (BAD, By::Body));
    });
}

#[test]
fn joining_against_a_shutdown_runs_the_body() {
    check(ONE_AT_A_TIME, |store| {
        let ending = spawn(shut_down);
        assert_eq!(store.finish(store.call(1)), (1, By::Body));
        ending.join().unwrap();
        assert_eq!(store.rows(), [(1, By::Body)]);
    });
}

#[test]
fn going_alone_against_company_writes_each_item_once() {
    check(Settings::new(), |store| {
        let first = store.finish_on_a_thread(store.call(1));
        let second = store.finish_on_a_thread(store.call(2));
        run_tasks();
        // The second may have found the first in flight, and be waiting out its period.
        advance(MAX_WAIT / 4);
        run_tasks();
        let mut taken = [first, second].map(|caller| caller.join().unwrap());
        let mut rows = store.rows();
        taken.sort_by_key(|(id, _)| *id);
        rows.sort_by_key(|(id, _)| *id);
        assert_eq!(taken, *rows);
    });
}

#[test]
fn a_parked_item_against_the_release_of_its_row_is_written_once() {
    check(ONE_AT_A_TIME, |store| {
        let [first, parked] = [1, 2].map(|id| store.call_for(id, Some(Row(7))));
        let parked = store.finish_on_a_thread(parked);
        run_tasks();
        let row = parked.join().unwrap();
        assert_eq!(store.finish(first), (1, By::Batch));
        let rows = store.rows();
        assert!(rows.len() == 2 && rows.contains(&row), "{rows:?}");
    });
}
