//! Shows a function's scopes to its telemetry, which warns if they keep all calls apart.

use super::{Function, Partition};
use crate::observe::WaitingScope;

impl<P: Partition> Function<P> {
    /// A batch of `calls` has ended. No partition's lock may be held.
    #[inline]
    pub(crate) fn note_sharing(&self, calls: u64) {
        if self.telemetry.note_sharing(calls, self.partitions.len()) {
            self.review_scopes();
        }
    }

    #[cold]
    fn review_scopes(&self) {
        let partitions = self.partitions.to_vec();
        let scopes = partitions.iter().map(|partition| WaitingScope {
            calls: partition.waiting() as u64,
            runtime: partition.key().runtime,
            part_hashes: partition.key().part_hashes.to_vec(),
        });
        self.telemetry
            .review_scopes(self.options.scope_parts, &Vec::from_iter(scopes));
    }
}
