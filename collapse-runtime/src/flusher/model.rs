//! Loom models of the real handle, lanes and worker, one race each.
//!
//! `RUSTFLAGS="--cfg collapse_loom" cargo test -p collapse-runtime --lib --target-dir target/loom model`
//!
//! Loom reorders threads at the lanes' locks and at wake-ups. A call into tokio's `Semaphore` or
//! `SetOnce` is one step. A lost wake-up shows as a deadlock.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use loom::thread::{self, JoinHandle};

use super::{Batch, Builder, Flusher, SubmitError};
use crate::config::FlusherSettings;
use crate::rt::Mutex;

/// The handler fails any batch that holds this item.
const BAD: u8 = 0;

/// Explores `race`, which returns the items that the handler must have written.
fn model(settings: fn(Builder<u8>) -> Builder<u8>, race: fn(Flusher<u8>, &Handled) -> Vec<u8>) {
    // Never driven: it lets a worker set the timer of its window, which then never fires.
    // Paused: the worker branches on the clock, and loom must be able to replay each run.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    let _current = runtime.enter();
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound.get_or_insert(3);
    checker.check(move || {
        let handled = Arc::new(Handled::default());
        let record = Arc::clone(&handled);
        let handler = |batch: Batch<u8>| async move {
            if batch.contains(&BAD) {
                return Err("bad item".into());
            }
            record.lock().extend(batch);
            Ok(())
        };
        let mut workers = Vec::new();
        let builder = settings(Flusher::builder().window(Duration::from_secs(3600)));
        let flusher = builder.start(handler, |worker| workers.push(spawn(worker.run())));

        let expected = race(flusher, &handled);
        workers
            .into_iter()
            .for_each(|worker| worker.join().unwrap());
        assert_eq!(*handled.lock(), expected);
    });
}

type Handled = Mutex<Vec<u8>>;

#[test]
fn a_push_against_shutdown_is_handled_before_it_returns_or_handed_back() {
    model(
        |defaults| defaults,
        |flusher, handled| {
            let producer = flusher.clone();
            let push = spawn(async move { producer.push(1).await });
            block_on(flusher.shutdown()).unwrap();
            let by_then = handled.lock().clone();
            assert_eq!(by_then == [1], push.join().unwrap().is_ok());
            by_then
        },
    );
}

#[test]
fn a_producer_waiting_for_room_is_not_stranded_by_shutdown() {
    model(
        |builder| builder.queue_capacity(1),
        |flusher, _| {
            flusher.try_push(1).unwrap();
            let producer = flusher.clone();
            let push = spawn(async move { producer.push(2).await });
            block_on(flusher.shutdown()).unwrap();
            if push.join().unwrap().is_ok() {
                vec![1, 2]
            } else {
                vec![1]
            }
        },
    );
}

#[test]
fn filling_a_batch_always_wakes_the_worker() {
    model(
        |builder| builder.max_batch_size(2),
        |flusher, _| {
            flusher.try_push(1).unwrap();
            assert_eq!(block_on(flusher.submit(2)).unwrap().1, 1);
            vec![1, 2]
        },
    );
}

#[test]
fn flush_against_the_worker_returns_only_after_the_handler() {
    model(
        |builder| builder.max_batch_size(2),
        |flusher, handled| {
            for items in [&[1, 2][..], &[3]] {
                items
                    .iter()
                    .for_each(|&item| flusher.try_push(item).unwrap());
                block_on(flusher.flush()).unwrap();
                assert!(handled.lock().ends_with(items));
            }
            vec![1, 2, 3]
        },
    );
}

#[test]
fn a_submit_against_a_timed_out_shutdown_has_exactly_one_fate() {
    model(
        |builder| builder.max_batch_size(1),
        |flusher, _| {
            let producer = flusher.clone();
            let submit = spawn(async move { producer.submit(1).await });
            // What `shutdown_timeout` does when its time is up.
            let handed_back = flusher.lanes().all[0].reclaim().leftovers;
            let result = submit.join().unwrap();
            assert_eq!(
                handed_back == [1],
                matches!(result, Err(SubmitError::Abandoned))
            );
            if result.is_ok() { vec![1] } else { vec![] }
        },
    );
}

#[test]
fn halving_against_a_timed_out_shutdown_gives_an_item_exactly_one_fate() {
    model(
        |builder| builder.max_batch_size(2).split_if(|_| true),
        |flusher, _| {
            flusher.try_push(BAD).unwrap();
            let producer = flusher.clone();
            let submit = spawn(async move { producer.submit(1).await });
            let handed_back = flusher.lanes().all[0].reclaim().leftovers;
            let result = submit.join().unwrap();
            assert_eq!(
                handed_back.contains(&1),
                matches!(result, Err(SubmitError::Abandoned))
            );
            if result.is_ok() { vec![1] } else { vec![] }
        },
    );
}

#[test]
fn flush_against_halving_returns_only_after_the_last_half() {
    model(
        |builder| builder.max_batch_size(2).split_if(|_| true),
        |flusher, handled| {
            flusher.try_push(BAD).unwrap();
            flusher.try_push(1).unwrap();
            assert_eq!(block_on(flusher.flush()).unwrap_err().failed(), 1);
            assert_eq!(*handled.lock(), [1]);
            vec![1]
        },
    );
}

#[test]
fn a_lower_capacity_against_a_producer_strands_nobody_and_leaves_the_right_room() {
    model(
        |builder| builder.queue_capacity(2),
        |flusher, _| {
            flusher.try_push(1).unwrap();
            let producer = flusher.clone();
            let submit = spawn(async move { producer.submit(2).await });
            let settings = FlusherSettings::new().queue_capacity(1);
            flusher.lanes().apply(&settings, 1);
            submit.join().unwrap().unwrap();
            assert_eq!(flusher.lanes().all[0].room.available_permits(), 1);
            vec![1, 2]
        },
    );
}

#[test]
fn of_two_changes_of_settings_the_later_wins() {
    model(
        |defaults| defaults,
        |flusher, _| {
            let capacity = |items| FlusherSettings::new().queue_capacity(items);
            let other = flusher.clone();
            let earlier = spawn(async move { other.lanes().apply(&capacity(3), 1) });
            flusher.lanes().apply(&capacity(5), 2);
            earlier.join().unwrap();
            assert_eq!(flusher.lanes().all[0].room.available_permits(), 5);
            vec![]
        },
    );
}

fn spawn<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    let thread = thread::Builder::new().stack_size(1 << 16);
    thread.spawn(|| block_on(future)).unwrap()
}

/// Loom's own may switch threads when a waker is cloned, which tokio does under a lock that loom cannot see.
fn block_on<T>(future: impl Future<Output = T>) -> T {
    #[derive(Default)]
    struct Woken(loom::sync::Notify);

    impl Wake for Woken {
        fn wake(self: Arc<Self>) {
            self.0.notify();
        }
    }

    let woken = Arc::new(Woken::default());
    let waker = Waker::from(Arc::clone(&woken));
    let mut future = pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => woken.0.wait(),
        }
    }
}
