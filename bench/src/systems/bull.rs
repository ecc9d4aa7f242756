//! BullMQ's Rust port. A job that it keeps holds its result.

use std::time::Duration;

use bullmq::options::RedisConnectionOptions;
use bullmq::types::RemoveOnFinish;
use bullmq::{BulkJob, Job, Queue, QueueOptions, Worker, WorkerOptions};
use serde_json::json;

use super::{QUEUE, in_batches};
use crate::contender::Contender;

fn connection(url: &str) -> RedisConnectionOptions {
    RedisConnectionOptions { url: url.to_owned(), ..Default::default() }
}

pub async fn enqueue(url: &str, contender: &Contender, batch: usize) -> Duration {
    let options = QueueOptions { connection: connection(url), ..Default::default() };
    let (queue, text) = (Queue::with_options(QUEUE, options).await.unwrap(), contender.text());
    in_batches(contender.jobs, batch, async |numbers| {
        _ = queue.add_bulk(numbers.map(|_| BulkJob::new("job", &text)).collect()).await.unwrap()
    })
    .await
}

pub async fn work(url: &str, contender: &Contender) {
    let options = WorkerOptions {
        connection: connection(url),
        concurrency: contender.concurrency,
        remove_on_complete: Some(RemoveOnFinish::Bool(!contender.results)),
        ..Default::default()
    };
    let _worker = Worker::with_options(
        QUEUE,
        |_: Job, _: bullmq::worker::CancellationToken| async { Ok(json!({ "ok": true })) },
        options,
    )
    .await
    .unwrap();
    std::future::pending().await
}
