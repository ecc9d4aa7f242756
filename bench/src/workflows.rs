//! What workflows cost: a fan-out, the start of a step, and a sleep.

use std::io::{BufRead, BufReader};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::contender::{Contender, Handler, System};
use crate::race::spread;
use crate::rig::{Rig, until};
use crate::systems;
use crate::worker::micros_now;

const STREAM: &str = "ackline:{q}";
const CHILDREN: usize = 10_000;
const SAMPLES: usize = 200;
const SLEEPERS: usize = 100_000;

fn contender(jobs: usize) -> Contender {
    Contender { handler: Handler::Workflows, ..Contender::new(System::Ackline, jobs) }
}

pub fn run(rig: &mut Rig, rounds: usize) {
    fan_out(rig, rounds);
    latency(rig, rounds);
    memory(rig);
}

pub fn succeeded(rig: &mut Rig) -> usize {
    rig.call::<Option<usize>>(("HGET", format!("{STREAM}:stats"), "succeeded")).unwrap_or(0)
}

/// The seconds from the first enqueue to the last success, with a worker that is waiting.
fn seconds(rig: &mut Rig, jobs: usize, add: impl FnOnce(&mut Rig)) -> f64 {
    rig.empty();
    let _worker = rig.worker(&contender(0));
    until(|| rig.call(("EXISTS", format!("{STREAM}:idle"))));
    let started = Instant::now();
    add(rig);
    until(|| succeeded(rig) == jobs);
    started.elapsed().as_secs_f64()
}

fn fan_out(rig: &mut Rig, rounds: usize) {
    let mut round = || {
        let plain = seconds(rig, CHILDREN, |rig| {
            rig.runtime.block_on(systems::enqueue(&rig.url, &contender(CHILDREN), 1000));
        });
        let [few, many] = [CHILDREN, 10 * CHILDREN].map(|count| {
            seconds(rig, count + 1, |rig| {
                rig.call(("XADD", STREAM, "*", "type", "fan-out", "payload", count))
            })
        });
        [plain, few / plain, many / few]
    };
    let results: Vec<_> = (0..rounds).map(|_| round()).collect();
    println!("\nA fan-out, from the enqueue to the end");
    let names = ["10,000 plain jobs, in s", "10,000 children over that", "100,000 over 10,000"];
    print_columns(names, &results);
}

fn latency(rig: &mut Rig, rounds: usize) {
    rig.empty();
    let mut worker = rig.worker(&contender(0));
    let mut reports = BufReader::new(worker.0.stdout.take().unwrap()).lines();
    let mut round = || {
        let mut times: [Vec<f64>; 3] = Default::default();
        for (job_type, columns) in
            [("timed", 0..1), ("chain", 1..3)].iter().cycle().take(2 * SAMPLES)
        {
            sleep(Duration::from_millis(5));
            rig.call::<()>(("XADD", STREAM, "*", "type", job_type, "payload", micros_now()));
            for column in columns.clone() {
                times[column].push(reports.next().unwrap().unwrap().parse().unwrap());
            }
        }
        let [plain, first, next] = times.map(|times| spread(times)[1]);
        [plain / 1000.0, first / plain, next / plain]
    };
    round();
    let results: Vec<_> = (0..rounds).map(|_| round()).collect();
    println!("\nThe median time to a start, on an idle worker");
    print_columns(
        ["A plain job, in ms", "A first step over that", "A next step over that"],
        &results,
    );
}

pub fn print_columns(names: [&str; 3], results: &[[f64; 3]]) {
    for (column, name) in names.into_iter().enumerate() {
        let [least, median, most] = spread(results.iter().map(|round| round[column]));
        println!("{name:<28}{median:.2} ({least:.2} to {most:.2})");
    }
}

fn memory(rig: &mut Rig) {
    rig.empty();
    let (_worker, before) = (rig.worker(&contender(0)), rig.number("used_memory"));
    let payload = serde_json::to_string(&contender(0).text()).unwrap();
    for _ in 0..SLEEPERS {
        rig.call::<()>(("XADD", STREAM, "*", "type", "sleeper", "payload", &payload));
    }
    until(|| rig.call::<usize>(("ZCARD", format!("{STREAM}:in:suspended"))) == SLEEPERS);
    println!(
        "\n100,000 sleeping workflows, each with 100 bytes of payload and one stored step: {:.0} MB",
        (rig.number("used_memory") - before) / 1e6
    );
}
