//! What advice rests on, and how much of it is enough.

/// Nothing is concluded from fewer calls than this. It is a power of two.
pub(super) const MANY_CALLS: u64 = 256;

/// Calls overlap if at least this many scopes have a batch at once.
pub(super) const CROWD: usize = 8;

/// The calls of a function whose batches have ended.
#[derive(Clone, Copy, Debug)]
pub(super) struct Traffic {
    pub(super) calls: u64,
    /// Those whose batch had other calls too.
    pub(super) shared: u64,
    /// Those that were alone in their batch while a [`CROWD`] of scopes had one.
    pub(super) alone_in_a_crowd: u64,
}
