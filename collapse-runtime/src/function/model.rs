//! What the loom models of reads and writes share.

use super::{Function, Options, Partition};
use crate::config::Settings;
use crate::rt;

/// Runs `model` on a new function for each interleaving, and checks that it leaves nothing behind.
pub(crate) fn check<P: Partition>(
    settings: Settings,
    model: impl Fn(&'static Function<P>) + Copy + Send + Sync + 'static,
) {
    let options: &Options = Box::leak(Box::new(Options {
        name: None,
        settings,
        scope_parts: &[],
        share_in_flight: false,
        request_cache: false,
        on_timeout: false,
        retry_after: false,
        always_batches: false,
    }));
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.check(move || {
        let run = move || {
            let function = &*Box::leak(Box::new(Function::new("model", options)));
            rt::now();
            model(function);
            assert_eq!(function.partitions.len(), 0, "a scope is left in the map");
            assert_eq!(rt::pending_timers(), 0, "a timer is left");
        };
        spawn(run).join().unwrap();
    });
}

pub(crate) fn spawn<T: Send + 'static>(
    run: impl FnOnce() -> T + Send + 'static,
) -> loom::thread::JoinHandle<T> {
    // Loom's default stack is too small for a debug build.
    loom::thread::Builder::new()
        .stack_size(1 << 15)
        .spawn(run)
        .unwrap()
}
