//! The floor: pipelined commands, with no handler, lease, fence or retry.

use std::time::Duration;

use redis::aio::MultiplexedConnection;

use super::{RESULT, in_batches};
use crate::contender::{Contender, Handler};
use crate::worker::report_latency;

pub const STREAM: &str = "bare";

type Read = Option<[(String, Vec<(String, [Vec<u8>; 2])>); 1]>;

async fn connect(url: &str) -> MultiplexedConnection {
    let info: redis::ConnectionInfo = url.parse().unwrap();
    let client = redis::Client::open(
        info.set_tcp_settings(redis::io::tcp::TcpSettings::default().set_nodelay(true)),
    )
    .unwrap();
    let config =
        redis::AsyncConnectionConfig::new().set_response_timeout(None).set_connection_timeout(None);
    client.get_multiplexed_async_connection_with_config(&config).await.unwrap()
}

pub async fn enqueue(url: &str, contender: &Contender, batch: usize) -> Duration {
    let (mut connection, text) = (connect(url).await, contender.text());
    in_batches(contender.jobs, batch, async |numbers| {
        let mut commands = redis::pipe();
        for _ in numbers {
            commands
                .cmd("XADD")
                .arg(STREAM)
                .arg("*")
                .arg("payload")
                .arg(serde_json::to_vec(&text).unwrap());
        }
        commands.exec_async(&mut connection).await.unwrap();
    })
    .await
}

pub async fn work(url: &str, contender: &Contender) {
    _ = redis::cmd("XGROUP")
        .arg(&["CREATE", STREAM, "workers", "0", "MKSTREAM"])
        .exec_async(&mut connect(url).await)
        .await;
    let mut loops = tokio::task::JoinSet::new();
    for _ in 0..contender.batch {
        loops.spawn(take_turns(connect(url).await, contender.clone()));
    }
    loops.join_all().await;
}

/// One round trip settles a batch and reads the next.
async fn take_turns(mut connection: MultiplexedConnection, contender: Contender) {
    let mut done: Vec<String> = Vec::new();
    loop {
        let mut commands = redis::pipe();
        for id in done.iter().filter(|_| contender.results) {
            commands
                .cmd("SET")
                .arg(format!("bare:result:{id}"))
                .arg(RESULT)
                .arg("EX")
                .arg(3600)
                .ignore();
        }
        if !done.is_empty() {
            commands
                .cmd("XACK")
                .arg(STREAM)
                .arg("workers")
                .arg(&done)
                .ignore()
                .cmd("XDEL")
                .arg(STREAM)
                .arg(&done)
                .ignore();
        }
        commands
            .cmd("XREADGROUP")
            .arg(&["GROUP", "workers", "one", "BLOCK", "0", "COUNT"])
            .arg(contender.concurrency / contender.batch)
            .arg(&["STREAMS", STREAM, ">"]);
        let (read,): (Read,) = commands.query_async(&mut connection).await.unwrap();
        done.clear();
        for (id, [_, payload]) in read.into_iter().flat_map(|[(_, entries)]| entries) {
            if contender.handler == Handler::Timing {
                report_latency(&payload);
            }
            done.push(id);
        }
    }
}
