//! Reading ahead, on a worker with one slot.

use std::time::Duration;

use super::*;
use crate::job::next::Due;
use crate::job::outcome::Draft;
use crate::job::record::Record;
use crate::job::state::State;
use crate::job::verdict::Upstream;

const MS: Duration = Duration::from_millis(1);

fn open() -> Report {
    Report { is_open: true, ..Report::default() }
}

impl Bench {
    fn end_last_run(&mut self, next: Next) {
        let (run, entry) = *self.started.last().unwrap();
        self.step(Event::Ended(
            run,
            End::Decided(Settlement::new(fence(entry), next, None, Some(&Default::default()), 0)),
        ));
    }

    fn succeed(&mut self) {
        let outcome = Draft::new((String::new(), Default::default()), State::Succeeded, "", 0);
        self.end_last_run(Next::Finish { outcome, record: Record::default() });
    }

    /// Answers the oldest exchange with all that it asks for, counting on from `next`.
    fn fill(&mut self, report: Report, next: &mut u64) {
        let first = *next;
        *next += self.exchanges[0].request.take.want() as u64;
        self.answer(Some((report, (first..*next).map(job).collect())));
    }

    fn handed_back(&self) -> Vec<u64> {
        self.settled().into_iter().filter_map(|(entry, is_back)| is_back.then_some(entry)).collect()
    }

    /// Runs 100 jobs that take no time, and then leaves one running. Also gives the entries that wait.
    fn with_jobs_ahead() -> (Self, Vec<u64>) {
        let (mut bench, mut next) = (Self::new(1, |config| config.payload_memory = 1 << 20), 1);
        loop {
            while !bench.exchanges.is_empty() {
                bench.fill(open(), &mut next);
            }
            if bench.started.len() > 100 {
                let waiting = Vec::from_iter(bench.started.len() as u64 + 1..next);
                assert!(waiting.len() >= 25, "{waiting:?}");
                return (bench, waiting);
            }
            bench.succeed();
        }
    }
}

#[test]
fn short_jobs_start_in_their_order_and_share_their_exchanges() {
    let (mut bench, _) = Bench::with_jobs_ahead();
    assert!(bench.started.iter().all(|(run, entry)| run == entry));
    bench.succeed();
    assert_eq!((bench.started.len(), bench.exchanges.len()), (102, 0));
}

#[test]
fn behind_a_long_job_settlements_wait_one_horizon_and_jobs_two() {
    let (mut bench, waiting) = Bench::with_jobs_ahead();
    bench.succeed();
    assert_eq!(bench.engine.next_deadline(bench.now), Some(bench.now + 3 * MS));
    bench.pass(3 * MS + MS / 10);
    assert!(bench.settled().contains(&(101, false)) && bench.handed_back().is_empty());
    bench.answer(Some((open(), Vec::new())));
    bench.pass(3 * MS);
    assert_eq!(bench.handed_back(), waiting[1..]);
}

#[test]
fn long_jobs_and_queues_with_limits_are_not_read_ahead() {
    for (report, length) in [(open(), 4 * MS), (Report::default(), Duration::ZERO)] {
        let (mut bench, mut next) = (Bench::new(1, |_| {}), 1);
        for _ in 0..50 {
            assert_eq!(bench.exchanges[0].request.take.want(), 1);
            bench.fill(report.clone(), &mut next);
            bench.pass(length);
            bench.succeed();
        }
    }
}

#[test]
fn a_shutdown_or_a_throttle_hands_back_at_once_and_starts_no_more() {
    let throttle = |bench: &mut Bench| {
        let due = Due::Throttle(SECOND, Upstream::Key);
        bench.end_last_run(Next::Park { due, record: Record::default() });
    };
    let drain = |bench: &mut Bench| {
        bench.step(Event::Ordered(Orders { drain: true, ..Orders::default() }));
    };
    for stop in [throttle, drain] {
        let (mut bench, waiting) = Bench::with_jobs_ahead();
        stop(&mut bench);
        assert_eq!((bench.started.len(), bench.handed_back()), (101, waiting));
    }
}

#[test]
fn a_reply_that_tells_of_a_pause_or_a_cancel_keeps_the_waiting_jobs_from_starting() {
    let (_, waiting) = Bench::with_jobs_ahead();
    let last = *waiting.last().unwrap();
    for report in [Report::default(), Report { unwanted: vec![fence(last).entry], ..open() }] {
        let (mut bench, _) = Bench::with_jobs_ahead();
        while bench.exchanges.is_empty() {
            bench.succeed();
        }
        let started = bench.started.len() as u64;
        bench.fill(report, &mut (last + 1));
        assert_eq!(bench.handed_back()[0], started + 1);
        assert!(bench.handed_back().contains(&(last + 1)));
    }
}

#[test]
fn a_reply_that_comes_as_the_waiting_jobs_are_overdue_does_not_pass_them() {
    let (mut bench, waiting) = Bench::with_jobs_ahead();
    while bench.exchanges.is_empty() {
        bench.succeed();
    }
    let (started, mut next) = (bench.started.len() as u64, waiting.last().unwrap() + 1);
    bench.now += 7 * MS;
    bench.fill(open(), &mut next);
    assert_eq!(bench.handed_back(), Vec::from_iter(started + 1..next));
}

#[test]
fn a_job_that_was_reclaimed_or_is_about_to_expire_never_waits_for_a_slot() {
    let reclaimed = Delivery { fence: Fence { deliveries: 2, ..fence(900) }, ..job(900) };
    let plan =
        Plan::Run { job: 900, timeout: SECOND, kill_after: SECOND, expires_in: Some(2 * MS) };
    for delivery in [reclaimed, Delivery { plan, ..job(900) }] {
        let (mut bench, _) = Bench::with_jobs_ahead();
        while bench.exchanges.is_empty() {
            bench.succeed();
        }
        bench.answer(Some((open(), vec![delivery, job(901)])));
        assert_eq!(bench.handed_back(), [900, 901]);
    }
}

#[test]
fn after_a_hand_back_nothing_is_read_ahead_for_a_while() {
    let (mut bench, waiting) = Bench::with_jobs_ahead();
    bench.pass(6 * MS);
    bench.answer(Some((open(), Vec::new())));
    let mut next = waiting[0];
    for _ in 0..20 {
        bench.succeed();
        assert_eq!(bench.exchanges[0].request.take.want(), 1);
        bench.fill(open(), &mut next);
    }
    bench.pass(10 * MS);
    bench.succeed();
    bench.fill(open(), &mut next);
    bench.succeed();
    assert!(bench.exchanges[0].request.reads_ahead);
}
