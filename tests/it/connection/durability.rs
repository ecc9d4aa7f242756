//! Waiting for copies, the cap on the backlog, and warnings about the server.

use ackline::{Client, Durability, NewJob};

use crate::support::local::Local;
use crate::support::process::Signal;
use crate::support::proxy::Proxy;
use crate::support::{QUEUE, Rig, assert_has};

#[tokio::test]
async fn replicas_confirm_a_job_and_otherwise_it_is_unknown_also_after_a_lost_reply() {
    let (rig, replica) = (
        Rig::on(Local::start(&["--repl-diskless-sync-delay", "0"]).await.into()).await,
        Local::start(&[]).await,
    );
    replica.follow(rig.server.port).await;
    let proxy = Proxy::to(rig.server.port).await;
    let client = Client::connect(proxy.url()).await.unwrap().wait_for_replicas(1);
    let enqueue = async || client.enqueue(QUEUE, NewJob::raw("marker")).await.unwrap().durability;
    crate::support::until("a confirmation", async || {
        enqueue().await == Some(Durability::Confirmed)
    })
    .await;
    let added = rig.counts().await.waiting;
    assert_eq!(replica.call::<u64>(&["XLEN", "ackline:{q}"]).await, added);

    replica.signal(Signal::STOP);
    proxy.drop_reply_to("marker");
    assert_eq!(enqueue().await, Some(Durability::Unknown));
    rig.run("enqueue q --wait-for-replicas 1").await.failed(1, "durability unknown");
    assert_eq!(rig.counts().await.waiting, added + 2);
}

#[tokio::test]
async fn the_aof_confirms_a_job_only_where_the_server_can_tell() {
    for appendonly in ["yes", "no"] {
        let rig = Rig::on(
            Local::start(&["--appendonly", appendonly, "--appendfsync", "always"]).await.into(),
        )
        .await;
        let can_tell = rig.redis::<Vec<redis::Value>>(&["COMMAND", "INFO", "WAITAOF"]).await
            != [redis::Value::Nil];
        let expected = if can_tell && appendonly == "yes" { "confirmed" } else { "unknown" };
        assert_eq!(rig.run("enqueue q --wait-for-aof --json").await.json()["durability"], expected);
    }
}

#[tokio::test]
async fn a_full_backlog_refuses_new_jobs_and_trims_none() {
    let rig = Rig::start().await;
    rig.xadd(&[("delay", "1h")]).await;
    rig.worker("--stop-when-empty", "cat").exit().await.ok();
    rig.run("enqueue q --max-backlog 2").await.ok();
    rig.run("enqueue q --max-backlog 2")
        .await
        .failed(1, "has a backlog of 2, and 1 more would pass max_backlog (2)");
    assert_eq!((rig.counts().await.waiting, rig.counts().await.scheduled), (1, 1));
}

#[tokio::test]
async fn a_worker_warns_of_no_persistence() {
    let rig = Rig::start().await;
    let log = async || rig.worker("--stop-when-empty", "cat").exit().await.ok().stderr;
    assert_has(log().await, "Set appendonly yes");
    rig.redis::<()>(&["CONFIG", "SET", "appendonly", "yes"]).await;
    assert!(!log().await.contains("WARN"));
}
