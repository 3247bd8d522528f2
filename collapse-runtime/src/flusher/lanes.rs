//! All of a Flusher's lanes, and an item's way into one of them.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Poll;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{AcquireError, Semaphore, SemaphorePermit, TryAcquireError};
use tokio::task::coop::{consume_budget, unconstrained};
use tokio::time::timeout;

use super::backlog::Waiting;
use super::ending::Ticket;
use super::lane::Lane;
use super::limits::Limits;
use super::meter::Meter;
use super::{FlusherStats, PushError};
use crate::config::{FlusherSettings, warn_of_idle_setting};
use crate::registry;

/// Hashes an item's routing key.
pub(super) type KeyHash<T> = Box<dyn Fn(&T) -> u64 + Send + Sync>;
pub(super) type Weigh<T> = Box<dyn Fn(&T) -> usize + Send + Sync>;

pub(super) struct Lanes<T, O, E> {
    pub(super) name: Arc<str>,
    pub(super) all: Box<[Lane<T, O, E>]>,
    routing: Routing<T>,
    weigh: Option<Weigh<T>>,
    /// The builder's, which settings override.
    written_limits: Limits,
}

enum Routing<T> {
    /// Each lane has its own room, so a permit is a place in that lane.
    ByKey(KeyHash<T>),
    /// The lanes pool their room, so a permit is a place in some lane. Were it otherwise, one stuck lane
    /// would in time hold every producer.
    RoundRobin { turn: AtomicUsize },
}

/// What the user's closures say of an item. They are asked before it has a place, which their panic
/// would lose.
#[derive(Clone, Copy)]
struct Label {
    lane: usize,
    weight: usize,
}

impl<T, O, E> Lanes<T, O, E> {
    pub(super) fn new(
        name: Arc<str>,
        count: usize,
        limits: Limits,
        key: Option<KeyHash<T>>,
        weigh: Option<Weigh<T>>,
    ) -> Self {
        let pooled = key
            .is_none()
            .then(|| Arc::new(Semaphore::new(limits.queue_capacity * count)));
        let meter = Meter::new(Arc::clone(&name));
        let lane = |_| {
            let own = || Arc::new(Semaphore::new(limits.queue_capacity));
            Lane::new(limits, pooled.clone().unwrap_or_else(own), meter.clone())
        };
        let turn = AtomicUsize::new(0);
        Self {
            name,
            all: (0..count).map(lane).collect(),
            routing: key.map_or(Routing::RoundRobin { turn }, Routing::ByKey),
            weigh,
            written_limits: limits,
        }
    }

    pub(super) async fn push(&self, item: T) -> Result<(), PushError<T>> {
        let label @ Label { lane, .. } = self.label(&item);
        let room = &self.all[lane].room;
        // This is all that `acquire` does if there is room, and it costs less.
        if let Ok(place) = room.try_acquire() {
            consume_budget().await;
            return self.enqueue(label, place, item, |_| ());
        }
        match room.acquire().await {
            Ok(place) => self.enqueue(label, place, item, |_| ()),
            Err(_) => Err(self.refuse(lane, PushError::Closed(item))),
        }
    }

    /// As `push`, but a lane accepts these calls in the order in which they were first polled.
    pub(super) async fn submit(&self, item: T) -> Result<Ticket<O, E>, PushError<T>> {
        let label @ Label { lane, .. } = self.label(&item);
        let (room, turnstile) = (&self.all[lane].room, &self.all[lane].turnstile);
        let is_first_in_line = turnstile.available_permits() > 0;
        if let Some(Ok(place)) = is_first_in_line.then(|| room.try_acquire()) {
            return self.enqueue(label, place, item, Waiting::ticket_of_last);
        }
        // No need to yield here: the caller goes on to wait for its batch.
        match unconstrained(room_in_turn(room, turnstile)).await {
            Ok((place, _turn)) => self.enqueue(label, place, item, Waiting::ticket_of_last),
            Err(_) => Err(self.refuse(lane, PushError::Closed(item))),
        }
    }

    pub(super) fn try_push(&self, item: T) -> Result<(), PushError<T>> {
        let label @ Label { lane, .. } = self.label(&item);
        match self.all[lane].room.try_acquire() {
            Ok(place) => self.enqueue(label, place, item, |_| ()),
            Err(TryAcquireError::NoPermits) => Err(self.refuse(lane, PushError::Full(item))),
            Err(TryAcquireError::Closed) => Err(self.refuse(lane, PushError::Closed(item))),
        }
    }

    pub(super) fn close(&self) {
        self.all.iter().for_each(Lane::close);
    }

    pub(super) fn apply(&self, settings: &FlusherSettings, version: u64) {
        let limits = self.written_limits.with(settings, self.all.len());
        for lane in &self.all {
            lane.set_limits(limits, version);
        }
        if settings.max_batch_weight.is_some() && self.weigh.is_none() {
            warn_of_idle_setting(&self.name, "max_batch_weight");
        }
        let retry_times = settings.backoff_ms.or(settings.max_backoff_ms);
        if (settings.retries.is_some() || retry_times.is_some()) && limits.retries.most.is_none() {
            warn_of_idle_setting(&self.name, "retries");
        }
    }

    fn label(&self, item: &T) -> Label {
        Label {
            lane: self.route(item),
            weight: self.weigh.as_ref().map_or(0, |weigh| weigh(item)),
        }
    }

    fn route(&self, item: &T) -> usize {
        match (self.all.len(), &self.routing) {
            (1, _) => 0,
            (count, Routing::ByKey(hash)) => (hash(item) % count as u64) as usize,
            (count, Routing::RoundRobin { turn }) => turn.fetch_add(1, Ordering::Relaxed) % count,
        }
    }

    fn enqueue<R>(
        &self,
        Label { mut lane, weight }: Label,
        place: SemaphorePermit<'_>,
        mut item: T,
        receipt: impl Fn(&Waiting<T, O, E>) -> R,
    ) -> Result<R, PushError<T>> {
        // The lane gives it back when the item leaves.
        place.forget();
        loop {
            match self.all[lane].accept(item, weight, &receipt) {
                Ok(receipt) => return Ok(receipt),
                // Only with pooled room: the place is in another lane.
                Err(PushError::Full(back)) => (item, lane) = (back, (lane + 1) % self.all.len()),
                Err(closed) => return Err(self.refuse(lane, closed)),
            }
        }
    }

    #[cold]
    fn refuse(&self, lane: usize, error: PushError<T>) -> PushError<T> {
        self.all[lane].count_refusal();
        error
    }
}

impl<T: Send, O: Send + Sync, E: Send + Sync> registry::Flusher for Lanes<T, O, E> {
    fn stats(&self) -> FlusherStats {
        self.stats()
    }

    fn apply(&self, settings: &FlusherSettings, version: u64) {
        self.apply(settings, version);
    }
}

impl<T, O, E> Lanes<T, O, E> {
    pub(super) fn stats(&self) -> FlusherStats {
        let mut stats = FlusherStats {
            name: self.name.to_string(),
            ..FlusherStats::default()
        };
        self.all.iter().for_each(|lane| lane.add_to(&mut stats));
        stats.accepted =
            stats.queue_depth + stats.in_flight + stats.handled + stats.failed + stats.abandoned;
        stats
    }
}

/// Waits for room, then for the submits that were waiting before this one to go in. It passes them
/// if they do not: its own caller may be the one who is not polling them.
async fn room_in_turn<'a>(
    room: &'a Semaphore,
    turnstile: &'a Semaphore,
) -> Result<(SemaphorePermit<'a>, Option<SemaphorePermit<'a>>), AcquireError> {
    const PATIENCE: Duration = Duration::from_millis(10);

    let mut turn = pin!(turnstile.acquire());
    // This poll takes a place in the turnstile's line.
    let first_try = poll_fn(|cx| Poll::Ready(turn.as_mut().poll(cx))).await;
    let place = room.acquire().await?;
    let turn = match first_try {
        Poll::Ready(turn) => Some(turn),
        Poll::Pending if Handle::try_current().is_ok() => timeout(PATIENCE, turn).await.ok(),
        Poll::Pending => None,
    };
    Ok((place, turn.transpose()?))
}
