//! One batch's task: it gathers its items, sends them, and halves them if they are refused.

use std::future::poll_fn;
use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use super::flights::Flight;
use super::hold::Hold;
use super::machine::Gathered;
use super::mailbox::{Fate, Unwritten};
use super::partition::{Batch, Caller, Partition};
use super::writer::{Item, Reply, Writer, Writing};
use crate::control::{Ending, Lesson};
use crate::gather::midpoint;
use crate::observe::{BatchSpan, Counter, Telemetry};
use crate::rt::reentry::{FunctionId, Inside};
use crate::rt::unwind::discard;
use crate::rt::{self, unwind};

/// Only the runtime's shutdown can stop the task, since nobody gets a handle to it.
pub(super) fn spawn(partition: Arc<Partition>) {
    let runtime = partition.link.runtime.clone();
    // Made out here, because a runtime that has shut down drops a future without polling it.
    let mut watch = ShutdownWatch(Some(Arc::clone(&partition)));
    runtime.spawn_detached(async move {
        let batch = gather(&partition).await;
        let mut run = batch.map(|batch| Run::new(partition, batch));
        if let Some(run) = &mut run {
            poll_fn(|cx| run.poll(cx)).await;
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

/// Batches and replicas that all lock their rows in one order cannot deadlock with each other.
fn sort(
    Batch {
        entries, writer, ..
    }: &mut Batch,
) {
    if entries[0].caller.row.is_some() {
        entries.sort_unstable_by(|first, second| writer.compare(&first.item, &second.item));
    }
}

/// Items that are certainly unwritten, and their callers: a whole batch, or a half of one.
struct Unsent {
    items: Vec<Item>,
    callers: Vec<Caller>,
}

impl Unsent {
    fn split_off(&mut self, at: usize) -> Self {
        Self {
            items: self.items.split_off(at),
            callers: self.callers.split_off(at),
        }
    }
}

/// One call of the batch function, and the callers whose items it has.
struct Sending {
    writing: Writing,
    began: Instant,
    callers: Vec<Caller>,
}

/// A batch that has started. It holds its slot until its last half has ended.
struct Run {
    partition: Arc<Partition>,
    writer: Arc<dyn Writer>,
    /// Halves that wait for their turn. The next is last.
    unsent: Vec<Unsent>,
    sending: Vec<Sending>,
    span: BatchSpan,
    size: usize,
    /// `None` for an orphan, which its first batch has counted.
    waited: Option<Duration>,
    flight: Flight,
    is_probe: bool,
    has_failed: bool,
    has_ended: bool,
}

/// Fates that are settled and not yet delivered.
type Post = Vec<(Caller, Fate)>;

impl Run {
    fn new(partition: Arc<Partition>, mut batch: Batch) -> Self {
        let sorted = unwind::catch(|| sort(&mut batch));
        let (span, size) = (BatchSpan::default(), batch.entries.len());
        let entries = batch.entries.into_iter().map(|entry| {
            if let Some(caller) = &entry.caller_span {
                span.link(partition.function.name(), caller);
            }
            (entry.item, entry.caller)
        });
        let (items, callers) = entries.unzip();
        let mut run = Self {
            partition,
            writer: batch.writer,
            unsent: Vec::new(),
            sending: Vec::new(),
            span,
            size,
            waited: batch.waited,
            flight: batch.flight,
            is_probe: batch.is_probe,
            has_failed: false,
            has_ended: false,
        };
        let whole = Unsent { items, callers };
        match sorted {
            Ok(()) => run.send(whole),
            Err(message) => {
                run.note_failure(&format!("panicked while sorting its items: {message}"));
                run.end(run.for_the_body(whole));
            }
        }
        run
    }

    /// Polls every call of the batch function, and those that follow from their replies.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let mut index = 0;
        while index < self.sending.len() {
            match self.poll_writing(index, cx) {
                Poll::Pending => index += 1,
                Poll::Ready(reply) => {
                    let Sending { callers, began, .. } = self.sending.remove(index);
                    self.teach(began, callers.len(), &reply);
                    self.act_on(callers, reply);
                }
            }
        }
        match self.has_ended {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    }

    fn send(&mut self, Unsent { items, callers }: Unsent) {
        if self.has_failed || self.waited.is_none() {
            self.telemetry().count(Counter::ResentBatches, 1);
        }
        let writing = Arc::clone(&self.writer).write(items);
        self.sending.push(Sending {
            writing,
            began: rt::now(),
            callers,
        });
    }

    /// Under a written limit halves go one at a time and in order, since the batch has only one slot.
    fn has_turn(&self) -> bool {
        let limits = self.partition.function.settings.limits();
        self.sending.is_empty() || limits.max_concurrent_batches.is_none()
    }

    /// Runs the user's batch code: in the batch's span, marked as inside it, and with a panic caught.
    fn poll_writing(
        &mut self,
        index: usize,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Reply, Arc<str>>> {
        let (function, writing) = (self.partition.function, &mut self.sending[index].writing);
        let poll = || Inside::Batch(FunctionId::of(function)).during(|| writing.as_mut().poll(cx));
        match unwind::catch(|| self.span.in_scope(function.name(), poll)) {
            Ok(polled) => polled.map(Ok),
            Err(message) => Poll::Ready(Err(message)),
        }
    }

    fn teach(&mut self, began: Instant, items: usize, reply: &Result<Reply, Arc<str>>) {
        let ending = match reply {
            Ok(Reply::Written(_)) => Ending::Replied {
                answered: items,
                unanswered: 0,
            },
            _ => Ending::Failed,
        };
        let lesson = Lesson {
            is_probe: mem::take(&mut self.is_probe),
            ..Lesson::of(began, items, ending)
        };
        self.partition.link.learn(&lesson, rt::now());
    }

    /// Tells the callers what can be told, and ends the batch if nothing is left to send.
    fn act_on(&mut self, callers: Vec<Caller>, reply: Result<Reply, Arc<str>>) {
        #[cfg(feature = "testing")]
        let _counting = crate::observe::watch::Counting::begin();
        let mut post = self.settle(callers, reply);
        if !self.unsent.is_empty() || !self.sending.is_empty() {
            self.deliver(mem::take(&mut post), None);
            self.send_halves();
        }
        if self.unsent.is_empty() && self.sending.is_empty() {
            self.end(post);
        }
    }

    fn settle(&mut self, callers: Vec<Caller>, reply: Result<Reply, Arc<str>>) -> Post {
        match reply {
            Ok(Reply::Written(items)) => {
                let fates = items.into_iter().map(Fate::Written);
                callers.into_iter().zip(fates).collect()
            }
            Ok(Reply::WrongRows { problem }) => self.give_up(callers, &problem),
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

    fn give_up(&mut self, callers: Vec<Caller>, problem: &str) -> Post {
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
            return self.for_the_body(refused);
        }
        if self.partition.link.conditions(rt::now()).is_suspended {
            let one_by_one = (0..refused.items.len()).rev();
            self.unsent
                .extend(one_by_one.map(|last| refused.split_off(last)));
            return Post::new();
        }
        self.telemetry().count(Counter::SplitBatches, 1);
        let second = refused.split_off(midpoint(refused.items.len()));
        self.unsent.extend([second, refused]);
        Post::new()
    }

    fn send_halves(&mut self) {
        while self.has_turn() {
            match self.unsent.pop() {
                Some(half) if half.items.len() == 1 => self.hand_back(half),
                Some(half) => self.send(half),
                None => return,
            }
        }
    }

    /// Gives one item to its caller, whose body will get the real error. If that caller has left, the
    /// item goes as a batch of one.
    fn hand_back(&mut self, mut half: Unsent) {
        let caller = &mut half.callers[0];
        let fate = self.unwritten(half.items.remove(0), caller, Some(&self.writer));
        if let Some(Fate::Unwritten(mut orphan)) = caller.mailbox.deliver(fate) {
            caller.row = orphan.hold.row.take();
            half.items.push(orphan.item);
            self.send(half);
        }
    }

    /// Items that will be in no further batch.
    fn for_the_body(&self, Unsent { items, callers }: Unsent) -> Post {
        let settle = |(item, mut caller)| {
            let fate = self.unwritten(item, &mut caller, None);
            (caller, fate)
        };
        items.into_iter().zip(callers).map(settle).collect()
    }

    /// The caller's row goes back with its item.
    fn unwritten(&self, item: Item, caller: &mut Caller, writer: Option<&Arc<dyn Writer>>) -> Fate {
        let hold = Hold {
            partition: Arc::clone(&self.partition),
            row: caller.row.take(),
            flight: None,
        };
        let writer = writer.cloned();
        Fate::Unwritten(Box::new(Unwritten { item, writer, hold }))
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
        let (telemetry, ran) = (self.telemetry(), rt::now() - self.flight.started);
        if let Some(waited) = self.waited {
            telemetry.count(Counter::Calls, self.size as u64);
            telemetry.count_batch(self.size, || (waited, ran));
            self.partition.function.note_sharing(self.size as u64);
            self.partition.function.streak.note(false);
        }
        self.span.close(self.size as u64, Some(self.size));
        self.deliver(post, Some(self.flight));
    }

    fn deliver(&self, post: Post, ended: Option<Flight>) {
        let rows = Vec::from_iter(post.iter().filter_map(|(caller, _)| caller.row));
        let chores = self.partition.ended(&rows, ended);
        let undelivered = (post.into_iter()).filter_map(|(to, fate)| to.mailbox.deliver(fate));
        undelivered.for_each(discard);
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
        let _entered = partition.link.runtime.enter();
        partition.runtime_gone();
        let at_stake = self.sending.iter_mut().flat_map(|it| it.callers.drain(..));
        let at_stake = at_stake.collect();
        let mut post = self.give_up(at_stake, "was running when its runtime shut down");
        for unsent in mem::take(&mut self.unsent) {
            post.extend(self.for_the_body(unsent));
        }
        self.end(post);
    }
}
