//! One batch's task: it gathers its items, sends them, and halves them if they are refused.

use std::future::poll_fn;
use std::mem;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use super::machine::Gathered;
use super::mailbox::{Fate, Mailbox, Unwritten};
use super::partition::{Batch, Partition};
use super::writer::{Item, Reply, Writer};
use crate::gather::midpoint;
use crate::observe::{BatchSpan, Counter, Telemetry};
use crate::rt::reentry::{FunctionId, Inside};
use crate::rt::unwind::discard;
use crate::rt::{self, unwind};

/// Only the runtime's shutdown can stop the task, since nobody gets a handle to it.
pub(super) fn spawn(partition: Arc<Partition>) {
    let runtime = partition.runtime.clone();
    // Made out here, because a runtime that has shut down drops a future without polling it.
    let mut watch = ShutdownWatch(Some(Arc::clone(&partition)));
    runtime.spawn_detached(async move {
        let batch = gather(&partition).await;
        let mut run = batch.map(|batch| Run::new(partition, batch));
        if let Some(run) = &mut run {
            run.send_all().await;
        }
        watch.dismiss();
    });
}

/// Tells the partition if its task is dropped before its work is done.
struct ShutdownWatch(Option<Arc<Partition>>);

impl ShutdownWatch {
    fn dismiss(&mut self) {
        self.0 = None;
    }
}

impl Drop for ShutdownWatch {
    fn drop(&mut self) {
        self.0.iter().for_each(Partition::runtime_gone);
    }
}

fn gather(partition: &Arc<Partition>) -> impl Future<Output = Option<Batch>> {
    poll_fn(|cx| match partition.gather() {
        Gathered::Yield => {
            rt::yield_to_scheduler(cx);
            Poll::Pending
        }
        Gathered::Nothing => Poll::Ready(None),
        Gathered::Batch(batch) => Poll::Ready(Some(batch)),
    })
}

/// Items that are certainly unwritten, and their callers: a whole batch, or a half of one.
struct Unsent {
    items: Vec<Item>,
    callers: Vec<Arc<Mailbox>>,
}

/// A batch that has started. It holds its slot until its last half has ended.
struct Run {
    partition: Arc<Partition>,
    writer: Arc<dyn Writer>,
    /// The next to send is last.
    unsent: Vec<Unsent>,
    /// The callers whose items the batch function has now.
    at_stake: Vec<Arc<Mailbox>>,
    span: BatchSpan,
    size: usize,
    /// `None` for an orphan, which its first batch has counted.
    waited: Option<Duration>,
    started: Instant,
    has_failed: bool,
    has_ended: bool,
}

/// Fates that are settled and not yet delivered.
type Post = Vec<(Arc<Mailbox>, Fate)>;

impl Run {
    fn new(partition: Arc<Partition>, batch: Batch) -> Self {
        let (span, size) = (BatchSpan::default(), batch.entries.len());
        let entries = batch.entries.into_iter().map(|entry| {
            if let Some(caller) = &entry.caller_span {
                span.link(partition.function.name(), caller);
            }
            (entry.item, entry.mailbox)
        });
        let (items, callers) = entries.unzip();
        Self {
            partition,
            writer: batch.writer,
            unsent: vec![Unsent { items, callers }],
            at_stake: Vec::new(),
            span,
            size,
            waited: batch.waited,
            started: rt::now(),
            has_failed: false,
            has_ended: false,
        }
    }

    /// Halves go one at a time and in order, so that the batch never needs a second connection.
    async fn send_all(&mut self) {
        while let Some(Unsent { items, callers }) = self.unsent.pop() {
            if self.has_failed || self.waited.is_none() {
                self.telemetry().count(Counter::ResentBatches, 1);
            }
            self.at_stake = callers;
            let reply = self.send(items).await;
            self.act_on(reply);
        }
    }

    /// Tells the callers what can be told, and ends the batch if nothing is left to send.
    fn act_on(&mut self, reply: Result<Reply, Arc<str>>) {
        #[cfg(feature = "testing")]
        let _counting = crate::observe::watch::Counting::begin();
        let mut post = self.settle(reply);
        if !self.unsent.is_empty() {
            deliver(mem::take(&mut post));
            self.hand_back_lone_items();
        }
        if self.unsent.is_empty() {
            self.end(post);
        }
    }

    /// Runs the user's batch code: in the batch's span, marked as inside it, and with a panic caught.
    async fn send(&self, items: Vec<Item>) -> Result<Reply, Arc<str>> {
        let function = self.partition.function;
        let inside = Inside::Batch(FunctionId::of(function));
        let mut writing = self.writer.write(items);
        unwind::catch_async(poll_fn(|cx| {
            let poll = || inside.during(|| writing.as_mut().poll(cx));
            self.span.in_scope(function.name(), poll)
        }))
        .await
    }

    fn settle(&mut self, reply: Result<Reply, Arc<str>>) -> Post {
        let callers = mem::take(&mut self.at_stake);
        match reply {
            Ok(Reply::Written(answers)) if answers.len() == callers.len() => {
                let fates = answers.into_iter().map(Fate::Written);
                callers.into_iter().zip(fates).collect()
            }
            Ok(Reply::Written(answers)) => {
                let (results, items) = (answers.len(), callers.len());
                discard(answers);
                let problem = format!("returned {results} results for {items} items");
                self.give_up(callers, &problem)
            }
            Ok(Reply::Refused { items, problem }) => {
                self.halve(Unsent { items, callers }, &problem)
            }
            Ok(Reply::Failed {
                items,
                error,
                problem,
            }) => {
                self.note_failure(&problem);
                let fail = |item| Fate::Failed(item, Arc::clone(&error));
                let fates = items.into_iter().map(fail);
                callers.into_iter().zip(fates).collect()
            }
            Err(message) => self.give_up(callers, &format!("panicked: {message}")),
        }
    }

    fn give_up(&mut self, callers: Vec<Arc<Mailbox>>, problem: &str) -> Post {
        self.note_failure(problem);
        let reason = Arc::<str>::from(problem);
        let tell = |caller| (caller, Fate::Unknown(Arc::clone(&reason)));
        callers.into_iter().map(tell).collect()
    }

    fn halve(&mut self, mut refused: Unsent, problem: &str) -> Post {
        let is_alone = refused.items.len() == 1;
        // One bad item fails a half at every level, which is no news. But the error of an item that
        // went alone may have no caller left to hear it.
        if !self.has_failed || is_alone {
            self.note_failure(problem);
        }
        if is_alone {
            return for_the_body(refused).collect();
        }
        self.telemetry().count(Counter::SplitBatches, 1);
        let middle = midpoint(refused.items.len());
        let second = Unsent {
            items: refused.items.split_off(middle),
            callers: refused.callers.split_off(middle),
        };
        self.unsent.extend([second, refused]);
        Post::new()
    }

    /// Gives each lone item whose turn has come to its caller, whose body will get the real error.
    /// It stops at one whose caller has left, so that this goes next, as a batch of one.
    fn hand_back_lone_items(&mut self) {
        while let Some(Unsent { items, callers }) = self.unsent.last_mut() {
            let [caller] = callers.as_slice() else {
                return;
            };
            let unwritten = Unwritten {
                item: items.remove(0),
                writer: Some(Arc::clone(&self.writer)),
            };
            if let Some(Fate::Unwritten(orphan)) = caller.deliver(Fate::Unwritten(unwritten)) {
                return items.push(orphan.item);
            }
            self.unsent.pop();
        }
    }

    fn note_failure(&mut self, problem: &str) {
        let telemetry = self.telemetry();
        if !mem::replace(&mut self.has_failed, true) && self.waited.is_some() {
            telemetry.count(Counter::FailedBatches, 1);
        }
        #[cfg(feature = "testing")]
        crate::observe::watch::note_failure(telemetry.name(), problem);
        let span = self.span.get(telemetry.name());
        telemetry.log_failed_batch(span.as_deref(), problem, rt::now());
    }

    /// Counts the batch before it delivers `post`, so that a caller finds itself in the stats.
    fn end(&mut self, post: Post) {
        self.has_ended = true;
        let (telemetry, ran) = (self.telemetry(), rt::now() - self.started);
        if let Some(waited) = self.waited {
            telemetry.count(Counter::Calls, self.size as u64);
            telemetry.count_batch(self.size, || (waited, ran));
            self.partition.function.note_sharing(self.size as u64);
        }
        self.span.close(self.size as u64, Some(self.size));
        let chores = self.partition.batch_ended(ran);
        deliver(post);
        self.partition.carry_out(chores);
    }

    fn telemetry(&self) -> &'static Telemetry {
        &self.partition.function.telemetry
    }
}

/// The runtime has shut down. Callers that it did not own may still be waiting.
impl Drop for Run {
    fn drop(&mut self) {
        if self.has_ended {
            return;
        }
        let partition = Arc::clone(&self.partition);
        let _entered = partition.runtime.enter();
        partition.runtime_gone();
        let at_stake = mem::take(&mut self.at_stake);
        let mut post = self.give_up(at_stake, "was running when its runtime shut down");
        post.extend(self.unsent.drain(..).flat_map(for_the_body));
        self.end(post);
    }
}

/// Items that will be in no further batch.
fn for_the_body(unsent: Unsent) -> impl Iterator<Item = (Arc<Mailbox>, Fate)> {
    let fate = |item| Fate::Unwritten(Unwritten { item, writer: None });
    let fates = unsent.items.into_iter().map(fate);
    unsent.callers.into_iter().zip(fates)
}

fn deliver(post: Post) {
    let undelivered = post.into_iter().filter_map(|(to, fate)| to.deliver(fate));
    undelivered.for_each(discard);
}
