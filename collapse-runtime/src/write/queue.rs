//! Values in order of arrival, any of which may leave at any time.

use std::collections::VecDeque;

/// A collection that never held more than this keeps its capacity.
pub(super) const SMALL: usize = 4096;

/// A value's place in the queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket(u64);

pub(super) struct Queue<T> {
    /// Sorted by ticket. A value that leaves from the middle leaves a gap, so that none has to move.
    /// The first place is never a gap, and there are never more gaps than values.
    places: VecDeque<(Ticket, Option<T>)>,
    len: usize,
    next_ticket: Ticket,
}

impl<T> Queue<T> {
    pub(super) fn new() -> Self {
        Self {
            places: VecDeque::new(),
            len: 0,
            next_ticket: Ticket::default(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(super) fn next_ticket(&self) -> Ticket {
        self.next_ticket
    }

    pub(super) fn issue_ticket(&mut self) -> Ticket {
        let ticket = self.next_ticket;
        self.next_ticket = Ticket(ticket.0 + 1);
        ticket
    }

    /// Each ticket is good for one value, which goes ahead of those with later tickets.
    #[inline(always)]
    pub(super) fn insert(&mut self, ticket: Ticket, value: T) {
        let place = (ticket, Some(value));
        match self.places.back() {
            Some((last, _)) if *last > ticket => self.places.insert(self.index_of(ticket), place),
            _ => self.places.push_back(place),
        }
        self.len += 1;
    }

    pub(super) fn first(&self) -> Option<&T> {
        self.places.front()?.1.as_ref()
    }

    /// Takes values from the front for as long as they are wanted, and gives `map` of each.
    pub(super) fn take_while<U>(
        &mut self,
        mut is_wanted: impl FnMut(&T) -> bool,
        map: impl Fn(T) -> U,
    ) -> Vec<U> {
        let goes = |(_, value): &&(Ticket, Option<T>)| value.as_ref().is_none_or(&mut is_wanted);
        let end = self.places.iter().take_while(goes).count();
        let mut taken = Vec::with_capacity(end);
        taken.extend(
            self.places
                .drain(..end)
                .filter_map(|(_, value)| value.map(&map)),
        );
        self.len -= taken.len();
        self.tidy();
        taken
    }

    pub(super) fn contains(&self, ticket: Ticket) -> bool {
        let first = self.starting_at(ticket).next();
        first.is_some_and(|(first, _)| first == ticket)
    }

    pub(super) fn remove(&mut self, ticket: Ticket) -> Option<T> {
        let index = self.index_of(ticket);
        let (found, value) = self.places.get_mut(index)?;
        let value = value.take_if(|_| *found == ticket)?;
        self.len -= 1;
        self.tidy();
        Some(value)
    }

    /// The values with this ticket or a later one.
    pub(super) fn starting_at(&self, ticket: Ticket) -> impl Iterator<Item = (Ticket, &T)> {
        let places = self.places.range(self.index_of(ticket)..);
        places.filter_map(|(ticket, value)| Some((*ticket, value.as_ref()?)))
    }

    fn index_of(&self, ticket: Ticket) -> usize {
        match self.places.front() {
            Some((first, _)) if *first >= ticket => 0,
            _ => self.places.partition_point(|(other, _)| *other < ticket),
        }
    }

    fn tidy(&mut self) {
        while self.places.front().is_some_and(|(_, it)| it.is_none()) {
            self.places.pop_front();
        }
        if self.places.len() > 2 * self.len {
            self.places.retain(|(_, value)| value.is_some());
        }
        if self.places.capacity() > SMALL.max(8 * self.len) {
            self.places.shrink_to(2 * self.len);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl<T> Queue<T> {
        fn push(&mut self, value: T) -> Ticket {
            let ticket = self.issue_ticket();
            self.insert(ticket, value);
            ticket
        }
    }

    #[test]
    fn a_value_with_an_old_ticket_goes_ahead_of_later_ones() {
        let mut queue = Queue::new();
        let tickets = [(); 4].map(|()| queue.issue_ticket());
        for value in [3, 1, 0, 2] {
            queue.insert(tickets[value], value);
        }
        assert_eq!(queue.take_while(|_| true, |value| value), [0, 1, 2, 3]);
    }

    #[test]
    fn values_keep_their_order_and_tickets_as_others_leave() {
        let mut queue = Queue::new();
        let tickets = Vec::from_iter((0..10).map(|value| queue.push(value)));
        for value in [5, 0, 9, 2, 3, 1, 7] {
            assert_eq!(queue.remove(tickets[value]), Some(value));
            assert!(!queue.contains(tickets[value]));
            assert_eq!(queue.remove(tickets[value]), None);
        }
        let later = Vec::from_iter(queue.starting_at(tickets[5]));
        assert_eq!(later, [(tickets[6], &6), (tickets[8], &8)]);
        assert_eq!(queue.take_while(|value| *value < 8, |value| value), [4, 6]);
        assert_eq!((queue.first(), queue.len()), (Some(&8), 1));
    }

    #[test]
    fn those_that_leave_behind_one_that_stays_take_no_memory() {
        let mut queue = Queue::new();
        queue.push(0);
        let tickets = Vec::from_iter((1..100_000).map(|value| queue.push(value)));
        for ticket in tickets {
            queue.remove(ticket);
        }
        assert!(queue.places.len() <= 2 && queue.places.capacity() <= SMALL);
    }
}
