//! What a runtime says of itself.

pub(crate) struct Census {
    pub(crate) workers: usize,
    /// The tasks in the global queue, which those on a worker's own queue overtake.
    pub(crate) queued_tasks: usize,
}
