//! The version of the layout, and migrations.

use serde_json::json;

use crate::support::{GATED, Rig, assert_has, until};

const LAYOUT: &str = "ackline:layout";

#[tokio::test]
async fn a_queue_of_raw_entries_is_valid_and_migrating_twice_changes_nothing() {
    let rig = Rig::start().await;
    rig.xadd_numbered(3).await;
    assert_eq!(rig.run("migrate --json").await.ok().json(), json!({"from": 0, "to": 2}));
    assert_eq!(rig.run("migrate --json").await.ok().json(), json!({"from": 2, "to": 2}));
    assert_eq!(rig.redis::<u32>(&["HGET", LAYOUT, "version"]).await, 2);
    let _worker = rig.worker("", "cat");
    rig.audit_first_attempts().await;
}

#[tokio::test]
async fn a_newer_layout_is_used_if_it_is_compatible_and_refused_if_not() {
    let rig = Rig::start().await;
    rig.redis::<()>(&["HSET", LAYOUT, "version", "7", "readable_from", "1"]).await;
    rig.xadd(&[("payload", "1")]).await;
    let running = rig.worker("--lease 1s", GATED);
    rig.wait_lines("runs", 1).await;
    assert_eq!(rig.redis::<u32>(&["HGET", LAYOUT, "version"]).await, 7);

    rig.redis::<()>(&["HSET", LAYOUT, "readable_from", "7"]).await;
    running.exit().await.failed(1, "Upgrade Ackline");
    for command in ["worker --queue q -- cat", "migrate", "enqueue q"] {
        rig.run(command).await.failed(1, "has layout version 7");
    }
    assert_eq!(rig.redis::<u64>(&["XLEN", "ackline:{q}"]).await, 1);
}

#[tokio::test]
async fn a_client_adds_plain_jobs_to_an_earlier_layout_and_refuses_to_guess_at_the_rest() {
    let rig = Rig::start().await;
    rig.redis::<()>(&["HSET", LAYOUT, "version", "1", "readable_from", "1"]).await;
    rig.run("enqueue q 1").await.ok();
    let refusal = rig.admin.cancel("q", "x").await.unwrap_err().to_string();
    assert_has(refusal, "Upgrade the workers first, or run `ackline migrate`");
    assert_eq!(rig.redis::<u32>(&["HGET", LAYOUT, "version"]).await, 1);
}

#[tokio::test]
async fn a_queue_is_not_changed_while_an_earlier_worker_is_alive_and_such_a_worker_fails_afterwards()
 {
    let rig = Rig::start().await;
    let (state, workers) = ("ackline:{q}:state", "ackline:{q}:workers");
    rig.redis::<()>(&["HSET", LAYOUT, "version", "1", "readable_from", "1"]).await;
    rig.redis::<()>(&["HSET", state, "limits", "{}"]).await;
    rig.redis::<()>(("ZADD", workers, rig.now().await + 3_600_000, "earlier")).await;
    let id = rig.xadd(&[("payload", "1")]).await;
    let _worker = rig.worker("", "cat");
    until("the migration to wait", async || rig.redis(&["HEXISTS", state, "outdated_at"]).await)
        .await;
    assert_eq!(rig.redis::<u32>(&["HGET", LAYOUT, "readable_from"]).await, 2);
    assert_eq!(
        (rig.result(&id).await, rig.redis(&["TYPE", state]).await),
        (None, "hash".to_owned())
    );
    rig.redis::<()>(&["ZREM", workers, "earlier"]).await;
    rig.success(&id, 1).await;
    assert_eq!(rig.redis::<String>(&["TYPE", state]).await, "string");
}
