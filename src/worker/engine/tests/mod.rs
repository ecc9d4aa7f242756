//! The engine, event by event.

mod read_ahead;

use std::time::{Duration, Instant};

use super::events::{Action, Config, Delivery, End, Event, Interest, Orders, Plan, RunId, Ticket};
use super::machine::Engine;
use crate::job::name::EntryId;
use crate::job::next::Next;
use crate::job::verdict::Stop;
use crate::store::fence::Fence;
use crate::store::workers::exchange::{Report, Request, Take};
use crate::store::workers::lease::{Beat, Renewal};
use crate::store::workers::settlement::Settlement;

const SECOND: Duration = Duration::from_secs(1);

struct Sent {
    ticket: Ticket,
    request: Request,
    settlements: Vec<Settlement>,
    resync: Option<Vec<EntryId>>,
}

/// An engine whose jobs are the numbers of their entries, and what it has asked for.
struct Bench {
    engine: Engine<u64>,
    now: Instant,
    exchanges: Vec<Sent>,
    beats: Vec<(Ticket, Beat)>,
    started: Vec<(RunId, u64)>,
    others: Vec<Action<u64>>,
}

fn fence(entry: u64) -> Fence {
    Fence { entry: EntryId { ms: entry, seq: 0 }, deliveries: 1 }
}

fn job(entry: u64) -> Delivery<u64> {
    let plan =
        Plan::Run { job: entry, timeout: 60 * SECOND, kill_after: 10 * SECOND, expires_in: None };
    Delivery { fence: fence(entry), group: 1, size: 1, is_plain: true, plan }
}

fn decided(entry: u64) -> End {
    End::Decided(Settlement::new(fence(entry), Next::Seal, None, None, 0))
}

impl Bench {
    fn new(concurrency: usize, change: impl FnOnce(&mut Config)) -> Self {
        let mut config = Config {
            weights: vec![None],
            concurrency,
            payload_memory: 100,
            lease: 8 * SECOND,
            rest: Duration::ZERO,
            grace: 25 * SECOND,
            kill_after: 10 * SECOND,
            max_jobs: None,
            end_at: None,
            stop_when_empty: false,
            seed: 1,
        };
        change(&mut config);
        let now = Instant::now();
        let (exchanges, beats, started, others) = Default::default();
        let mut bench =
            Self { engine: Engine::new(now, config), now, exchanges, beats, started, others };
        bench.step(None);
        bench
    }

    fn step(&mut self, event: impl Into<Option<Event<u64>>>) {
        for action in self.engine.step(self.now, event.into()) {
            match action {
                Action::Exchange { ticket, request, settlements, resync } => {
                    self.exchanges.push(Sent { ticket, request, settlements, resync })
                }
                Action::Renew { ticket, beat } => self.beats.push((ticket, beat)),
                Action::Start { run, job } => self.started.push((run, job)),
                other => self.others.push(other),
            }
        }
    }

    fn pass(&mut self, time: Duration) {
        self.now += time;
        self.step(None);
    }

    /// Answers the oldest exchange.
    fn answer(&mut self, reply: Option<(Report, Vec<Delivery<u64>>)>) {
        let Sent { ticket, settlements, .. } = self.exchanges.remove(0);
        self.step(Event::Exchanged { ticket, settlements, reply: reply.map(Box::new) });
    }

    fn deliver(&mut self, jobs: impl IntoIterator<Item = Delivery<u64>>) {
        self.answer(Some((Report::default(), jobs.into_iter().collect())));
    }

    fn find_empty(&mut self, is_watcher: bool) {
        let report = Report {
            drained_at: Some(fence(9).entry),
            is_watcher: Some(is_watcher),
            ..Report::default()
        };
        self.answer(Some((report, Vec::new())));
    }

    /// Answers the oldest heartbeat.
    fn renew(&mut self, lost: &[u64]) {
        let renewal = Renewal {
            lost: lost.iter().map(|entry| fence(*entry).entry).collect(),
            ..Renewal::default()
        };
        let ticket = self.beats.remove(0).0;
        self.step(Event::Renewed { ticket, renewal: Some(renewal) });
    }

    /// The entries that the oldest exchange settles, and whether each is handed back.
    fn settled(&self) -> Vec<(u64, bool)> {
        self.exchanges[0]
            .settlements
            .iter()
            .map(|it| (it.fence.entry.ms, it.is_hand_back()))
            .collect()
    }

    fn stops(&self) -> Vec<(RunId, Stop)> {
        let stop = |action: &Action<u64>| {
            if let Action::AskToStop { run, why } = action { Some((*run, *why)) } else { None }
        };
        self.others.iter().filter_map(stop).collect()
    }
}

#[test]
fn one_exchange_settles_what_has_ended_and_asks_for_the_free_slots() {
    let mut bench = Bench::new(2, |_| {});
    assert_eq!(bench.exchanges[0].request.take.want(), 2);
    bench.deliver([job(1), job(2)]);
    assert!(bench.exchanges.is_empty() && bench.started == [(1, 1), (2, 2)]);
    bench.step(Event::Ended(2, decided(2)));
    assert_eq!((bench.settled(), bench.exchanges[0].request.take.want()), (vec![(2, false)], 1));
}

#[test]
fn after_a_lost_reply_the_settlement_is_sent_again_with_a_resync_in_a_new_epoch() {
    let mut bench = Bench::new(1, |_| {});
    bench.deliver([job(1)]);
    bench.step(Event::Ended(1, decided(1)));
    bench.answer(None);
    assert!(bench.exchanges.is_empty() && !bench.engine.status().reaches_redis);
    bench.pass(SECOND);
    let Sent { request, resync, .. } = &bench.exchanges[0];
    assert_eq!(
        (request.epoch, request.take, resync),
        (1, Take::Nothing, &Some(vec![fence(1).entry]))
    );
    assert_eq!(bench.settled(), [(1, false)]);
}

#[test]
fn a_heartbeat_whose_reply_comes_after_the_entry_was_delivered_again_stops_nothing() {
    let mut bench = Bench::new(1, |_| {});
    bench.renew(&[]);
    bench.deliver([job(1)]);
    bench.pass(2 * SECOND);
    assert_eq!(bench.beats[0].1.fences, [fence(1)]);
    bench.step(Event::Ended(1, decided(1)));
    bench.deliver([Delivery { fence: Fence { deliveries: 2, ..fence(1) }, ..job(1) }]);
    bench.renew(&[1]);
    assert_eq!((bench.started.len(), bench.stops()), (2, Vec::new()));
}

#[test]
fn a_lost_job_is_stopped_and_its_outcome_is_never_sent() {
    let mut bench = Bench::new(1, |_| {});
    bench.renew(&[]);
    bench.deliver([job(1)]);
    bench.pass(2 * SECOND);
    bench.renew(&[1]);
    assert_eq!(bench.stops(), [(1, Stop::Lost)]);
    bench.step(Event::Ended(1, decided(1)));
    assert_eq!(bench.settled(), []);
}

#[test]
fn an_outcome_that_comes_together_with_the_loss_of_its_job_is_reported_as_discarded() {
    let mut bench = Bench::new(1, |_| {});
    bench.renew(&[]);
    bench.deliver([job(1)]);
    bench.pass(2 * SECOND);
    let renewal = Some(Renewal { lost: vec![fence(1).entry], ..Renewal::default() });
    let events =
        [Event::Renewed { ticket: bench.beats[0].0, renewal }, Event::Ended(1, decided(1))];
    let discarded =
        |action| if let Action::Discard(0, entry) = action { Some(entry) } else { None };
    let actions = bench.engine.step(bench.now, events);
    assert_eq!(Vec::from_iter(actions.into_iter().filter_map(discarded)), [fence(1).entry]);
}

#[test]
fn an_entry_that_is_delivered_again_starts_only_when_its_old_run_has_ended() {
    let mut bench = Bench::new(2, |_| {});
    bench.deliver([job(1)]);
    bench.deliver([Delivery { fence: Fence { deliveries: 2, ..fence(1) }, ..job(1) }]);
    assert_eq!((bench.started.len(), bench.stops()), (1, vec![(1, Stop::Lost)]));
    bench.step(Event::Ended(1, End::Lost));
    assert_eq!(bench.started, [(1, 1), (2, 1)]);
}

#[test]
fn jobs_from_a_reply_that_took_longer_than_the_lease_are_handed_back() {
    let mut bench = Bench::new(1, |_| {});
    bench.pass(8 * SECOND);
    bench.deliver([job(1)]);
    assert_eq!((bench.started.len(), bench.settled()), (0, vec![(1, true)]));
}

#[test]
fn no_job_starts_while_the_running_ones_fill_the_memory_for_payloads() {
    let mut bench = Bench::new(3, |_| {});
    bench.deliver([1, 2, 3].map(|entry| Delivery { size: 60, ..job(entry) }));
    assert_eq!((bench.started.len(), bench.settled()), (2, vec![(3, true)]));
    assert_eq!(bench.exchanges[0].request.take, Take::Nothing);
}

#[test]
fn a_partition_that_does_not_answer_holds_up_neither_the_leases_nor_the_jobs_of_another() {
    let mut bench = Bench::new(2, |config| config.weights = vec![None; 2]);
    assert_eq!(
        (bench.exchanges.remove(0).ticket.partition, bench.beats.remove(0).0.partition),
        (0, 0)
    );
    bench.renew(&[]);
    bench.pass(SECOND);
    assert_eq!(bench.exchanges[0].ticket.partition, 1);
    bench.deliver([job(1), job(2)]);
    bench.pass(SECOND);
    assert_eq!((bench.beats[0].0.partition, bench.beats[0].1.fences.len()), (1, 2));
}

#[test]
fn weighted_partitions_get_starts_in_proportion() {
    let (mut bench, mut starts) =
        (Bench::new(1, |config| config.weights = vec![Some(3), Some(1)]), [0; 2]);
    for entry in 1..=400 {
        while bench.exchanges[0].request.take.want() == 0 {
            bench.deliver([]);
        }
        starts[bench.exchanges[0].ticket.partition] += 1;
        bench.deliver([job(entry)]);
        bench.step(Event::Ended(entry, decided(entry)));
    }
    assert!((298..=302).contains(&starts[0]), "{starts:?}");
}

#[test]
fn only_a_watcher_waits_on_the_stream_and_an_idle_worker_sends_nothing_until_it_is_woken() {
    for (is_watcher, expected) in
        [(true, Interest::JobsAfter(fence(9).entry)), (false, Interest::Turn)]
    {
        let mut bench = Bench::new(1, |_| {});
        bench.find_empty(is_watcher);
        bench.pass(60 * SECOND);
        assert!(
            matches!(bench.others[..], [Action::Watch { interest, .. }] if interest == expected)
        );
        assert!(bench.exchanges.is_empty());
        bench.step(Event::Woken(0));
        assert_eq!(bench.exchanges[0].request.take.want(), 1);
    }
}

#[test]
fn after_its_own_fault_a_worker_hands_the_job_back_pauses_and_then_tries_one() {
    let mut bench = Bench::new(2, |_| {});
    bench.deliver([job(1), job(2)]);
    bench.step(Event::Ended(1, End::WorkerFault));
    assert_eq!(
        (bench.settled(), bench.exchanges[0].request.take),
        (vec![(1, true)], Take::Nothing)
    );
    bench.deliver([]);
    bench.step(Event::Ended(2, decided(2)));
    bench.deliver([]);
    bench.pass(SECOND);
    assert!(bench.engine.status().is_impaired && bench.exchanges[0].request.take.want() == 1);
    bench.deliver([job(1)]);
    bench.step(Event::Ended(3, decided(1)));
    assert!(!bench.engine.status().is_impaired);
}

#[test]
fn suspects_run_together_only_up_to_the_size_of_their_group() {
    let mut bench = Bench::new(4, |_| {});
    let suspect =
        |entry| Delivery { fence: Fence { deliveries: 3, ..fence(entry) }, group: 2, ..job(entry) };
    bench.deliver([suspect(1), suspect(2), suspect(3), job(4)]);
    assert_eq!(
        (&bench.started[..], bench.settled()),
        (&[(1, 1), (2, 2), (3, 4)][..], vec![(3, true)])
    );
}

#[test]
fn a_run_past_its_timeout_is_asked_then_forced_then_given_up_on_and_keeps_its_slot() {
    let mut bench = Bench::new(1, |_| {});
    bench.deliver([job(1)]);
    [60, 10, 1].into_iter().for_each(|seconds| bench.pass(seconds * SECOND));
    assert!(matches!(
        bench.others[..],
        [Action::AskToStop { why: Stop::Timeout, .. }, Action::Abort(1), Action::GiveUp(1)]
    ));
    bench.step(Event::Ended(1, decided(1)));
    assert_eq!((bench.engine.status().stuck, bench.exchanges[0].request.take), (1, Take::Nothing));
    bench.deliver([]);
    bench.step(Event::Unblocked(1));
    assert_eq!(bench.exchanges[0].request.take.want(), 1);
}

#[test]
fn a_draining_worker_takes_nothing_and_leaves_once_redis_has_its_last_settlement() {
    let mut bench = Bench::new(1, |_| {});
    bench.deliver([job(1)]);
    bench.step(Event::Ordered(Orders { drain: true, ..Orders::default() }));
    bench.pass(20 * SECOND);
    assert_eq!(bench.stops(), [(1, Stop::Shutdown)]);
    bench.step(Event::Ended(1, decided(1)));
    assert_eq!(
        (bench.exchanges[0].request.take, bench.engine.leave_by(bench.now)),
        (Take::Nothing, None)
    );
    bench.deliver([]);
    assert!(bench.engine.leave_by(bench.now).is_some());
}

#[test]
fn behind_a_busy_redis_the_ends_of_quick_jobs_go_in_one_exchange_and_a_slow_job_holds_up_little() {
    let mut bench = Bench::new(2, |_| {});
    bench.pass(SECOND / 10);
    bench.deliver([job(1), job(2)]);
    bench.step(Event::Ended(1, decided(1)));
    bench.step(Event::Ended(2, decided(2)));
    assert_eq!(bench.settled(), [(1, false), (2, false)]);
    bench.pass(SECOND / 10);
    bench.deliver([job(3), job(4)]);
    bench.step(Event::Ended(3, decided(3)));
    bench.pass(SECOND / 200);
    assert_eq!(bench.settled(), [(3, false)]);
}

#[test]
fn an_old_delivery_that_arrives_after_a_newer_one_stops_nothing() {
    let mut bench = Bench::new(2, |_| {});
    bench.deliver([Delivery { fence: Fence { deliveries: 2, ..fence(1) }, ..job(1) }]);
    bench.pass(8 * SECOND);
    bench.deliver([job(1)]);
    assert_eq!((bench.started.len(), bench.stops()), (1, Vec::new()));
}
