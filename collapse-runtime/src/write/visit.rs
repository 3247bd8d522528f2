//! A call's dealings with its partition.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use super::batch;
use super::hold::Hold;
use super::machine::{Place, Terms};
use super::partition::{Entry, Function, Partition};
use super::rows::Row;
use super::writer::{Item, Writer};
use crate::erased::Part;
use crate::function::Shortcut;
use crate::observe::Counter;
use crate::rt::Runtime;
use crate::rt::reentry::{FunctionId, Inside};

/// One call's stay in a partition, which cannot retire meanwhile. Dropping it withdraws the call's
/// item, if its batch has not started.
///
/// It begins before the item joins, because the scope may borrow from the item, which then moves.
pub(crate) struct Visit {
    pub(super) partition: Arc<Partition>,
    /// `Some` for as long as the item may be in the queue.
    place: Option<Place>,
}

/// How a collapsed call begins.
pub(crate) enum Entrance {
    Queue(Visit),
    Shortcut(Shortcut),
}

impl Visit {
    /// `None` if the call is not collapsed. One from within its own function's batch could wait for that
    /// batch's slot.
    pub(crate) fn begin(function: &'static Function, scope: &[&dyn Part]) -> Option<Entrance> {
        if !function.settings.is_enabled() || Inside::Batch(FunctionId::of(function)).holds() {
            return None;
        }
        let runtime = Runtime::current()?;
        let would_run_the_body = || lone_writes_run_the_body(function);
        if let Some(shortcut) = function.take_shortcut(&runtime, would_run_the_body) {
            return Some(Entrance::Shortcut(shortcut));
        }
        let new = |function, key| Partition::new(function, key, batch::spawn);
        let (partition, ()) = function.enter_partition(runtime.id(), scope, new, |partition| {
            partition.visits.begin().then_some(())
        });
        let place = None;
        Some(Entrance::Queue(Self { partition, place }))
    }

    /// The row that a `unique_by` value stands for.
    pub(crate) fn row_of(&self, value: &impl Hash) -> Row {
        Row(self.partition.function.hasher.hash_one(value))
    }

    /// Whether another item holds the entry's row, so that this one is parked.
    #[inline(always)]
    pub(super) fn join(
        &mut self,
        entry: Entry,
        weight: usize,
        new_writer: &dyn Fn() -> Arc<dyn Writer>,
    ) -> bool {
        let terms = Terms {
            weight,
            row: entry.caller.row,
            may_go_alone: lone_writes_run_the_body(self.partition.function),
        };
        self.partition
            .join(entry, terms, new_writer, &mut self.place);
        self.place.is_some_and(|place| place.was_parked)
    }

    pub(super) fn is_queued(&self) -> bool {
        self.place.is_some_and(|place| self.partition.has(place))
    }

    /// `None` if the item's batch has started. One lock decides between this and that start.
    pub(super) fn withdraw(&mut self) -> Option<Item> {
        let (partition, place) = (&self.partition, self.place.take()?);
        let entry = partition.withdraw(place)?;
        partition.function.telemetry.count(Counter::Calls, 1);
        Some(entry.item)
    }

    /// `None` if the item has found company.
    pub(super) fn go_alone(&mut self) -> Option<(Item, Hold)> {
        let (entry, flight) = self.partition.go_alone(self.place?)?;
        self.place = None;
        let hold = Hold {
            partition: Arc::clone(&self.partition),
            row: entry.caller.row,
            flight: Some(flight),
        };
        let function = self.partition.function;
        function.telemetry.count(Counter::Calls, 1);
        function.telemetry.count(Counter::UnbatchedCalls, 1);
        function.note_sharing(1);
        function.streak.note(self.partition.visits.count() == 1);
        Some((entry.item, hold))
    }

    /// The item's batch has started, so there is nothing left to withdraw.
    pub(super) fn forget_place(&mut self) {
        self.place = None;
    }
}

/// A window asks for batches, a written limit must count every query, and a test that watches should
/// exercise the batch function.
fn lone_writes_run_the_body(function: &Function) -> bool {
    #[cfg(feature = "testing")]
    if crate::observe::watch::is_watched() {
        return false;
    }
    let limits = function.settings.limits();
    limits.window.is_none()
        && limits.max_concurrent_batches.is_none()
        && function.settings.max_concurrent_fallbacks().is_none()
}

impl Drop for Visit {
    fn drop(&mut self) {
        // Kept until the visit has ended, because the item's own `Drop` may panic.
        let _withdrawn = self.withdraw();
        if self.partition.visits.end() {
            self.partition.last_visit_ended();
        }
    }
}
