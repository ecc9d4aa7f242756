//! Ackline's client, and its worker's arguments. The worker is `ackline_worker.rs`.

use std::path::Path;
use std::time::Duration;

use ackline::{Client, NewJob};

use super::{QUEUE, in_batches};
use crate::contender::{Contender, Extra};

pub async fn enqueue(url: &str, contender: &Contender, batch: usize) -> Duration {
    let (client, text) = (Client::connect(url).await.unwrap(), contender.text());
    let job = |number: usize| {
        let job = NewJob::raw(serde_json::to_vec(&text).unwrap());
        match contender.extra {
            Extra::Ids => job.id(format!("job-{number}")),
            Extra::Keys => job.key(format!("tenant-{}", number % 1000)),
            _ => job,
        }
    };
    in_batches(contender.jobs, batch, async |numbers| {
        _ = client.enqueue_all(QUEUE, numbers.map(job)).await.unwrap()
    })
    .await
}

/// Also writes the config file that they rely on.
pub fn arguments(contender: &Contender, folder: &Path) -> Vec<String> {
    let limits = match contender.extra {
        Extra::Limit => "queues.q.limit = 100",
        Extra::Keys => "queues.q.per_key = 2",
        Extra::History => "worker.keep_payloads = true",
        _ => "",
    };
    std::fs::write(folder.join("ackline.toml"), limits).unwrap();
    let (log, ttl) = (
        if contender.extra == Extra::Log { "info" } else { "warn" },
        if contender.results { "1h" } else { "0" },
    );
    let words = format!(
        "worker --queue {QUEUE} --listen 127.0.0.1:0 --concurrency {} --log {log} --result-ttl {ttl}",
        contender.concurrency
    );
    words.split(' ').map(String::from).collect()
}
