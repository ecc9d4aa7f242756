//! How soon an urgent job starts, while a worker drains a sorted backlog of a million.

use std::io::{BufRead, BufReader};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::contender::{Contender, Extra, Handler, System};
use crate::race::spread;
use crate::rig::{Rig, until};
use crate::worker::micros_now;

const BACKLOG: usize = 1_000_000;
const SAMPLES: usize = 100;

pub fn run(rig: &mut Rig) {
    rig.empty();
    // So many more that a million are left at the end.
    let jobs = BACKLOG * 3 / 2;
    let contender = Contender {
        extra: Extra::Priorities,
        handler: Handler::Timing,
        ..Contender::new(System::Ackline, jobs)
    };
    rig.fill(&contender, 10_000);
    let (unsorted, started) = (rig.number("used_memory"), Instant::now());
    let mut worker = rig.worker(&contender);
    until(|| rig.unfinished(System::Ackline) < jobs);
    let (sorting, index) = (started.elapsed(), rig.number("used_memory") - unsorted);
    let mut reports = BufReader::new(worker.0.stdout.take().unwrap()).lines();
    let [least, median, most] = spread((0..SAMPLES).map(|_| {
        sleep(Duration::from_millis(10));
        rig.call::<()>((
            "XADD",
            "ackline:{q}",
            "*",
            "payload",
            micros_now(),
            "ackline.priority",
            100,
        ));
        reports.next().unwrap().unwrap().parse::<f64>().unwrap() / 1000.0
    }));
    assert!(rig.unfinished(System::Ackline) >= BACKLOG);
    println!("\nAn urgent job starts after {median:.1} ms ({least:.1} to {most:.1})");
    println!(
        "Sorting {jobs} jobs took {sorting:.1?}, and {:.0} bytes for each",
        index / jobs as f64
    );
}
