//! Where a call hears what became of its item.

use std::mem;
use std::sync::Arc;
use std::task::Waker;

use super::hold::Hold;
use super::machine::Notice;
use super::writer::{Item, Writer};
use crate::erased::Erased;
use crate::observe::Cause;
use crate::rt::Mutex;

/// The fate of an item whose batch has started.
pub(super) enum Fate {
    Written(Item),
    Failed(Item, Arc<Erased>),
    /// Nobody can know whether it was written, for this reason.
    Unknown(Arc<str>),
    /// Boxed, because it is rare, and would make every call larger.
    Unwritten(Box<Unwritten>),
}

/// An item that is certainly not written, on its way back to its caller for the body.
pub(super) struct Unwritten {
    pub(super) item: Item,
    /// Sends it as a batch of one, should its caller leave. `None` if that has been tried, or cannot be.
    pub(super) writer: Option<Arc<dyn Writer>>,
    pub(super) hold: Hold,
}

/// Notices are sent outside the partition's lock, so the item's batch may have started since.
#[derive(Default)]
pub(super) struct Mail {
    pub(super) released: Option<Cause>,
    pub(super) is_alone: bool,
    pub(super) fate: Option<Fate>,
}

pub(super) struct Mailbox(Mutex<State>);

struct State {
    /// `None` once the caller has left.
    mail: Option<Mail>,
    waker: Option<Waker>,
}

impl Mailbox {
    pub(super) fn new() -> Arc<Self> {
        let (mail, waker) = (Some(Mail::default()), None);
        Arc::new(Self(Mutex::new(State { mail, waker })))
    }

    /// Gives `fate` back if the caller has left.
    #[inline]
    pub(super) fn deliver(&self, fate: Fate) -> Option<Fate> {
        let mut fate = Some(fate);
        self.add(|mail| mail.fate = fate.take());
        fate
    }

    pub(super) fn notify(&self, notice: Notice) {
        self.add(|mail| match notice {
            Notice::Released(cause) => mail.released = Some(cause),
            Notice::Alone => mail.is_alone = true,
        });
    }

    fn add(&self, add: impl FnOnce(&mut Mail)) {
        let mut state = self.0.lock();
        state.mail.as_mut().map(add);
        let waker = state.waker.take();
        drop(state);
        waker.into_iter().for_each(Waker::wake);
    }

    /// Takes the mail, and has `waker` woken when there is more.
    #[inline(always)]
    pub(super) fn collect(&self, waker: &Waker) -> Mail {
        let mut state = self.0.lock();
        let mail = state.mail.as_mut().map(mem::take);
        let mail = mail.expect("a caller that has left is not polled");
        // The usual ending, after which the call is not polled again.
        let is_written = matches!(mail.fate, Some(Fate::Written(_)));
        let _old_waker = mem::replace(&mut state.waker, (!is_written).then(|| waker.clone()));
        drop(state);
        mail
    }

    /// Refuses all further mail. Gives a fate that was delivered and not collected.
    pub(super) fn close(&self) -> Option<Fate> {
        let (mail, waker) = (None, None);
        let old = mem::replace(&mut *self.0.lock(), State { mail, waker });
        old.mail?.fate
    }
}
