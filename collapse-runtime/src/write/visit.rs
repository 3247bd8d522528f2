//! A call's dealings with its partition.

use std::sync::Arc;

use super::batch;
use super::partition::{Entry, Function, Partition};
use super::queue::Ticket;
use super::writer::{Item, Writer};
use crate::erased::Part;
use crate::observe::Counter;
use crate::rt::Runtime;
use crate::rt::reentry::{FunctionId, Inside};

/// One call's stay in a partition, which cannot retire meanwhile. Dropping it withdraws the call's
/// item, if its batch has not started.
///
/// It begins before the item joins, because the scope may borrow from the item, which then moves.
#[expect(
    missing_debug_implementations,
    reason = "only generated code can name it"
)]
pub struct Visit {
    pub(super) partition: Arc<Partition>,
    /// `Some` for as long as the item may be in the queue.
    ticket: Option<Ticket>,
}

impl Visit {
    /// `None` if the call goes straight to the body.
    pub fn begin(function: &'static Function, scope: &[&dyn Part]) -> Option<Self> {
        // A call from within its own function's batch would wait for that batch's slot.
        if !function.settings.is_enabled() || Inside::Batch(FunctionId::of(function)).holds() {
            return None;
        }
        let runtime = Runtime::current()?.id();
        let new = |function, key| Partition::new(function, key, batch::spawn);
        let (partition, ()) = function.enter_partition(runtime, scope, new, |partition, _| {
            partition.visits.begin().then_some(())
        });
        let ticket = None;
        Some(Self { partition, ticket })
    }

    pub(super) fn join(
        &mut self,
        entry: Entry,
        weight: usize,
        new_writer: &dyn Fn() -> Arc<dyn Writer>,
    ) {
        let (ticket, chores) = self.partition.join(entry, weight, new_writer);
        self.ticket = Some(ticket);
        self.partition.carry_out(chores);
    }

    pub(super) fn is_queued(&self) -> bool {
        self.ticket
            .is_some_and(|ticket| self.partition.is_queued(ticket))
    }

    /// `None` if the item's batch has started. One lock decides between this and that start.
    pub(super) fn withdraw(&mut self) -> Option<Item> {
        let (partition, ticket) = (&self.partition, self.ticket.take()?);
        let entry = partition.withdraw(ticket)?;
        partition.function.telemetry.count(Counter::Calls, 1);
        Some(entry.item)
    }

    /// The item's batch has started, so there is nothing left to withdraw.
    pub(super) fn forget_ticket(&mut self) {
        self.ticket = None;
    }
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
