//! ChasquiMQ, with its events, scheduler and delayed jobs off.

use std::time::Duration;

use chasquimq::{Bytes, Consumer, ConsumerConfig, Producer, ProducerConfig};

use super::{QUEUE, RESULT, in_batches};
use crate::contender::Contender;

pub async fn enqueue(url: &str, contender: &Contender, batch: usize) -> Duration {
    let config = ProducerConfig { queue_name: QUEUE.to_owned(), ..Default::default() };
    let (producer, text) = (Producer::connect(url, config).await.unwrap(), contender.text());
    in_batches(contender.jobs, batch, async |numbers| {
        _ = producer.add_bulk(numbers.map(|_| text.clone()).collect()).await.unwrap()
    })
    .await
}

pub async fn work(url: &str, contender: &Contender) {
    let config = ConsumerConfig {
        queue_name: QUEUE.to_owned(),
        concurrency: contender.concurrency,
        batch: contender.batch,
        ack_batch: contender.batch,
        result_batch: contender.batch,
        store_results: contender.results,
        events_enabled: false,
        delayed_enabled: false,
        run_scheduler: false,
        ..Default::default()
    };
    let handler = |_| async { Ok(Bytes::from_static(RESULT.as_bytes())) };
    Consumer::<String>::new(url, config)
        .run(handler, tokio_util::sync::CancellationToken::new())
        .await
        .unwrap();
}
