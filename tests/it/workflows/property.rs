//! Generated workflows give the result of a run that was never interrupted, wherever they are suspended or crash.
//!
//! Every branch uses the same few names, so only the stored order tells their operations apart.

use std::collections::BTreeMap;

use ackline::NewJob;
use ackline::testing::Kit;
use serde_json::{Value, json};

use super::script::{World, script};
use crate::support::{QUEUE, Rig};

/// It writes a workflow together with what that gives when nothing interrupts it.
struct Author {
    random: fastrand::Rng,
    /// How often each step's function runs.
    effects: BTreeMap<String, usize>,
    signals: Vec<(String, usize)>,
    /// How many places it has passed, and the one that gets a suspension.
    places: usize,
    suspends_at: usize,
}

impl Author {
    fn write(seed: u64, suspends_at: usize) -> (Self, Value, Value) {
        let (effects, signals) = Default::default();
        let mut author = Self {
            random: fastrand::Rng::with_seed(seed),
            effects,
            signals,
            places: 0,
            suspends_at,
        };
        let (ops, values) = author.list(0);
        (author, ops, values)
    }

    fn list(&mut self, depth: u32) -> (Value, Value) {
        let (mut ops, mut values) = (Vec::new(), Vec::new());
        for left in (0..=self.random.usize(1..4 - depth.min(2) as usize)).rev() {
            self.places += 1;
            if self.places == self.suspends_at {
                ops.push(json!({ "sleep": "interruption", "seconds": 0.02 }));
                values.push(Value::Null);
            }
            // A loop repeats a kind of operation.
            let kind = self.random.u32(0..if depth < 2 { 10 } else { 5 });
            for _ in 0..left.min(1) * if kind < 3 { self.random.usize(1..3) } else { 1 } {
                let (op, value) = self.op(kind, depth + 1);
                ops.push(op);
                values.push(value);
            }
        }
        (json!(ops), json!(values))
    }

    fn step(&mut self, runs: usize) -> (Value, String) {
        let text = format!("effect {}", self.effects.len());
        self.effects.insert(text.clone(), runs);
        (
            json!({ "step": self.random.choice(["a", "b"]), "value": text, "ms": self.random.choice([None, None, Some(0), Some(1)]) }),
            text,
        )
    }

    fn signal(&mut self) -> (String, usize) {
        let signal = (format!("signal {}", self.signals.len()), self.random.usize(..100));
        self.signals.push(signal.clone());
        signal
    }

    fn op(&mut self, kind: u32, depth: u32) -> (Value, Value) {
        let number = self.random.u32(..1000);
        let echo = |number| json!({ "type": "echo", "payload": number });
        match kind {
            0 | 1 => {
                let (op, text) = self.step(1);
                (op, json!(text))
            }
            2 => (json!({ "call": "a", "type": "echo", "payload": number }), json!(number)),
            3 => {
                let (name, payload) = self.signal();
                (json!({ "signal": name }), json!({ "payload": payload }))
            }
            4 => {
                let (mut op, text) = self.step(2);
                (op["fails"], op["max_attempts"]) = (json!(1), json!(3));
                (op, json!(text))
            }
            5 => {
                let ((mut op, text), (ops, then)) = (self.step(1), self.list(depth));
                (op["fails"], op["catch"]) = (json!(99), ops);
                (op, json!({ "caught": format!("declined {text}"), "then": then }))
            }
            6 => {
                let (ops, then) = self.list(depth);
                (
                    json!({ "call": "a", "type": "doomed", "payload": 0, "catch": ops }),
                    json!({ "caught": "dead", "then": then }),
                )
            }
            7 => {
                let (ops, then) = self.list(depth);
                let op = json!({ "first": "a", "signals": ["never"], "sleeps": { "late": 3600 }, "jobs": { "job": echo(number) }, "then": { "job": ops } });
                (op, json!({ "name": "job", "value": number, "then": then }))
            }
            8 => {
                // The winner's signal is sent first.
                let ((winner, payload), (loser, _), (ops, then)) =
                    (self.signal(), self.signal(), self.list(depth));
                let op = json!({ "race": [[{ "signal": loser }], [{ "signal": winner }]], "then": [[], ops] });
                (op, json!({ "index": 1, "values": [{ "payload": payload }], "then": then }))
            }
            _ => {
                let (ops, values): (Vec<_>, Vec<_>) =
                    (0..self.random.usize(2..4)).map(|_| self.list(depth)).unzip();
                (json!({ "all": ops }), json!(values))
            }
        }
    }

    fn signals(&self, id: &str) -> impl Iterator<Item = NewJob> {
        self.signals.iter().map(move |(name, payload)| NewJob::signal(id, name, payload))
    }

    /// A crash may cut steps off, which then run again.
    fn check_effects(&self, world: &World, may_repeat: usize, case: &str) {
        let notes = world.notes();
        for (text, runs) in &self.effects {
            let count = notes.iter().filter(|note| *note == text).count();
            assert!(
                (*runs..=runs + may_repeat).contains(&count),
                "{case}: {text} ran {count} times"
            );
        }
    }
}

/// Gives whether the worker has crashed.
async fn check_in_kit(seed: u64, suspends_at: usize, crash_at: u32) -> bool {
    let (author, ops, values) = Author::write(seed, suspends_at);
    let (kit, world) = (Kit::new().crash_at(crash_at), World::default());
    for job in [script(ops.clone()).id("w")].into_iter().chain(author.signals("w")) {
        kit.client().enqueue(QUEUE, job).await.unwrap();
    }
    let case = format!("seed {seed}, suspension {suspends_at}, crash {crash_at}: {ops}");
    let outcome = kit.drain(&world.handlers(), QUEUE).await.unwrap().pop().expect(&case);
    assert_eq!((outcome.result::<Value>().expect(&case), outcome.attempts), (values, 1), "{case}");
    author.check_effects(&world, usize::from(kit.has_crashed()), &case);
    kit.has_crashed()
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("WORKFLOW_SEEDS").map_or(12, |count| count.parse().unwrap())
}

#[tokio::test]
async fn a_suspension_at_any_place_changes_nothing() {
    for seed in seeds() {
        for place in 0..=Author::write(seed, 0).0.places {
            check_in_kit(seed, place, 0).await;
        }
    }
}

#[tokio::test]
async fn a_crash_at_any_point_changes_nothing_but_for_the_steps_that_it_cuts_off() {
    let mut crashes = 0;
    for seed in seeds() {
        let mut point = 1;
        while check_in_kit(seed, 0, point).await {
            (point, crashes) = (point + 1, crashes + 1);
        }
    }
    assert!(crashes > 5 * seeds().end);
}

#[tokio::test]
async fn the_worker_gives_the_same_results_as_the_kit() {
    let rig = Rig::start().await;
    let cases = Vec::from_iter(
        seeds().map(|seed| (seed, Author::write(seed, seed as usize % 5), World::default())),
    );
    let one = |(seed, .., world): &(u64, _, World)| (format!("seed {seed}"), world.handler());
    let handlers = cases
        .iter()
        .map(one)
        .fold(World::default().handlers(), |all, (name, it)| all.handle(name, it));
    rig.embed(handlers, |worker| worker);
    for (seed, (author, ops, _), _) in &cases {
        let name = format!("seed {seed}");
        for job in
            [script(ops.clone()).job_type(&name).id(&name)].into_iter().chain(author.signals(&name))
        {
            rig.client.enqueue(QUEUE, job).await.unwrap();
        }
    }
    for (seed, (author, ops, values), world) in &cases {
        let case = format!("seed {seed}: {ops}");
        assert_eq!(rig.success(&format!("seed {seed}"), 1).await, *values, "{case}");
        author.check_effects(world, 0, &case);
    }
}
