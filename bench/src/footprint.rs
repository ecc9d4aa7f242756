//! Latency and memory.

use std::io::{BufRead, BufReader};
use std::thread::sleep;
use std::time::Duration;

use crate::contender::{Contender, Handler, System};
use crate::race::spread;
use crate::rig::{Rig, until};
use crate::systems::lengths;
use crate::worker::micros_now;

const SAMPLES: usize = 500;

/// Both wait all the time, and get a job in turn.
pub fn latency(rig: &mut Rig, rounds: usize) {
    rig.empty();
    let systems = [System::Ackline, System::Bare];
    let mut workers = systems.map(|system| {
        rig.worker(&Contender { handler: Handler::Timing, ..Contender::new(system, 0) })
    });
    let mut reports =
        workers.each_mut().map(|worker| BufReader::new(worker.0.stdout.take().unwrap()).lines());
    let mut round = || {
        let mut times = [Vec::new(), Vec::new()];
        for index in (0..SAMPLES * 2).map(|sample| sample % 2) {
            sleep(Duration::from_millis(2));
            rig.call::<()>(("XADD", lengths(systems[index])[0].1, "*", "payload", micros_now()));
            times[index].push(reports[index].next().unwrap().unwrap().parse::<u32>().unwrap());
        }
        times.map(|mut times| {
            times.sort_unstable();
            [50, 99].map(|percent| f64::from(times[SAMPLES * percent / 100 - 1]) / 1000.0)
        })
    };
    round();
    let results: Vec<_> = (0..rounds).map(|_| round()).collect();
    println!("\nFrom XADD to the handler's start on an idle worker, in ms");
    for (index, name) in ["median", "99%"].into_iter().enumerate() {
        let [ours, bare] =
            [0, 1].map(|system| spread(results.iter().map(|round| round[system][index]))[1]);
        let [least, gap, most] =
            spread(results.iter().map(|round| round[0][index] - round[1][index]));
        println!(
            "{name:<8}Ackline {ours:.2}, a bare blocking read {bare:.2}, difference {gap:.2} ({least:.2} to {most:.2})"
        );
    }
}

pub fn redis_memory(rig: &mut Rig) {
    println!("\nRedis's memory for a waiting job of 100 bytes");
    for system in [System::Ackline, System::Bare, System::ChasquiMq, System::BullMq] {
        rig.empty();
        let (contender, before) = (Contender::new(system, 200_000), rig.number("used_memory"));
        rig.fill(&contender, 1000);
        println!(
            "{:<22}{:.0} bytes",
            contender.label,
            (rig.number("used_memory") - before) / contender.jobs as f64
        );
    }
}

pub fn worker_memory(rig: &mut Rig) {
    rig.empty();
    let contender = Contender {
        handler: Handler::Waiting,
        concurrency: 10_000,
        ..Contender::new(System::Ackline, 10_000)
    };
    let worker = rig.worker(&contender);
    sleep(Duration::from_secs(5));
    let idle = worker.peak_mb();
    rig.fill(&contender, 1000);
    until(|| {
        rig.call::<Vec<redis::Value>>(&["XPENDING", "ackline:{q}", "workers"])[0]
            == redis::Value::Int(10_000)
    });
    // Several heartbeats.
    sleep(Duration::from_secs(7));
    println!(
        "\nA worker's memory: {idle:.1} MB idle, {:.1} MB with 10,000 waiting handlers",
        worker.peak_mb()
    );
}
