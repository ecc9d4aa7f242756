//! Workflows in a Redis that is full.

use std::time::Duration;

use ackline::{Admin, Client, Context, Failure, Handler, NewJob};

use super::with_leaves;
use crate::support::cluster::three_nodes;
use crate::support::local::Local;
use crate::support::process::Process;
use crate::support::{QUEUE, Rig, until};

const LIMIT: [&str; 2] = ["--maxmemory", "8mb"];

async fn drains_when_full_of_graphs(url: String) {
    let rig = Rig::start().await;
    let client = Client::connect(&url).await.unwrap();
    let (admin, payload) = (Admin::from(&client), format!("\"{}\"", "x".repeat(70_000)));
    let mut added = 0;
    while client.enqueue(QUEUE, NewJob::raw(&*payload).job_type("video")).await.is_ok() {
        added += 1;
    }
    let config = r#"[handlers]
        "*".exec = ["wc", "-c"]
        video.workflow = { download = { queue = "b" }, publish = { after = ["download"] } }"#;
    rig.write("ackline.toml", config);
    let mut command = rig.program(env!("CARGO_BIN_EXE_ackline"));
    command.args([
        "worker",
        "--queue",
        QUEUE,
        "--queue",
        "b",
        "--config",
        "ackline.toml",
        "--redis",
        &url,
    ]);
    let mut worker = Process::spawn(&mut command);
    until("all to succeed", async || {
        admin.counts(QUEUE).await.unwrap().total("succeeded") == 2 * added
    })
    .await;
    assert!(added > 20);
    // Redis counts its buffers for the worker's connections, which can take megabytes for a few more seconds.
    worker.kill();
    client.enqueue(QUEUE, NewJob::raw(payload)).await.unwrap();
}

#[tokio::test]
async fn a_server_that_is_full_of_graphs_drains() {
    let server = Local::start(&LIMIT).await;
    drains_when_full_of_graphs(server.url()).await;
}

#[tokio::test]
async fn a_cluster_that_is_full_of_graphs_drains() {
    let nodes = three_nodes(&LIMIT).await;
    drains_when_full_of_graphs(nodes[0].url()).await;
}

#[tokio::test]
async fn workflows_that_store_much_wait_for_room_and_finish_once_there_is_some() {
    async fn workflow((): (), context: Context) -> Result<(), Failure> {
        context.workflow().step("large", async { Ok("x".repeat(500_000)) }).await?;
        context
            .workflow()
            .wait_for_signal_within::<()>("go", Duration::from_hours(1))
            .await
            .map(drop)
    }
    let rig = Rig::start().await;
    let ids = rig.xadd_all(vec![vec![("payload", "null".to_owned())]; 100]).await;
    rig.redis::<()>(&["CONFIG", "SET", "maxmemory", "20mb"]).await;
    rig.embed(with_leaves(Handler::new(workflow)), |worker| worker);
    until("each to have had its turn", async || {
        let counts = rig.counts().await;
        counts.suspended + counts.retrying == 100
    })
    .await;
    // Twice the limit would hold 83 of them.
    assert!((10..70).contains(&rig.counts().await.suspended));
    rig.redis::<()>(&["CONFIG", "SET", "maxmemory", "0"]).await;
    for id in &ids {
        rig.xadd(&[("ackline.signal", "go"), ("ackline.job", id), ("payload", "null")]).await;
    }
    rig.audit_first_attempts().await;
}
