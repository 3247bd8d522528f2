//! One call, from joining the queue until it has a result or must run the body.

use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::hold::Hold;
use super::mailbox::{Fate, Mailbox, Unwritten};
use super::partition::{Caller, Entry};
use super::rows::Row;
use super::visit::Visit;
use super::writer::{Item, Writer};
use crate::erased::Erased;
use crate::limit::{BodyPlace, BodySlot};
use crate::observe::{Cause, ContainedSpan};
use crate::rt::reentry::{FunctionId, Inside, Marked};
use crate::rt::{self, Lookout};

/// What a call has come to.
pub(crate) enum Turn {
    Written(Item),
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
    /// It was told that it is alone, and has yielded so that callers who are ready can still join it.
    has_yielded: bool,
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
    Released(Cause),
    /// It has its item back, and wants a slot for the body.
    Holding(Box<Unwritten>),
}

impl Call {
    #[inline]
    pub(crate) fn join(
        mut visit: Visit,
        item: Item,
        weight: usize,
        row: Option<Row>,
        new_writer: &dyn Fn() -> Arc<dyn Writer>,
    ) -> Self {
        let mailbox = Mailbox::new();
        let caller = Caller {
            mailbox: Arc::clone(&mailbox),
            row,
        };
        let entry = Entry {
            item,
            caller,
            caller_span: ContainedSpan::of_caller(),
        };
        let stage = match visit.join(entry, weight, new_writer) {
            true => Stage::Released(Cause::Duplicate),
            false => Stage::Waiting,
        };
        Self {
            visit,
            mailbox,
            stage,
            has_yielded: false,
            place: None,
            lookout: Some(Lookout::default()),
        }
    }

    pub(crate) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Turn> {
        let mail = self.mailbox.collect(cx.waker());
        if let Some(fate) = mail.fate {
            self.visit.forget_place();
            match fate {
                Fate::Written(item) => return Poll::Ready(Turn::Written(item)),
                Fate::Failed(item, error) => return Poll::Ready(Turn::Failed(item, error)),
                Fate::Unknown(reason) => return Poll::Ready(self.unknown(&reason)),
                Fate::Unwritten(unwritten) => self.stage = Stage::Holding(unwritten),
            }
        }
        if let (Some(cause), Stage::Waiting) = (mail.released, &self.stage) {
            self.stage = Stage::Released(cause);
        }
        if mem::replace(&mut self.has_yielded, mail.is_alone) {
            if let Some((item, hold)) = self.visit.go_alone() {
                let slot = (BodySlot::stand_in(self.visit.partition.link.clone()), None);
                return Poll::Ready(Turn::RunBody(item, BodyRun::new(Some(slot), Some(hold))));
            }
        }
        if mail.is_alone {
            rt::yield_to_scheduler(cx);
            return Poll::Pending;
        }
        self.try_body(cx.waker()).map_or(Poll::Pending, Poll::Ready)
    }

    /// `None` if the call must wait on: for its batch, or for a slot.
    fn try_body(&mut self, waker: &Waker) -> Option<Turn> {
        if matches!(self.stage, Stage::Released(_)) && !self.visit.is_queued() {
            (self.stage, self.place) = (Stage::Waiting, None);
        }
        let function = FunctionId::of(self.visit.partition.function);
        let wants_body = !matches!(self.stage, Stage::Waiting);
        // A call made by a body uses that body's slot, or it would queue behind its own parent.
        let has_parents_slot = wants_body && Inside::Body(function).holds();
        let slot = (wants_body && !has_parents_slot).then(|| self.take_slot(waker));
        let slot = slot.flatten().map(|slot| (slot, Some(function)));
        if slot.is_none() && !has_parents_slot && !self.is_runtime_blocked(waker) {
            return None;
        }
        let (item, hold) = self.take_item()?;
        Some(Turn::RunBody(item, BodyRun::new(slot, hold)))
    }

    fn unknown(&self, reason: &str) -> Turn {
        let name = self.visit.partition.function.name();
        Turn::Unknown(format!(
            "`{name}` cannot tell whether its item was written: its batch {reason}"
        ))
    }

    fn take_slot(&mut self, waker: &Waker) -> Option<BodySlot> {
        let place = self
            .place
            .get_or_insert_with(|| BodyPlace::new(self.visit.partition.link.clone()));
        place.enter(1, waker)
    }

    /// True only once: a batch that has started by then can only be waited for.
    fn is_runtime_blocked(&mut self, waker: &Waker) -> bool {
        let finds_blocked = |lookout: &mut Lookout| lookout.finds_runtime_blocked(waker);
        self.lookout.take_if(finds_blocked).is_some()
    }

    /// `None` if the item's batch has started, so that the call must wait for that after all.
    fn take_item(&mut self) -> Option<(Item, Option<Hold>)> {
        self.place = None;
        let (item, hold, cause) = match mem::replace(&mut self.stage, Stage::Waiting) {
            Stage::Holding(unwritten) => (unwritten.item, Some(unwritten.hold), Cause::Error),
            Stage::Released(cause) => (self.visit.withdraw()?, None, cause),
            Stage::Waiting => (self.visit.withdraw()?, None, Cause::Timeout),
        };
        let telemetry = &self.visit.partition.function.telemetry;
        telemetry.count_fallbacks(cause, 1);
        Some((item, hold))
    }
}

/// A write goes on once its batch has started, even if its item was on its way back for the body.
impl Drop for Call {
    fn drop(&mut self) {
        let stage = mem::replace(&mut self.stage, Stage::Waiting);
        let ((Some(Fate::Unwritten(mut unwritten)), _) | (_, Stage::Holding(mut unwritten))) =
            (self.mailbox.close(), stage)
        else {
            return;
        };
        if let Some(writer) = unwritten.writer {
            let caller = Caller {
                mailbox: Arc::clone(&self.mailbox),
                row: unwritten.hold.row.take(),
            };
            let orphan = Entry {
                item: unwritten.item,
                caller,
                caller_span: None,
            };
            self.visit.partition.send_alone(orphan, writer);
        }
    }
}

/// What a caller holds while it runs the body. Boxed, because it is part of every call's future.
#[derive(Default)]
pub(crate) struct BodyRun(Option<Box<Held>>);

struct Held {
    /// With the function, if calls that the body makes may use the slot too.
    slot: Option<(BodySlot, Option<FunctionId>)>,
    _hold: Option<Hold>,
}

impl BodyRun {
    fn new(slot: Option<(BodySlot, Option<FunctionId>)>, _hold: Option<Hold>) -> Self {
        Self(Some(Box::new(Held { slot, _hold })))
    }

    /// Hold the result during each poll of the body.
    pub(crate) fn mark_thread(&self) -> Option<Marked> {
        let (_, function) = self.0.as_ref()?.slot.as_ref()?;
        Some(Inside::Body((*function)?).mark())
    }

    /// Gives all back.
    pub(crate) fn body_returned(&mut self, is_ok: bool) {
        if let Some((mut slot, _)) = self.0.take().and_then(|held| held.slot) {
            slot.body_returned(is_ok);
        }
    }
}
