//! Captures logs and spans by thread, and so by test.
//!
//! There is one global subscriber. With one for each test, a test without any could cache a
//! callsite as disabled for all the others.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Once;

use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

/// A log event or a span.
#[derive(Clone, Debug)]
pub struct Entry {
    pub metadata: &'static Metadata<'static>,
    pub fields: BTreeMap<&'static str, String>,
    pub parent: Option<&'static str>,
    /// The spans that this one is linked to.
    pub follows: Vec<&'static str>,
    /// `None` once the span has closed.
    id: Option<Id>,
}

impl Entry {
    fn new(metadata: &'static Metadata<'static>, parent: Option<&'static str>) -> Self {
        Self {
            metadata,
            fields: BTreeMap::new(),
            parent,
            follows: Vec::new(),
            id: None,
        }
    }

    pub fn is_closed(&self) -> bool {
        self.id.is_none()
    }
}

impl Visit for Entry {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.fields.insert(field.name(), value.to_owned());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

thread_local! {
    static ENTRIES: RefCell<Vec<Entry>> = RefCell::default();
}

/// Every test calls this before it calls the library.
pub fn install() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| tracing_subscriber::registry().with(Capture).init());
}

pub fn entries() -> Vec<Entry> {
    ENTRIES.with_borrow(Vec::clone)
}

pub fn batch_spans() -> Vec<Entry> {
    let is_batch = |entry: &Entry| entry.metadata.name() == "batch";
    entries().into_iter().filter(is_batch).collect()
}

pub fn warnings() -> Vec<Entry> {
    let is_warning = |entry: &Entry| *entry.metadata.level() == Level::WARN;
    entries().into_iter().filter(is_warning).collect()
}

fn change_span(id: &Id, change: impl FnOnce(&mut Entry)) {
    ENTRIES.with_borrow_mut(|entries| {
        let span = entries
            .iter_mut()
            .rfind(|entry| entry.id.as_ref() == Some(id));
        span.map(change)
    });
}

struct Capture;

impl<S: Subscriber + for<'a> tracing_subscriber::registry::LookupSpan<'a>> Layer<S> for Capture {
    fn on_event(&self, event: &Event<'_>, cx: Context<'_, S>) {
        let mut entry = Entry::new(
            event.metadata(),
            cx.event_span(event).map(|span| span.name()),
        );
        event.record(&mut entry);
        ENTRIES.with_borrow_mut(|entries| entries.push(entry));
    }

    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, cx: Context<'_, S>) {
        let parent = cx.span(id).unwrap().parent().map(|span| span.name());
        let mut entry = Entry::new(attributes.metadata(), parent);
        entry.id = Some(id.clone());
        attributes.record(&mut entry);
        ENTRIES.with_borrow_mut(|entries| entries.push(entry));
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, _: Context<'_, S>) {
        change_span(id, |span| values.record(span));
    }

    fn on_follows_from(&self, id: &Id, follows: &Id, cx: Context<'_, S>) {
        change_span(id, |span| {
            span.follows.push(cx.span(follows).unwrap().name())
        });
    }

    fn on_close(&self, id: Id, _: Context<'_, S>) {
        change_span(&id, |span| span.id = None);
    }
}
