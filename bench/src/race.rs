//! Rates: each contender's best settings, and then interleaved rounds.

use std::path::Path;
use std::time::Instant;

use crate::Args;
use crate::contender::{Contender, Extra, System};
use crate::rig::{Rig, own_worker, until};

pub struct Race {
    pub title: &'static str,
    pub enqueueing: bool,
    /// The first is what the others are compared with.
    pub contenders: Vec<Contender>,
}

#[derive(Default)]
struct Lap {
    rate: f64,
    redis_micros: f64,
    worker_mb: f64,
    commands: String,
}

/// The least, the median and the most.
pub fn spread(values: impl IntoIterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    [values[0], values[values.len() / 2], values[values.len() - 1]]
}

impl Race {
    /// For each of Ackline's contenders, a race between this build and another.
    pub fn paired_with(self, other: &Path) -> impl Iterator<Item = Self> {
        let is_drain = move |it: &Contender| it.system == System::Ackline && !self.enqueueing;
        self.contenders.into_iter().filter(is_drain).map(move |own| {
            let build = |program| Contender { program: Some(program), ..own.clone() };
            let contenders =
                vec![build(own_worker()), build(other.into()).named("the other build")];
            Self { title: self.title, enqueueing: false, contenders }
        })
    }

    /// Prints a table, and gives each contender's median rate.
    pub fn run(&self, rig: &mut Rig, args: &Args) -> Vec<(String, f64)> {
        let chosen: Vec<Contender> =
            self.contenders.iter().map(|contender| self.fastest(rig, contender)).collect();
        let mut runs: Vec<Vec<Lap>> = chosen.iter().map(|_| Vec::new()).collect();
        for round in 0..args.rounds {
            // Each round starts with another, so that none always follows the same one.
            for index in (0..chosen.len()).map(|turn| (turn + round) % chosen.len()) {
                runs[index].push(self.once(rig, &chosen[index]));
            }
        }
        println!("\n{}", self.title);
        println!(
            "{:<22}{:>28}{:>24}{:>14}{:>11}  settings",
            "", "jobs/s (least-most)", "first / this", "Redis µs/job", "worker MB"
        );
        let mut medians = Vec::new();
        for (contender, own) in chosen.iter().zip(&runs) {
            let [least, rate, most] = spread(own.iter().map(|run| run.rate));
            let [low, ratio, high] =
                spread(runs[0].iter().zip(own).map(|(first, run)| first.rate / run.rate));
            println!(
                "{:<22}{:>28}{:>24}{:>14.1}{:>11.0}  batch {}, {}",
                contender.label,
                format!("{rate:.0} ({least:.0}-{most:.0})"),
                format!("{ratio:.2} ({low:.2}-{high:.2})"),
                spread(own.iter().map(|run| run.redis_micros))[1],
                spread(own.iter().map(|run| run.worker_mb))[1],
                contender.batch,
                if contender.single_thread { "one thread" } else { "threads" },
            );
            if args.profile {
                println!("    {}", own[own.len() - 1].commands);
            }
            medians.push((contender.label.clone(), rate));
        }
        medians
    }

    /// By two short trials of each.
    fn fastest(&self, rig: &mut Rig, contender: &Contender) -> Contender {
        let jobs = (contender.jobs / 3).min(100_000);
        let mut trial =
            |variant: &Contender| self.once(rig, &Contender { jobs, ..variant.clone() }).rate;
        let tried = contender
            .variants(self.enqueueing)
            .into_iter()
            .map(|variant| (trial(&variant).max(trial(&variant)), variant));
        tried.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap().1
    }

    fn once(&self, rig: &mut Rig, contender: &Contender) -> Lap {
        rig.empty();
        if !self.enqueueing {
            rig.fill(contender, (4_000_000 / contender.payload).clamp(1, 10_000));
        }
        rig.call::<()>(&["CONFIG", "RESETSTAT"]);
        let before = rig.cpu();
        let run = match self.enqueueing {
            true => Lap {
                rate: contender.jobs as f64 / rig.fill(contender, contender.batch).as_secs_f64(),
                ..Lap::default()
            },
            false => drain(rig, contender),
        };
        Lap {
            redis_micros: (rig.cpu() - before) * 1e6 / contender.jobs as f64,
            commands: commands(rig, contender.jobs),
            ..run
        }
    }
}

/// The clock runs from the first acknowledgement that is seen to the last.
fn drain(rig: &mut Rig, contender: &Contender) -> Lap {
    // Or else the first workers of a fleet would drain the queue while the last ones start.
    let is_fleet = contender.workers > 1;
    if is_fleet {
        rig.call::<()>(&["CLIENT", "PAUSE", "9000", "WRITE"]);
    }
    let spawned = Instant::now();
    let workers: Vec<_> = (0..contender.workers).map(|_| rig.worker(contender)).collect();
    if is_fleet {
        until(|| rig.number("connected_clients") > contender.workers as f64);
        rig.call::<()>(&["CLIENT", "UNPAUSE"]);
    }
    let mut left = contender.jobs;
    until(|| {
        left = rig.unfinished(contender.system);
        left < contender.jobs
    });
    let (started, left) = match contender.is_timed_from_start {
        true => (spawned, contender.jobs),
        false => (Instant::now(), left),
    };
    until(|| rig.unfinished(contender.system) == 0);
    let rate = left as f64 / started.elapsed().as_secs_f64();
    let keys: usize = rig.call("DBSIZE");
    assert_eq!(
        keys >= contender.jobs.min(1_000_000),
        contender.results,
        "{keys} keys after {contender:?}"
    );
    if contender.extra == Extra::Ids {
        assert!(rig.call::<bool>(&["EXISTS", "ackline:{q}:result:job-0"]));
    }
    Lap { rate, worker_mb: workers[0].peak_mb(), ..Lap::default() }
}

/// A script's time includes that of the commands in it.
fn commands(rig: &mut Rig, jobs: usize) -> String {
    let stats: String = rig.call(&["INFO", "commandstats"]);
    let read = |line: &str| {
        let (name, rest) = line.strip_prefix("cmdstat_")?.split_once(":calls=")?;
        let (calls, rest) = rest.split_once(",usec=")?;
        let per_job = |total: &str| total.parse::<f64>().unwrap() / jobs as f64;
        Some((per_job(rest.split_once(',')?.0), per_job(calls), name.to_owned()))
    };
    let mut all: Vec<_> = stats.lines().filter_map(read).collect();
    all.sort_by(|a, b| b.0.total_cmp(&a.0));
    let shown = all
        .iter()
        .take(9)
        .map(|(micros, calls, name)| format!("{name} {micros:.2} µs ({calls:.2})"));
    format!("per job, with the calls: {}", shown.collect::<Vec<_>>().join(", "))
}
