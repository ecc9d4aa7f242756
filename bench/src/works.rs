//! What is measured.

use crate::contender::System::{Ackline, Bare, BullMq, ChasquiMq};
use crate::contender::{Contender, Extra};
use crate::race::Race;
use crate::rig::Rig;
use crate::{Args, api, chart, footprint, idle, keys, loops, priorities, shards, workflows};

pub const NAMES: [&str; 22] = [
    "drain",
    "no-results",
    "ten",
    "enqueue",
    "one",
    "backlog",
    "features",
    "priorities",
    "urgent",
    "shards",
    "10kB",
    "1MB",
    "delay",
    "fleet",
    "api",
    "workflows",
    "loops",
    "keys",
    "latency",
    "redis-memory",
    "worker-memory",
    "idle",
];

pub fn run(args: Args) {
    let (mut rig, mut charted) = (Rig::start(&args.server, &[]), Vec::new());
    println!(
        "Redis {}, {} cores, {} rounds",
        rig.info("redis_version"),
        std::thread::available_parallelism().unwrap(),
        args.rounds
    );
    for name in NAMES
        .into_iter()
        .filter(|name| args.works.is_empty() || args.works.iter().any(|chosen| chosen == name))
    {
        match name {
            "api" => api::run(&mut rig, args.rounds),
            "loops" => loops::run(&mut rig, args.rounds),
            "workflows" => workflows::run(&mut rig, args.rounds),
            "keys" => keys::run(&mut rig, args.rounds),
            "latency" => footprint::latency(&mut rig, args.rounds),
            "redis-memory" => footprint::redis_memory(&mut rig),
            "worker-memory" => footprint::worker_memory(&mut rig),
            "idle" => idle::run(&mut rig),
            "urgent" => priorities::run(&mut rig),
            "shards" => shards::run(&args.server, args.rounds),
            _ if let Some(other) = &args.beside => {
                race(name).paired_with(other).for_each(|pair| _ = pair.run(&mut rig, &args));
            }
            _ => {
                let race = race(name);
                charted.push((race.title, race.run(&mut rig, &args)));
            }
        }
    }
    if let Some(path) = &args.chart {
        std::fs::write(path, chart::draw(&charted[..charted.len().min(4)])).unwrap();
    }
}

/// Each contender gets enough jobs to run for a second or two.
fn race(name: &str) -> Race {
    let field = |jobs: [usize; 4], change: fn(Contender) -> Contender| {
        let entrants =
            [Ackline, Bare, ChasquiMq, BullMq].into_iter().zip(jobs).filter(|(_, jobs)| *jobs > 0);
        entrants.map(|(system, jobs)| change(Contender::new(system, jobs))).collect()
    };
    let ackline =
        |label, jobs, extra| Contender { extra, ..Contender::new(Ackline, jobs).named(label) };
    let (title, contenders) = match name {
        "drain" => (
            "Drain, results stored, concurrency 100",
            field([200_000, 200_000, 100_000, 30_000], |same| same),
        ),
        "no-results" => (
            "Drain, no results, 356 jobs in flight",
            // ChasquiMQ reads a batch of 256 ahead of its 100 handlers.
            field([300_000, 300_000, 300_000, 30_000], |base| Contender {
                results: false,
                concurrency: if base.system == ChasquiMq { 100 } else { 356 },
                ..base
            }),
        ),
        "ten" => (
            "Drain, results stored, concurrency 10",
            field([150_000, 60_000, 0, 20_000], |base| Contender { concurrency: 10, ..base }),
        ),
        "one" => (
            "Drain, results stored, concurrency 1",
            field([50_000, 12_000, 0, 12_000], |base| Contender { concurrency: 1, ..base }),
        ),
        "enqueue" => ("Bulk enqueue", field([300_000, 300_000, 300_000, 60_000], |same| same)),
        "backlog" => (
            "A long backlog",
            vec![
                ackline("2,000,000", 2_000_000, Extra::None),
                ackline("200,000", 200_000, Extra::None),
            ],
        ),
        "features" => (
            "Ackline's features",
            [
                ("plain", Extra::None),
                ("with ids", Extra::Ids),
                ("limit 100", Extra::Limit),
                ("1,000 keys, 2 each", Extra::Keys),
                ("logging each job", Extra::Log),
                ("keeping payloads", Extra::History),
            ]
            .map(|(label, extra)| ackline(label, 100_000, extra))
            .into(),
        ),
        "priorities" => (
            "Priorities, with the time to sort the backlog",
            [("with priorities", Extra::Priorities), ("plain", Extra::None)]
                .map(|(label, extra)| Contender {
                    is_timed_from_start: true,
                    ..ackline(label, 300_000, extra)
                })
                .into(),
        ),
        "10kB" => (
            "Payloads of 10 kB",
            field([30_000, 30_000, 30_000, 10_000], |base| Contender { payload: 10_000, ..base }),
        ),
        "1MB" => (
            "Payloads of 1 MB",
            field([600; 4], |base| Contender {
                payload: 1_000_000,
                is_timed_from_start: true,
                ..base
            }),
        ),
        "delay" => (
            "2 ms of network delay",
            field([150_000, 45_000, 80_000, 15_000], |base| Contender { delayed: true, ..base }),
        ),
        "fleet" => (
            "50 workers of 16 slots",
            field([200_000, 200_000, 100_000, 30_000], |base| Contender {
                workers: 50,
                concurrency: 16,
                ..base
            }),
        ),
        _ => unreachable!("{name} is no race"),
    };
    Race { title, enqueueing: name == "enqueue", contenders }
}
