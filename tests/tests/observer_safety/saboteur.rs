//! A subscriber and a recorder that panic in whichever of their calls they are told to.

use std::panic::resume_unwind;
use std::sync::{Arc, LazyLock, Mutex};

use metrics::{Counter, Gauge, Histogram, Key, KeyName, SharedString, Unit};
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Event, Metadata, Subscriber};
use tracing_core::span::Current;

/// Which calls panic.
#[derive(Clone, Copy, Debug, Default)]
pub enum Plan {
    #[default]
    None,
    All,
    AllOf(&'static str),
    /// The call at this place in the order of all calls.
    Nth(usize),
}

#[derive(Clone, Default)]
pub struct Saboteur(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    plan: Plan,
    /// The methods called since the plan was set.
    calls: Vec<&'static str>,
}

impl Saboteur {
    /// Returns the calls that were made under the plan before.
    pub fn follow(&self, plan: Plan) -> Vec<&'static str> {
        let calls = Vec::new();
        std::mem::replace(&mut *self.0.lock().unwrap(), State { plan, calls }).calls
    }

    fn called<R>(&self, method: &'static str, result: R) -> R {
        let mut state = self.0.lock().unwrap();
        let panics = match state.plan {
            Plan::None => false,
            Plan::All => true,
            Plan::AllOf(chosen) => chosen == method,
            Plan::Nth(nth) => nth == state.calls.len(),
        };
        state.calls.push(method);
        drop(state);
        if panics {
            // Past the panic hook, which would print thousands of these.
            resume_unwind(Box::new("a bug in the observer"));
        }
        result
    }

    fn series(&self, method: &'static str) -> Arc<Self> {
        self.called(method, Arc::new(self.clone()))
    }
}

/// The span that every caller seems to be in. To enter a real one would be the test's call into
/// the subscriber, and not the library's.
pub static REQUEST: LazyLock<&Metadata<'_>> = LazyLock::new(|| {
    tracing::info_span!("request")
        .metadata()
        .expect("it is enabled")
});

impl Subscriber for Saboteur {
    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        self.called("register_callsite", Interest::sometimes())
    }

    fn enabled(&self, _: &Metadata<'_>) -> bool {
        self.called("enabled", true)
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        self.called("new_span", Id::from_u64(1))
    }

    fn record(&self, _: &Id, _: &Record<'_>) {
        self.called("record", ());
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {
        self.called("record_follows_from", ());
    }

    fn event_enabled(&self, _: &Event<'_>) -> bool {
        self.called("event_enabled", true)
    }

    fn event(&self, _: &Event<'_>) {
        self.called("event", ());
    }

    fn enter(&self, _: &Id) {
        self.called("enter", ());
    }

    fn exit(&self, _: &Id) {
        self.called("exit", ());
    }

    fn clone_span(&self, id: &Id) -> Id {
        self.called("clone_span", id.clone())
    }

    fn try_close(&self, _: Id) -> bool {
        self.called("try_close", true)
    }

    fn current_span(&self) -> Current {
        self.called("current_span", Current::new(Id::from_u64(2), *REQUEST))
    }
}

impl metrics::Recorder for Saboteur {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {
        self.called("describe_counter", ());
    }

    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {
        self.called("describe_gauge", ());
    }

    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {
        self.called("describe_histogram", ());
    }

    fn register_counter(&self, _: &Key, _: &metrics::Metadata<'_>) -> Counter {
        Counter::from_arc(self.series("register_counter"))
    }

    fn register_gauge(&self, _: &Key, _: &metrics::Metadata<'_>) -> Gauge {
        Gauge::from_arc(self.series("register_gauge"))
    }

    fn register_histogram(&self, _: &Key, _: &metrics::Metadata<'_>) -> Histogram {
        Histogram::from_arc(self.series("register_histogram"))
    }
}

impl metrics::CounterFn for Saboteur {
    fn increment(&self, _: u64) {
        self.called("count", ());
    }

    fn absolute(&self, _: u64) {
        self.called("count", ());
    }
}

impl metrics::GaugeFn for Saboteur {
    fn increment(&self, _: f64) {
        self.called("move_gauge", ());
    }

    fn decrement(&self, _: f64) {
        self.called("move_gauge", ());
    }

    fn set(&self, _: f64) {
        self.called("move_gauge", ());
    }
}

impl metrics::HistogramFn for Saboteur {
    fn record(&self, _: f64) {
        self.called("sample", ());
    }
}
