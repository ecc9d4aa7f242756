//! Ackline's client, and its worker's arguments. The worker is `ackline_worker.rs`.

use std::path::Path;
use std::time::Duration;

use ackline::{Client, NewJob};

use super::{QUEUE, in_batches};
use crate::contender::{Contender, Extra};

pub async fn enqueue(url: &str, contender: &Contender, batch: usize) -> Duration {
    if contender.program.is_some() {
        return xadd(url, contender, batch).await;
    }
    let (client, text) = (Client::connect(url).await.unwrap(), contender.text());
    let job = |number: usize| {
        let job = NewJob::raw(serde_json::to_vec(&text).unwrap());
        match contender.extra {
            Extra::Ids => job.id(format!("job-{number}")),
            Extra::Keys => job.key(format!("tenant-{}", number % 1000)),
            Extra::Priorities => job.priority((number % 10) as i8),
            _ => job,
        }
    };
    in_batches(contender.jobs, batch, async |numbers| {
        _ = client.enqueue_all(QUEUE, numbers.map(job)).await.unwrap()
    })
    .await
}

/// A client would leave keys that only its own build can read.
async fn xadd(url: &str, contender: &Contender, batch: usize) -> Duration {
    let config = redis::AsyncConnectionConfig::new().set_response_timeout(None);
    let client = redis::Client::open(url).unwrap();
    let mut redis = client.get_multiplexed_async_connection_with_config(&config).await.unwrap();
    let payload = serde_json::to_vec(&contender.text()).unwrap();
    in_batches(contender.jobs, batch, async |numbers| {
        let mut pipeline = redis::pipe();
        for number in numbers {
            let extra = match contender.extra {
                Extra::Ids => Some(("id", format!("job-{number}"))),
                Extra::Keys => Some(("key", format!("tenant-{}", number % 1000))),
                _ => None,
            };
            pipeline.cmd("XADD").arg(&["ackline:{q}", "*", "payload"]).arg(&payload).arg(extra);
        }
        pipeline.exec_async(&mut redis).await.unwrap();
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
        "worker --queue {} --listen 127.0.0.1:0 --concurrency {} --log {log} --result-ttl {ttl}",
        contender.queues.join(","),
        contender.concurrency
    );
    words.split(' ').map(String::from).collect()
}
