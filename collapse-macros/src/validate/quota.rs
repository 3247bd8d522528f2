//! The options for a service that has no batch call, or a quota: those that rule out others.

use syn::{Error, Result};

use crate::parse::Options;

pub(super) fn check_options(options: &Options) -> Result<()> {
    if options.single_flight.is_some() {
        for name in &options.names {
            if let Some(fix) = beside_single_flight(&name.to_string()) {
                let message = format!("`{name}` means nothing beside `single_flight`, {fix}");
                return Err(Error::new_spanned(name, message));
            }
        }
    }
    if let (Some(split_if), None) = (&options.split_if, &options.on_error) {
        let message = "`split_if` says which errors `on_error` keeps to one key's callers; add \
            `on_error = |error| ..`, or remove `split_if`, and any error leads to halves and bodies";
        return Err(Error::new_spanned(&split_if.name, message));
    }
    let find = |wanted: &str| options.names.iter().find(|name| *name == wanted);
    let quota = find("max_requests_per_second").or(find("retry_after"));
    if let (Some(min_batch_size), Some(quota)) = (find("min_batch_size"), quota) {
        let message = format!(
            "`min_batch_size` means nothing beside `{quota}`, under which a small batch is sent \
             too, since its bodies would be more requests; remove `min_batch_size`"
        );
        return Err(Error::new_spanned(min_batch_size, message));
    }
    Ok(())
}

/// Why an option cannot go with `single_flight`, and what to do, if it cannot.
fn beside_single_flight(option: &str) -> Option<&'static str> {
    Some(match option {
        "single_flight"
        | "max_wait_ms"
        | "key"
        | "context"
        | "scope"
        | "partition_by"
        | "task_locals"
        | "when"
        | "on_error"
        | "share_in_flight"
        | "request_cache"
        | "name"
        | "crate"
        | "max_requests_per_second" => return None,
        "batch" => {
            "which is for a backend with no batch call; keep one. A batch merges equal keys too"
        }
        "on_timeout" => {
            "whose callers wait for a body; remove it, and put the call in `tokio::time::timeout`"
        }
        "retry_after" => "since a call's body runs only once; remove it, and retry inside the body",
        "max_concurrent_batches" | "max_concurrent_fallbacks" => {
            "where distinct keys run at once; remove it, and take a semaphore's permit in the body"
        }
        _ => "which sends no batch; remove it",
    })
}
