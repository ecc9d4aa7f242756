//! How much to take from a partition at a time, and by which way, going by what it gave before.

use std::time::Duration;

/// Bounds on one exchange, in each direction. At 16 MiB, Redis takes twice as long for each byte.
pub(super) const BATCH_JOBS: usize = 500;
pub(super) const BATCH_BYTES: usize = 4 << 20;
/// The first fetch is small, because nothing is known yet of how large the jobs are.
const FIRST_FETCH: usize = 16;
/// The size of entries is not known before they are read. So these bound what one command copies if
/// large ones follow small ones: in a script, where that is slow, and outside it.
const SCRIPT_STEP: usize = 8;
const DIRECT_STEP: usize = 256;
const LARGE_ENTRY: usize = 64 << 10;
/// How many plain entries in a row it takes to read directly, at first and at most.
const STREAK: (usize, usize) = (64, 1 << 16);

/// A reply that takes longer than this for each job, and each kilobyte, has waited behind other workers.
const USUAL_TIME: (Duration, Duration) = (Duration::from_micros(300), Duration::from_micros(10));
const LONGEST_LINGER: Duration = Duration::from_millis(5);

/// What a fetch brought.
#[derive(Clone, Copy, Default)]
pub(super) struct Fetched {
    pub asked: usize,
    pub count: usize,
    pub largest: usize,
    pub not_plain: usize,
    pub set_aside: usize,
    pub round_trip: Duration,
    pub was_direct: bool,
    pub may_read: bool,
    /// It reached a limit or the end of the stream.
    pub was_cut_short: bool,
}

pub(super) struct Pace {
    most: usize,
    has_small_entries: bool,
    has_backlog: bool,
    linger: Option<Duration>,
    /// Jobs that are only set aside need no slot, so a run of them is taken in growing numbers.
    beyond_slots: usize,
    streak: usize,
    streak_needed: usize,
    reads_directly: bool,
}

impl Pace {
    pub fn new() -> Self {
        Self {
            most: FIRST_FETCH,
            has_small_entries: false,
            has_backlog: false,
            linger: None,
            beyond_slots: 0,
            streak: 0,
            streak_needed: STREAK.0,
            reads_directly: false,
        }
    }

    /// The last fetch got all that it asked for.
    pub fn has_backlog(&self) -> bool {
        self.has_backlog
    }

    /// While Redis is busy with other workers, fewer and larger exchanges are the faster. This is how long
    /// to wait for the jobs that have just started, which is little beside the round trip.
    pub fn linger(&self) -> Option<Duration> {
        self.linger.filter(|_| self.has_backlog)
    }

    /// How many to ask for, with so many slots to fill.
    pub fn want(&self, slots: usize) -> usize {
        slots.max(self.beyond_slots).min(self.largest_fetch())
    }

    pub fn largest_fetch(&self) -> usize {
        if self.reads_directly { self.most.min(DIRECT_STEP) } else { self.most }
    }

    /// Jobs have been handed back, and only a script takes those.
    pub fn leave_to_script(&mut self) {
        self.reads_directly = false;
    }

    pub fn step(&self) -> usize {
        if self.has_small_entries { SCRIPT_STEP } else { 1 }
    }

    pub fn asks_to_read(&self) -> bool {
        self.has_backlog && self.streak >= self.streak_needed
    }

    pub fn reads_directly(&self) -> bool {
        self.reads_directly
    }

    pub fn record(&mut self, fetched: Fetched) {
        self.has_backlog = fetched.count >= fetched.asked && !fetched.was_cut_short;
        let usual = (USUAL_TIME.0 + USUAL_TIME.1 * (fetched.largest >> 10) as u32)
            * fetched.count.max(8) as u32;
        self.linger =
            (fetched.round_trip > usual).then(|| (fetched.round_trip / 4).min(LONGEST_LINGER));
        if fetched.count > 0 {
            self.most =
                (BATCH_BYTES / fetched.largest.max(1)).clamp(1, BATCH_JOBS).min(self.most * 4);
            self.has_small_entries = fetched.largest < LARGE_ENTRY;
        }
        let is_all_set_aside = fetched.count >= fetched.asked && fetched.set_aside == fetched.count;
        self.beyond_slots = if is_all_set_aside { 2 * fetched.count } else { 0 };
        match fetched.not_plain {
            0 => self.streak = self.streak.saturating_add(fetched.count),
            _ => self.break_streak(fetched.was_direct),
        }
        self.reads_directly = fetched.may_read && self.asks_to_read();
    }

    /// A reply was lost or late, perhaps for its size.
    pub fn slow_down(&mut self, was_direct: bool) {
        (self.most, self.beyond_slots) = ((self.most / 2).max(1), 0);
        (self.has_backlog, self.has_small_entries, self.reads_directly) = (false, false, false);
        self.break_streak(was_direct);
    }

    /// A direct read that has to be handed back costs more than it saved, so a queue on which that keeps
    /// happening is read by the script.
    fn break_streak(&mut self, was_direct: bool) {
        if was_direct && self.streak > 0 {
            let has_paid = self.streak > 16 * self.streak_needed;
            self.streak_needed =
                if has_paid { STREAK.0 } else { (self.streak_needed * 4).min(STREAK.1) };
        }
        self.streak = 0;
    }
}
