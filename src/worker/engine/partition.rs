//! What a worker knows of one partition. Nothing here depends on any other.

use std::time::{Duration, Instant};

use super::events::{Action, Delivery, Interest, PartitionId, Plan, RunId, Ticket};
use super::exchanges::{Exchanges, Flight};
use super::leases::{Arrival, Leases, Serial, Stops};
use super::pace::{BATCH_BYTES, BATCH_JOBS, Fetched, Pace};
use crate::job::name::EntryId;
use crate::store::fence::Fence;
use crate::store::workers::exchange::{Fetch, Gate, Report, Request, Suspects, Take, Token};
use crate::store::workers::lease::{Beat, Renewal};
use crate::store::workers::settlement::Settlement;

/// What the worker has free for a fetch.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub slots: usize,
    /// For jobs that are read ahead.
    pub ahead: usize,
    pub bytes: usize,
    pub suspects: Suspects,
}

/// What follows from a reply.
pub(super) struct Landing {
    pub was_fetch: bool,
    pub round_trip: Duration,
    pub terms: Terms,
    /// Whether there may be more to take now, if the reply says.
    pub is_ready: Option<bool>,
    pub reopens_in: Option<Duration>,
    pub interest: Option<Interest>,
}

/// What may be done with the jobs of a reply.
#[derive(Clone, Copy, Default)]
pub(super) struct Terms {
    /// The number of its exchange.
    pub taken_in: u64,
    /// It took longer than a lease, so its jobs may be running elsewhere by now.
    pub is_stale: bool,
    pub is_overtaken: bool,
    /// Those for which there is no slot may wait for one.
    pub may_wait: bool,
}

pub(super) struct Partition<J> {
    id: PartitionId,
    leases: Leases<J>,
    exchanges: Exchanges,
    pace: Pace,
    /// Set while the worker is in the line of idle workers.
    is_watcher: Option<bool>,
    gate: Option<Gate>,
    is_shared: bool,
    /// No limit, pause or throttle applies, as far as is known.
    is_open: bool,
    /// Someone waits for one of its jobs.
    is_awaited: bool,
    /// Some jobs that have been handed back are yet to be told to Redis.
    is_handing_back: bool,
    /// The heartbeat that is on its way.
    beat: Option<(Instant, Serial)>,
    beats_sent: u64,
    has_run: bool,
    /// The worker's status has changed since the last heartbeat.
    has_news: bool,
    /// When the next heartbeat is due, while it is put off for an empty stream.
    rests_until: Option<Instant>,
    /// Heartbeats that have failed in a row. It starts at 1, since none has got through.
    beat_failures: u32,
}

impl<J> Partition<J> {
    pub fn new(id: PartitionId) -> Self {
        Self {
            id,
            leases: Leases::new(),
            exchanges: Exchanges::default(),
            pace: Pace::new(),
            is_watcher: None,
            gate: None,
            is_shared: false,
            is_open: false,
            is_awaited: false,
            is_handing_back: false,
            beat: None,
            beats_sent: 0,
            has_run: false,
            has_news: false,
            rests_until: None,
            beat_failures: 1,
        }
    }

    pub fn exchanges(&self) -> &Exchanges {
        &self.exchanges
    }

    pub fn has_backlog(&self) -> bool {
        self.pace.has_backlog()
    }

    pub fn allows_read_ahead(&self) -> bool {
        self.is_open && self.has_backlog()
    }

    pub fn is_open(&self) -> bool {
        self.is_open
    }

    pub fn is_awaited(&self) -> bool {
        self.is_awaited
    }

    pub fn largest_fetch(&self) -> usize {
        self.pace.largest_fetch()
    }

    pub fn linger(&self) -> Option<Duration> {
        self.pace.linger()
    }

    pub fn leases(&self) -> usize {
        self.leases.len()
    }

    pub fn has_unsent(&self) -> bool {
        self.leases.unsent() > 0
    }

    pub fn is_in_line(&self) -> bool {
        self.is_watcher.is_some()
    }

    /// A limit turned the last fetch away, and a job that ends may change that.
    pub fn is_at_limit(&self) -> bool {
        self.gate == Some(Gate::UntilWoken)
    }

    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    pub fn reaches_redis(&self) -> bool {
        self.beat_failures == 0 && !self.exchanges.is_in_doubt()
    }

    pub fn arrive(&mut self, delivery: Delivery<J>, is_stale: bool) -> Arrival<J> {
        self.leases.arrive(delivery, is_stale)
    }

    pub fn keep_ahead(&mut self, fence: Fence, taken_in: u64) {
        self.leases.keep_ahead(fence, taken_in);
    }

    pub fn is_ahead(&self, fence: Fence) -> bool {
        self.leases.is_ahead(fence)
    }

    pub fn has_any_ahead(&self, entries: &[EntryId]) -> bool {
        self.leases.has_any_ahead(entries)
    }

    /// Whatever is on its way is handed back too, and then taken again in its order.
    pub fn start_over(&mut self) {
        self.exchanges.overtake();
        self.pace.leave_to_script();
        self.is_handing_back = self.has_unsent();
    }

    /// Gives whether the worker could take over as the watcher without asking Redis.
    pub fn become_watcher(&mut self) -> bool {
        let can = self.is_in_line() && self.gate.is_none() && self.exchanges.is_free();
        self.is_watcher = if can { Some(true) } else { self.is_watcher };
        can
    }

    pub fn start(&mut self, fence: Fence, taken_in: Option<u64>, run: RunId) {
        self.has_run = true;
        self.leases.start(fence, taken_in, run);
    }

    pub fn settle(&mut self, settlement: Settlement) {
        self.leases.settle(settlement);
    }

    /// For a job that was taken and does not start. Gives whether that makes room under a limit.
    pub fn set_aside(&mut self, settlement: Settlement) -> bool {
        self.leases.settle(settlement.refunded());
        self.gate.is_some()
    }

    pub fn forget(&mut self, entry: EntryId) -> Option<Delivery<J>> {
        self.leases.forget(entry)
    }

    pub fn end_backoff(&mut self) {
        self.exchanges.end_backoff();
    }

    /// Sends what is unsettled. With `room`, it takes jobs too, and else it may leave the line.
    pub fn exchange(&mut self, now: Instant, room: Option<Room>, leaves_line: bool) -> Action<J> {
        let resync = self
            .exchanges
            .is_in_doubt()
            .then(|| self.leases.fences().0.into_iter().map(|fence| fence.entry).collect());
        let (serials, settlements) = self.leases.take_unsent(BATCH_JOBS, BATCH_BYTES);
        // Jobs that have ended but stay unsettled still take up their slots in Redis.
        let late = self.leases.unsent();
        self.is_handing_back &= late > 0;
        let room = room.filter(|_| !self.is_handing_back).map(|room| Room {
            slots: room.slots.saturating_sub(late),
            ahead: room.ahead.saturating_sub(late.saturating_sub(room.slots)),
            ..room
        });
        let take = match room.filter(|room| room.slots + room.ahead > 0) {
            Some(room) => self.take(room),
            None if leaves_line => Take::LeaveLine,
            None => Take::Nothing,
        };
        let request = Request {
            epoch: self.exchanges.epoch(),
            take,
            token: self.has_backlog().then(|| Token {
                number: self.exchanges.next_number(),
                taken_in: self.leases.first_taken_in(&settlements),
            }),
            reads_ahead: room.is_some_and(|room| room.ahead > 0),
            is_in_line: self.is_in_line(),
            is_shared: self.is_shared,
        };
        if take == Take::LeaveLine || resync.is_some() {
            self.is_watcher = None;
        }
        let number = self.exchanges.send(now, &request, serials);
        let ticket = Ticket { partition: self.id, number };
        Action::Exchange { ticket, request, settlements, resync }
    }

    fn take(&self, room: Room) -> Take {
        let want = self.pace.want(room.slots);
        let ahead = self.pace.want(room.slots + room.ahead) - want;
        if self.pace.reads_directly() {
            return Take::Direct(want + ahead);
        }
        Take::Fetch(Fetch {
            want,
            ahead,
            max_bytes: room.bytes.min(BATCH_BYTES),
            step: self.pace.step(),
            // What an exchange in flight brings is not among the running suspects yet.
            suspects: self.exchanges.in_flight().is_empty().then_some(room.suspects),
            asks_to_read: self.pace.asks_to_read(),
        })
    }

    pub fn on_failure(&mut self, number: u64, settlements: Vec<Settlement>) {
        if let Some(Flight { serials, take, .. }) = self.exchanges.land(number, false) {
            self.leases.send_again(serials, settlements);
            self.pace.slow_down(matches!(take, Take::Direct(_)));
        }
    }

    pub fn on_reply(
        &mut self,
        (now, lease): (Instant, Duration),
        number: u64,
        settlements: &[Settlement],
        (report, jobs): (&Report, &[Delivery<J>]),
    ) -> Option<Landing> {
        let flight = self.exchanges.land(number, true)?;
        self.leases.confirm(&flight.serials, settlements);
        self.is_shared = report.is_shared;
        (self.is_open, self.is_awaited) = (report.is_open, report.is_awaited);
        let (was_fetch, round_trip) = (flight.take.want() > 0, now - flight.sent_at);
        let (is_stale, is_overtaken) = (round_trip >= lease, flight.is_overtaken);
        let may_wait = flight.reads_ahead && self.is_open;
        let terms = Terms { taken_in: number, is_stale, is_overtaken, may_wait };
        let mut landing = Landing {
            was_fetch,
            round_trip,
            terms,
            is_ready: None,
            reopens_in: None,
            interest: None,
        };
        if !was_fetch {
            return Some(landing);
        }
        let was_direct = matches!(flight.take, Take::Direct(_));
        self.pace.record(Fetched {
            asked: flight.take.want(),
            count: jobs.len(),
            largest: jobs.iter().map(|job| job.size).max().unwrap_or(0),
            not_plain: jobs.iter().filter(|job| !job.is_plain).count(),
            set_aside: jobs
                .iter()
                .filter(|job| matches!(&job.plan, Plan::Settle(it) if !it.is_hand_back()))
                .count(),
            round_trip,
            was_direct,
            may_read: report.may_read && !is_overtaken,
            was_cut_short: report.gate.is_some() || report.drained_at.is_some(),
        });
        if is_stale && !jobs.is_empty() {
            self.pace.slow_down(was_direct);
        }
        landing.is_ready = Some(report.is_watcher.is_none());
        if was_direct {
            return Some(landing);
        }
        landing.interest =
            match (report.is_watcher, report.drained_at.filter(|_| report.gate.is_none())) {
                (None, _) => self.is_in_line().then_some(Interest::Nothing),
                (Some(false), _) => Some(Interest::Turn),
                (Some(true), None) => Some(Interest::Wake),
                (Some(true), Some(after)) => Some(Interest::JobsAfter(after)),
            };
        (self.is_watcher, self.gate) = (report.is_watcher, report.gate);
        // The watcher is enough to use each start that a rate allows.
        if let Some(Gate::For(wait)) = report.gate
            && (report.is_watcher == Some(true) || !settlements.is_empty())
        {
            landing.reopens_in = Some(wait);
        }
        Some(landing)
    }

    pub fn beat(&mut self, now: Instant, has_room: bool, rest: Duration) -> Action<J> {
        let (fences, serial) = self.leases.fences();
        let has_run = std::mem::take(&mut self.has_run) || self.leases.runs_any();
        (self.rests_until, self.has_news) = (None, false);
        self.beat = Some((now, serial));
        self.beats_sent += 1;
        Action::Renew {
            ticket: Ticket { partition: self.id, number: self.beats_sent },
            beat: Beat { fences, has_room, is_in_line: self.is_in_line(), has_run, rest },
        }
    }

    /// Gives false if the next heartbeat has something to say.
    pub fn rest(&mut self, until: Instant) -> bool {
        self.rests_until = (!self.has_run && !self.has_news && self.leases() == 0).then_some(until);
        self.rests_until.is_some()
    }

    pub fn note_news(&mut self) {
        self.has_news = true;
    }

    /// Gives until when it was to rest.
    pub fn stop_resting(&mut self) -> Option<Instant> {
        self.rests_until.take()
    }

    pub fn awaits_beat(&self, number: u64) -> bool {
        self.beat.is_some() && number == self.beats_sent
    }

    /// Gives when the heartbeat was sent, and how many have failed in a row.
    pub fn on_beat_failed(&mut self) -> Option<(Instant, u32)> {
        self.beat_failures = self.beat_failures.saturating_add(1);
        Some((self.beat.take()?.0, self.beat_failures))
    }

    /// Gives when the heartbeat was sent, the runs that have to stop, and whether to ask for jobs. That
    /// makes up for a blocking read that has died without a sound, and for watchers that have.
    pub fn on_renewed(&mut self, renewal: &Renewal) -> Option<(Instant, Stops, bool)> {
        let (sent_at, serial) = self.beat.take()?;
        self.beat_failures = 0;
        let has_moved = self.is_watcher.is_some_and(|was| was != renewal.is_watcher);
        Some((sent_at, self.leases.judge(renewal, serial), renewal.has_waiting || has_moved))
    }
}
