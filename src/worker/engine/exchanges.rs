//! A partition's exchanges that are on their way, and what follows when one fails.

use std::time::Instant;

use super::leases::Serial;
use crate::store::workers::exchange::{Request, Take};

pub(super) struct Flight {
    pub number: u64,
    pub take: Take,
    pub sent_at: Instant,
    pub serials: Vec<Serial>,
    pub is_resync: bool,
    pub reads_ahead: bool,
    /// Earlier jobs have been handed back since it was sent, so its own must not start before those.
    pub is_overtaken: bool,
}

#[derive(Default)]
pub(super) struct Exchanges {
    /// Two at most.
    flights: Vec<Flight>,
    sent: u64,
    /// How many have failed. Redis ignores a call that arrives after one of a later epoch.
    epoch: u64,
    /// Failures since the last resync. While there are any, Redis may list entries under this worker
    /// that it does not know of.
    failures: u32,
    is_backing_off: bool,
}

impl Exchanges {
    pub fn in_flight(&self) -> &[Flight] {
        &self.flights
    }

    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    pub fn failures(&self) -> u32 {
        self.failures
    }

    pub fn is_in_doubt(&self) -> bool {
        self.failures > 0
    }

    /// Whether one may be sent that overlaps no other.
    pub fn is_free(&self) -> bool {
        self.flights.is_empty() && !self.is_backing_off
    }

    pub fn next_number(&self) -> u64 {
        self.sent + 1
    }

    /// Gives the flight's number.
    pub fn send(&mut self, now: Instant, request: &Request, serials: Vec<Serial>) -> u64 {
        self.sent += 1;
        self.flights.push(Flight {
            number: self.sent,
            take: request.take,
            sent_at: now,
            serials,
            is_resync: self.is_in_doubt(),
            reads_ahead: request.reads_ahead,
            is_overtaken: false,
        });
        self.sent
    }

    pub fn overtake(&mut self) {
        self.flights.iter_mut().for_each(|flight| flight.is_overtaken = true);
    }

    pub fn land(&mut self, number: u64, has_reply: bool) -> Option<Flight> {
        let place = self.flights.iter().position(|flight| flight.number == number)?;
        let flight = self.flights.remove(place);
        if !has_reply {
            (self.epoch, self.failures) = (self.epoch + 1, self.failures.saturating_add(1));
            self.is_backing_off = true;
        } else if flight.is_resync {
            self.failures = 0;
        }
        Some(flight)
    }

    pub fn end_backoff(&mut self) {
        self.is_backing_off = false;
    }
}
