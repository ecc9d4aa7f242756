//! What idle queues and idle workers cost.

use std::thread::sleep;
use std::time::Duration;

use crate::contender::{Contender, System};
use crate::rig::{Rig, until};

const FLEET: usize = 20;
const JOBS: usize = 1000;

pub fn run(rig: &mut Rig) {
    println!();
    // The longer time covers the longest rest of a queue.
    for (count, seconds) in [(1, 30), (1000, 780)] {
        let seconds =
            std::env::var("BENCH_IDLE_SECONDS").map_or(seconds, |given| given.parse().unwrap());
        idle_queues(rig, count, Duration::from_secs(seconds));
    }
    idle_fleet(rig);
}

/// Commands within scripts count too.
fn idle_queues(rig: &mut Rig, count: usize, time: Duration) {
    rig.empty();
    let queues = (0..count).map(|number| format!("q{number}")).collect();
    let worker = rig.worker(&Contender { queues, ..Contender::new(System::Ackline, 0) });
    sleep(Duration::from_secs(10));
    let before = rig.number("total_commands_processed");
    sleep(time);
    let rate = (rig.number("total_commands_processed") - before - 1.0) / time.as_secs_f64();
    println!(
        "A worker on {count} idle queues: {rate:.1} commands a second, {:.1} MB",
        worker.peak_mb()
    );
}

/// The calls that an equal time without jobs takes are left out.
fn idle_fleet(rig: &mut Rig) {
    rig.empty();
    let _workers = [(); FLEET].map(|()| rig.worker(&Contender::new(System::Ackline, 0)));
    until(|| rig.number("blocked_clients") == FLEET as f64);
    let mut calls_with = |command: &[&str]| {
        let before = rig.number("total_reads_processed");
        for _ in 0..JOBS {
            rig.call::<()>(command);
            sleep(Duration::from_millis(10));
        }
        rig.number("total_reads_processed") - before
    };
    let (without, with) =
        (calls_with(&["PING"]), calls_with(&["XADD", "ackline:{q}", "*", "payload", "\"x\""]));
    println!("A job on {FLEET} idle workers: {:.1} calls", (with - without) / JOBS as f64);
}
