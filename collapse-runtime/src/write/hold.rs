//! What a call still has in its partition while its item is in its own hands.

use std::sync::Arc;

use super::flights::Flight;
use super::partition::Partition;
use super::rows::Row;

/// Dropping it gives both back. The row is kept until the body has ended, since a body that waits for
/// a locked row is a sign that any batch with that row would wait too.
pub(super) struct Hold {
    pub(super) partition: Arc<Partition>,
    pub(super) row: Option<Row>,
    /// `Some` for a lone write.
    pub(super) flight: Option<Flight>,
}

impl Drop for Hold {
    fn drop(&mut self) {
        if self.row.is_some() || self.flight.is_some() {
            let _entered = self.partition.link.runtime.enter();
            let chores = self.partition.ended(self.row.as_slice(), self.flight);
            self.partition.carry_out(chores);
        }
    }
}
