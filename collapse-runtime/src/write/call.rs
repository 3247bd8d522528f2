//! One call, from joining the queue until it has a result or must run the body.

use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::mailbox::{Fate, Mail, Mailbox, Unwritten};
use super::partition::Entry;
use super::visit::Visit;
use super::writer::{Answer, Item, Writer};
use crate::erased::Erased;
use crate::limit::{BodyPlace, BodySlot, Need};
use crate::observe::{Cause, ContainedSpan};
use crate::rt::Lookout;
use crate::rt::reentry::{FunctionId, Inside, Marked};

/// What a call has come to.
pub(crate) enum Turn {
    Written(Answer),
    Failed(Item, Arc<Erased>),
    /// The item is certainly unwritten.
    RunBody(Item, BodyRun),
    /// Nobody can know whether the item was written. This is the message to panic with.
    Unknown(String),
}

pub(crate) struct Call {
    visit: Visit,
    mailbox: Arc<Mailbox>,
    stage: Stage,
    /// Its place in line for a slot for the body.
    place: Option<BodyPlace>,
    /// `None` once it has found the runtime blocked.
    lookout: Option<Lookout>,
}

enum Stage {
    /// Its item is in the queue or in a batch.
    Waiting,
    /// It wants a slot for the body. Its item stays in the queue until it has one, so that when the
    /// backend recovers a backlog leaves in batches, and not one body at a time.
    Overdue,
    /// It has its item back, and wants a slot for the body.
    Holding(Unwritten),
}

impl Call {
    pub(crate) fn join(
        mut visit: Visit,
        item: Item,
        weight: usize,
        new_writer: &dyn Fn() -> Arc<dyn Writer>,
    ) -> Self {
        let mailbox = Mailbox::new();
        let entry = Entry {
            item,
            mailbox: Arc::clone(&mailbox),
            caller_span: ContainedSpan::of_caller(),
        };
        visit.join(entry, weight, new_writer);
        Self {
            visit,
            mailbox,
            stage: Stage::Waiting,
            place: None,
            lookout: Some(Lookout::default()),
        }
    }

    pub(crate) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Turn> {
        match self.mailbox.collect(cx.waker()) {
            Mail::Nothing => {}
            Mail::Overdue if matches!(self.stage, Stage::Holding(_)) => {}
            Mail::Overdue => self.stage = Stage::Overdue,
            Mail::Fate(fate) => {
                self.visit.forget_ticket();
                match fate {
                    Fate::Written(answer) => return Poll::Ready(Turn::Written(answer)),
                    Fate::Failed(item, error) => return Poll::Ready(Turn::Failed(item, error)),
                    Fate::Unknown(reason) => return Poll::Ready(self.unknown(&reason)),
                    Fate::Unwritten(unwritten) => self.stage = Stage::Holding(unwritten),
                }
            }
        }
        if matches!(self.stage, Stage::Overdue) && !self.visit.is_queued() {
            (self.stage, self.place) = (Stage::Waiting, None);
        }
        let run = match self.stage {
            Stage::Waiting => None,
            Stage::Overdue | Stage::Holding(_) => self.take_slot(cx.waker()),
        };
        let run = run.or_else(|| self.is_runtime_blocked(cx.waker()).then(BodyRun::default));
        let turn = run.and_then(|run| Some(Turn::RunBody(self.take_item()?, run)));
        turn.map_or(Poll::Pending, Poll::Ready)
    }

    fn unknown(&self, reason: &str) -> Turn {
        let name = self.visit.partition.function.name();
        Turn::Unknown(format!(
            "`{name}` cannot tell whether its item was written: its batch {reason}"
        ))
    }

    fn take_slot(&mut self, waker: &Waker) -> Option<BodyRun> {
        let function = FunctionId::of(self.visit.partition.function);
        // A call made by a body uses that body's slot, or it would queue behind its own parent.
        if Inside::Body(function).holds() {
            return Some(BodyRun::default());
        }
        let place = self
            .place
            .get_or_insert_with(|| self.visit.partition.body_place());
        let slot = place.enter(Need::PLAIN, waker)?;
        Some(BodyRun(Some(Box::new((slot, function)))))
    }

    /// True only once: a batch that has started by then can only be waited for.
    fn is_runtime_blocked(&mut self, waker: &Waker) -> bool {
        let finds_blocked = |lookout: &mut Lookout| lookout.finds_runtime_blocked(waker);
        self.lookout.take_if(finds_blocked).is_some()
    }

    /// `None` if the item's batch has started, so that the call must wait for that after all.
    fn take_item(&mut self) -> Option<Item> {
        self.place = None;
        let (item, cause) = match mem::replace(&mut self.stage, Stage::Waiting) {
            Stage::Holding(unwritten) => (unwritten.item, Cause::Error),
            Stage::Waiting | Stage::Overdue => (self.visit.withdraw()?, Cause::Timeout),
        };
        let telemetry = &self.visit.partition.function.telemetry;
        telemetry.count_fallbacks(cause, 1);
        Some(item)
    }
}

/// A write goes on once its batch has started, even if its item was on its way back for the body.
impl Drop for Call {
    fn drop(&mut self) {
        let stage = mem::replace(&mut self.stage, Stage::Waiting);
        let ((Some(Fate::Unwritten(unwritten)), _) | (_, Stage::Holding(unwritten))) =
            (self.mailbox.close(), stage)
        else {
            return;
        };
        if let Some(writer) = unwritten.writer {
            let orphan = Entry {
                item: unwritten.item,
                mailbox: Arc::clone(&self.mailbox),
                caller_span: None,
            };
            self.visit.partition.send_alone(orphan, writer);
        }
    }
}

/// What a caller holds while it runs the body. Boxed, because it is part of every call's future.
#[derive(Default)]
pub(crate) struct BodyRun(Option<Box<(BodySlot, FunctionId)>>);

impl BodyRun {
    /// Hold the result during each poll of the body.
    pub(crate) fn mark_thread(&self) -> Option<Marked> {
        let (_, function) = self.0.as_deref()?;
        Some(Inside::Body(*function).mark())
    }

    /// Frees the slot. An error counts as a body that works: for a lone item it is the right answer.
    pub(crate) fn body_returned(&mut self) {
        if let Some(mut held) = self.0.take() {
            held.0.body_returned(true);
        }
    }
}
