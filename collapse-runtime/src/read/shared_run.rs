//! The one run of the body that the callers of a key try to share.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use foldhash::fast::FixedState;

use super::machine::{KeyIndex, Want};
use crate::erased::Erased;
use crate::rt::Mutex;

/// Kept with a batch's keys, and used only once no more callers can join it. So a run that begins
/// here is fresh for each of them, and for nobody else.
#[derive(Default)]
pub(super) struct SharedRuns(Mutex<HashMap<KeyIndex, Arc<SharedRun>, FixedState>>);

impl SharedRuns {
    /// A key with no other caller now may have had one, who has left to run the body.
    pub(super) fn of(&self, Want { key, has_company }: Want) -> Option<Arc<SharedRun>> {
        let mut runs = self.0.lock();
        match has_company {
            true => Some(Arc::clone(runs.entry(key).or_default())),
            false => runs.get(&key).cloned(),
        }
    }
}

#[derive(Clone, Default)]
pub(super) enum RunState {
    #[default]
    Unclaimed,
    Running {
        patience_ends: Instant,
    },
    Succeeded(Arc<Erased>),
    Failed,
}

#[derive(Default)]
pub(super) struct SharedRun(Mutex<(RunState, Vec<Waker>)>);

impl SharedRun {
    /// The state now. `waker` is woken when that changes.
    pub(super) fn watch(&self, waker: &Waker) -> RunState {
        let (state, watchers) = &mut *self.0.lock();
        let may_change = matches!(state, RunState::Unclaimed | RunState::Running { .. });
        if may_change && !watchers.last().is_some_and(|last| last.will_wake(waker)) {
            watchers.push(waker.clone());
        }
        state.clone()
    }

    /// Whether this caller is the one to run the body.
    pub(super) fn claim(&self, patience_ends: Instant) -> bool {
        let is_unclaimed = |state: &RunState| matches!(state, RunState::Unclaimed);
        self.change(is_unclaimed, RunState::Running { patience_ends })
    }

    /// Only the first ending counts.
    pub(super) fn end(&self, ending: RunState) {
        self.change(|state| matches!(state, RunState::Running { .. }), ending);
    }

    fn change(&self, is_due: impl Fn(&RunState) -> bool, next: RunState) -> bool {
        let mut run = self.0.lock();
        if !is_due(&run.0) {
            return false;
        }
        let (_, watchers) = mem::replace(&mut *run, (next, Vec::new()));
        drop(run);
        watchers.into_iter().for_each(Waker::wake);
        true
    }
}
