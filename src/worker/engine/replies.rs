//! What the engine makes of Redis's answers, and of their absence.

use std::time::{Duration, Instant};

use super::events::{Action, Delivery, PartitionId, Ticket};
use super::machine::{Engine, Timer};
use crate::store::workers::exchange::Report;
use crate::store::workers::lease::Renewal;
use crate::store::workers::settlement::Settlement;

const LONGEST_BEAT_GAP: Duration = Duration::from_secs(2);

impl<J> Engine<J> {
    fn backoff(&mut self, failures: u32) -> Duration {
        let least = 25 << failures.saturating_sub(1).min(4);
        Duration::from_millis(self.chance.u64(least..2 * least))
    }

    pub(super) fn on_renewed(&mut self, now: Instant, id: PartitionId, renewal: Option<Renewal>) {
        let gap = (self.config.lease / 4).min(LONGEST_BEAT_GAP);
        let next = match renewal {
            None => {
                let Some((sent_at, failures)) = self.partitions[id].on_beat_failed() else {
                    return;
                };
                (sent_at + gap).min(now + self.backoff(failures))
            }
            Some(renewal) => {
                let Some((sent_at, stops, asks)) = self.partitions[id].on_renewed(&renewal) else {
                    return;
                };
                let partition = &self.partitions[id];
                if [&renewal.lost, &renewal.cancelled].iter().any(|it| partition.has_any_ahead(it))
                {
                    self.return_read_ahead(now);
                }
                for (run, why) in stops {
                    self.slots.ask_to_stop(now, run, why, &mut self.actions);
                }
                if asks {
                    self.wake(id);
                }
                // The jitter spreads many partitions' heartbeats out, so that none waits behind the others.
                let jitter = 1.0 - self.chance.f64() / 8.0;
                let late = sent_at + self.config.rest.mul_f64(jitter);
                if renewal.is_empty && self.config.rest > gap && self.partitions[id].rest(late) {
                    self.actions.push(Action::Rest(id));
                    late
                } else {
                    sent_at + gap.mul_f64(jitter)
                }
            }
        };
        self.timers.insert((next, id, Timer::Beat));
    }

    pub(super) fn on_failure(
        &mut self,
        now: Instant,
        Ticket { partition: id, number }: Ticket,
        settlements: Vec<Settlement>,
    ) {
        self.partitions[id].on_failure(number, settlements);
        self.dispatch.mark_ready(id);
        let wait = self.backoff(self.partitions[id].exchanges().failures());
        self.timers.insert((now + wait, id, Timer::Retry));
    }

    pub(super) fn on_reply(
        &mut self,
        now: Instant,
        ticket: Ticket,
        settlements: &[Settlement],
        (report, jobs): (Report, Vec<Delivery<J>>),
    ) {
        // While the exchange still counts as on its way, so that its jobs do not pass these.
        self.return_overdue(now);
        let (id, times) = (ticket.partition, (now, self.config.lease));
        let partition = &mut self.partitions[id];
        let Some(landing) = partition.on_reply(times, ticket.number, settlements, (&report, &jobs))
        else {
            return;
        };
        match partition.is_at_limit() && partition.is_shared() {
            true => self.at_shared_limit.insert(id),
            false => self.at_shared_limit.remove(&id),
        };
        if landing.is_ready == Some(true) {
            self.dispatch.mark_ready(id);
        }
        if landing.was_fetch {
            self.ahead.on_fetched(landing.round_trip);
            self.dispatch.on_fetched(
                id,
                jobs.len(),
                self.partitions[id].linger().map(|linger| now + linger),
            );
        }
        self.timers.extend(landing.reopens_in.map(|wait| (now + wait, id, Timer::Reopen)));
        self.actions
            .extend(landing.interest.map(|interest| Action::Watch { partition: id, interest }));
        let (partition, mut terms) = (&self.partitions[id], landing.terms);
        if partition.has_any_ahead(&report.unwanted)
            || !partition.is_open() && self.ahead.has_any_of(id)
        {
            self.return_read_ahead(now);
            terms.is_overtaken = true;
        }
        if !jobs.is_empty() {
            self.resume_beats(now, id);
        }
        self.start_read_ahead(now);
        for delivery in jobs {
            self.on_delivery(now, id, delivery, &mut terms);
        }
    }
}
