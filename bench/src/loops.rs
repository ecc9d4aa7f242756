//! What a long loop in a workflow costs Redis and the worker.

use crate::contender::{Contender, Handler, System};
use crate::process::Process;
use crate::race::spread;
use crate::rig::{Rig, until};

const STREAM: &str = "ackline:{q}";

fn redis_ms(rig: &mut Rig) -> f64 {
    1000.0 * (rig.number("used_cpu_sys") + rig.number("used_cpu_user"))
}

fn worker_ms(worker: &Process) -> f64 {
    let threads = std::fs::read_dir(format!("/proc/{}/task", worker.0.id())).unwrap().flatten();
    let times = threads.filter_map(|it| std::fs::read_to_string(it.path().join("schedstat")).ok());
    times.map(|text| text.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e6).sum()
}

/// The milliseconds of CPU that one loop takes of Redis, and of the worker.
fn cost(rig: &mut Rig, worker: &Process, job_type: &str, turns: usize) -> [f64; 2] {
    let (before, reply) = ([redis_ms(rig), worker_ms(worker)], format!("{STREAM}:reply:loop"));
    rig.call::<()>(("XADD", STREAM, "*", "type", job_type, "payload", turns, "reply_to", "loop"));
    let told: redis::Value = rig.call(("XREAD", "BLOCK", 600_000, "STREAMS", &reply, 0));
    let cost = [redis_ms(rig) - before[0], worker_ms(worker) - before[1]];
    assert!(format!("{told:?}").contains("succeeded"), "{told:?}");
    rig.call::<()>(("DEL", reply));
    cost
}

pub fn run(rig: &mut Rig, rounds: usize) {
    let works = [
        ("Calls", "calls", 100),
        ("Steps with sleeps", "naps", 100),
        ("Calls, with one slot", "calls", 1),
    ];
    for (title, job_type, concurrency) in works {
        rig.empty();
        let contender = Contender {
            handler: Handler::Workflows,
            concurrency,
            ..Contender::new(System::Ackline, 0)
        };
        let worker = rig.worker(&contender);
        until(|| rig.call(("EXISTS", format!("{STREAM}:idle"))));
        cost(rig, &worker, job_type, 100);
        let results = Vec::from_iter(
            (0..rounds).map(|_| [100, 1000].map(|turns| cost(rig, &worker, job_type, turns))),
        );
        println!("\n{title}: milliseconds of CPU for a loop of 100, 1,000 and 10,000");
        // With one slot, every call is followed by a replay.
        let longest = (concurrency > 1).then(|| cost(rig, &worker, job_type, 10_000));
        for (at, name) in ["Redis", "The worker"].into_iter().enumerate() {
            let [short, long] = [0, 1].map(|size| spread(results.iter().map(|it| it[size][at]))[1]);
            let [least, median, most] =
                spread(results.iter().map(|[short, long]| long[at] / short[at]));
            let longest = longest.map_or("-".to_owned(), |cost| format!("{:.0}", cost[at]));
            println!(
                "{name:<12}{short:>8.0}{long:>8.0}{longest:>8}   1,000 over 100: {median:.1} ({least:.1} to {most:.1})"
            );
        }
    }
}
