//! The batches and lone writes that a scope has in flight, and which of them are stuck. Pure.

use std::mem;
use std::time::{Duration, Instant};

use super::queue::{Queue, Ticket};

/// A flight is stuck after this many times `max_wait_ms`, which no working backend comes near.
const WAITS_UNTIL_STUCK: u32 = 10;

/// A batch, with all of its halves, or a lone write that runs its body.
#[derive(Clone, Copy)]
pub(super) struct Flight {
    ticket: Ticket,
    pub(super) started: Instant,
    is_batch: bool,
}

pub(super) struct Flights {
    /// Those that are not stuck, oldest first.
    moving: Queue<Flight>,
    /// Every batch before this one has been reported as late.
    first_in_time: Ticket,
    stuck: usize,
    /// Batches that got stuck, and stuck ones that ended, since [`Flights::review`] last told of any.
    news: StuckBatches,
}

/// Lone writes are not among them: their callers can give up, as they can without the attribute.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct StuckBatches {
    pub(super) found: usize,
    pub(super) ended: usize,
}

impl Flights {
    pub(super) fn new() -> Self {
        Self {
            moving: Queue::new(),
            first_in_time: Ticket::default(),
            stuck: 0,
            news: StuckBatches::default(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.moving.len() + self.stuck
    }

    /// Those that show how busy the backend is. One that hangs must not slow later calls for ever.
    pub(super) fn moving(&self) -> usize {
        self.moving.len()
    }

    pub(super) fn start(&mut self, is_batch: bool, started: Instant) -> Flight {
        let ticket = self.moving.issue_ticket();
        let flight = Flight {
            ticket,
            started,
            is_batch,
        };
        self.moving.insert(ticket, flight);
        flight
    }

    pub(super) fn end(&mut self, flight: Flight) {
        if self.moving.remove(flight.ticket).is_none() {
            self.stuck -= 1;
            self.news.ended += usize::from(flight.is_batch);
        }
    }

    /// Adds to `late` when each batch started that has now run for `patience`. Gives the time at which
    /// the next will have.
    pub(super) fn find_late(
        &mut self,
        patience: Duration,
        now: Instant,
        late: &mut Vec<Instant>,
    ) -> Option<Instant> {
        let unreported = self.moving.starting_at(self.first_in_time);
        for (ticket, flight) in unreported.filter(|(_, flight)| flight.is_batch) {
            if now < flight.started + patience {
                self.first_in_time = ticket;
                return Some(flight.started + patience);
            }
            late.push(flight.started);
        }
        self.first_in_time = self.moving.next_ticket();
        None
    }

    /// Gives the news of stuck batches, and when the next batch would be stuck.
    pub(super) fn review(
        &mut self,
        max_wait: Duration,
        now: Instant,
    ) -> (StuckBatches, Option<Instant>) {
        let stuck_at = |flight: &Flight| flight.started + max_wait * WAITS_UNTIL_STUCK;
        while let Some(&oldest) = self.moving.first().filter(|it| stuck_at(it) <= now) {
            self.moving.remove(oldest.ticket);
            self.stuck += 1;
            self.news.found += usize::from(oldest.is_batch);
        }
        let mut moving = self.moving.starting_at(Ticket::default());
        let next = moving.find_map(|(_, flight)| flight.is_batch.then(|| stuck_at(flight)));
        (mem::take(&mut self.news), next)
    }
}
