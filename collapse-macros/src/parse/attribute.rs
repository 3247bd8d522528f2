//! The two attributes, and the options that each one takes.

use syn::{Error, Ident, Result};

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Attribute {
    #[default]
    Read,
    Write,
}

/// Every option of `#[request_collapser]`, as an example of its use.
const READ_OPTIONS: &[&str] = &[
    "batch = \"load_many\"",
    "single_flight",
    "max_wait_ms = 500",
    "window_ms = 5",
    "min_batch_size = 2",
    "max_batch_size = 500",
    "weight = text.len()",
    "max_batch_weight = 8192",
    "max_concurrent_batches = 4",
    "max_concurrent_fallbacks = 64",
    "max_requests_per_second = 10",
    "key = id",
    "context(pool)",
    "scope = global",
    "partition_by = tenant()",
    "task_locals(same(TENANT), ignore(TRACE_ID))",
    "when = range.is_some()",
    "row_key = |row| row.id",
    "group_by = |row| row.owner",
    "positional",
    "match_by = |mail| mail.to_lowercase()",
    "on_missing = fallback",
    "on_error = |error| MyError::new(error)",
    "split_if = |error| error.is_bad_request()",
    "retry_after = |error| error.retry_after()",
    "on_timeout = || MyError::Busy",
    "spawn",
    "share_in_flight",
    "request_cache",
    "verify = 100",
    "name = \"users.fetch\"",
    "crate = collapse_runtime",
];

const WRITE_OPTIONS: &[&str] = &[
    "batch = \"insert_all\"",
    "max_wait_ms = 500",
    "window_ms = 5",
    "max_batch_size = 500",
    "weight = text.len()",
    "max_batch_weight = 8192",
    "max_concurrent_batches = 4",
    "max_concurrent_fallbacks = 64",
    "item = event",
    "context(pool)",
    "scope = global",
    "partition_by = tenant()",
    "task_locals(same(TENANT), ignore(TRACE_ID))",
    "when = !event.is_urgent",
    "unique_by = event.id",
    "independent",
    "row_key = |row| row.id",
    "positional",
    "on_missing = || MyError::NotFound",
    "split_if = |error| error.is_constraint()",
    "on_error = |error| MyError::new(error)",
    "name = \"events.insert\"",
    "crate = collapse_runtime",
];

impl Attribute {
    pub(crate) fn name(self) -> &'static str {
        self.choose("request_collapser", "write_collapser")
    }

    /// What a call adds to its batch, which is also the option that names those arguments.
    pub(crate) fn key_or_item(self) -> &'static str {
        self.choose("key", "item")
    }

    pub(crate) fn choose<T>(self, for_reads: T, for_writes: T) -> T {
        match self {
            Self::Read => for_reads,
            Self::Write => for_writes,
        }
    }

    /// An example of the option that comes first.
    pub(super) fn first_usage(self) -> &'static str {
        self.options()[0]
    }

    /// An example of the option's use.
    pub(super) fn usage_of(self, name: &Ident) -> Result<&'static str> {
        let (written, other) = (name.to_string(), self.choose(Self::Write, Self::Read));
        let is_it = |usage: &&str| name_in(usage) == written;
        if let Some(usage) = self.options().iter().copied().find(is_it) {
            return Ok(usage);
        }
        let message = match other.options().iter().copied().find(is_it) {
            Some(_) => {
                let (other, fix) = (other.name(), in_place_of(&written));
                format!("`{name}` is an option of `#[{other}]` only; {fix}")
            }
            None => format!("unknown option `{name}`; {}", self.guess(&written)),
        };
        Err(Error::new(name.span(), message))
    }

    fn options(self) -> &'static [&'static str] {
        self.choose(READ_OPTIONS, WRITE_OPTIONS)
    }

    fn guess(self, written: &str) -> String {
        let names: Vec<_> = self.options().iter().copied().map(name_in).collect();
        let likeness = |name: &str| strsim::jaro_winkler(written, name);
        let nearest = names
            .iter()
            .max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        match nearest.filter(|name| likeness(name) > 0.8) {
            Some(name) => format!("did you mean `{name}`?"),
            None => format!("the options are `{}`", names.join("`, `")),
        }
    }
}

/// What to do about an option that is written on the attribute that lacks it.
fn in_place_of(option: &str) -> &'static str {
    match option {
        "item" => "write `key = ..`, or use that attribute if this function writes",
        "single_flight" => "remove it, since every item is written, and name a `batch`",
        "max_requests_per_second" => {
            "write `window_ms` and `max_concurrent_batches = 1` to space batches out"
        }
        "retry_after" => {
            "remove it, since a write is sent at most once, and retry in the batch function"
        }
        "key" => "write `item = ..`",
        "spawn" => "remove it, since a write's batch always runs in a task of its own",
        "unique_by" | "independent" => {
            "remove it, since a read's equal keys merge, or use that attribute if this function writes"
        }
        "group_by" => "write `positional`, and have the batch function return a list for each item",
        "match_by" => {
            "put the spelling that the store compares into both `unique_by` and `row_key`"
        }
        "on_timeout" => "remove it, since a write's batch is never timed out once it has started",
        "min_batch_size" => "remove it, since a lone write runs the body already",
        "verify" => "remove it, since running the body too would write the item twice",
        _ => "remove it, since every item is written, and gets a result of its own",
    }
}

fn name_in(usage: &str) -> &str {
    usage.split([' ', '(']).next().unwrap_or(usage)
}
