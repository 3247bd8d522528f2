//! Where a call hears what became of its item.

use std::mem;
use std::sync::Arc;
use std::task::Waker;

use super::writer::{Answer, Item, Writer};
use crate::erased::Erased;
use crate::rt::Mutex;

/// The fate of an item whose batch has started.
pub(super) enum Fate {
    Written(Answer),
    Failed(Item, Arc<Erased>),
    /// Nobody can know whether it was written, for this reason.
    Unknown(Arc<str>),
    Unwritten(Unwritten),
}

/// An item that is certainly not written, on its way back to its caller for the body.
pub(super) struct Unwritten {
    pub(super) item: Item,
    /// Sends it as a batch of one, should its caller leave. `None` if that has been tried, or cannot be.
    pub(super) writer: Option<Arc<dyn Writer>>,
}

pub(super) enum Mail {
    Nothing,
    /// `max_wait_ms` passed before the item's batch started. It may have started since.
    Overdue,
    Fate(Fate),
}

pub(super) struct Mailbox(Mutex<State>);

struct State {
    /// `None` once the caller has left.
    mail: Option<Mail>,
    waker: Option<Waker>,
}

impl Mailbox {
    pub(super) fn new() -> Arc<Self> {
        let (mail, waker) = (Some(Mail::Nothing), None);
        Arc::new(Self(Mutex::new(State { mail, waker })))
    }

    /// Gives `fate` back if the caller has left.
    pub(super) fn deliver(&self, fate: Fate) -> Option<Fate> {
        let mut state = self.0.lock();
        let Some(mail) = &mut state.mail else {
            return Some(fate);
        };
        *mail = Mail::Fate(fate);
        let waker = state.waker.take();
        drop(state);
        waker.into_iter().for_each(Waker::wake);
        None
    }

    pub(super) fn mark_overdue(&self) {
        let mut state = self.0.lock();
        // This runs outside the partition's lock, so a whole batch may have overtaken it.
        if let Some(mail @ Mail::Nothing) = &mut state.mail {
            *mail = Mail::Overdue;
            let waker = state.waker.take();
            drop(state);
            waker.into_iter().for_each(Waker::wake);
        }
    }

    /// Takes the mail, and has `waker` woken when there is more.
    pub(super) fn collect(&self, waker: &Waker) -> Mail {
        let mut state = self.0.lock();
        // The usual ending, after which the call is not polled again.
        let is_written = matches!(state.mail, Some(Mail::Fate(Fate::Written(_))));
        let _old_waker = mem::replace(&mut state.waker, (!is_written).then(|| waker.clone()));
        let mail = state.mail.replace(Mail::Nothing);
        drop(state);
        mail.expect("a caller that has left is not polled")
    }

    /// Refuses all further mail. Gives a fate that was delivered and not collected.
    pub(super) fn close(&self) -> Option<Fate> {
        let (mail, waker) = (None, None);
        let old = mem::replace(&mut *self.0.lock(), State { mail, waker });
        match old.mail {
            Some(Mail::Fate(fate)) => Some(fate),
            _ => None,
        }
    }
}
