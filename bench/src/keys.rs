//! What a paused key, and the number of keys, cost the others.

use std::time::Instant;

use ackline::{Admin, Client, NewJob};

use crate::contender::{Contender, Extra, System};
use crate::rig::{Rig, until};
use crate::workflows::{print_columns, succeeded};

const QUEUE: &str = "q";
const JOBS: usize = 200_000;
const BACKLOG: usize = 100_000;

/// The jobs a second over so many keys, with `per_key = 2`, beside a paused key that has `backlog` jobs.
fn rate(rig: &mut Rig, keys: usize, backlog: usize) -> f64 {
    rig.empty();
    let contender = Contender { extra: Extra::Keys, ..Contender::new(System::Ackline, 0) };
    let (_worker, payload) =
        (rig.worker(&contender), serde_json::to_vec(&contender.text()).unwrap());
    let job = |key: String| NewJob::raw(&payload[..]).key(key);
    rig.runtime.block_on(async {
        let client = Client::connect(&*rig.url).await.unwrap();
        let admin = Admin::from(&client);
        if backlog > 0 {
            admin.pause_key(QUEUE, "paused").await.unwrap();
        }
        client.enqueue_all(QUEUE, (0..backlog).map(|_| job("paused".to_owned()))).await.unwrap();
        while admin.counts(QUEUE).await.unwrap().held < backlog as u64 {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
        admin.pause(QUEUE).await.unwrap();
        client
            .enqueue_all(QUEUE, (0..JOBS).map(|n| job(format!("tenant-{}", n % keys))))
            .await
            .unwrap();
        admin.resume(QUEUE).await.unwrap();
    });
    let started = Instant::now();
    until(|| succeeded(rig) == JOBS);
    JOBS as f64 / started.elapsed().as_secs_f64()
}

pub fn run(rig: &mut Rig, rounds: usize) {
    let mut round = || {
        let usual = rate(rig, 1000, 0);
        [usual, rate(rig, 1000, BACKLOG) / usual, rate(rig, 100_000, 0) / usual]
    };
    let results: Vec<_> = (0..rounds).map(|_| round()).collect();
    println!("\nKeys, with per_key = 2");
    print_columns(["1,000 keys, in jobs/s", "Beside a paused key", "100,000 keys"], &results);
}
