//! The version of the layout, and migrations.

use serde_json::json;

use crate::support::process::Process;
use crate::support::{GATED, Rig};

const LAYOUT: &str = "ackline:layout";

#[tokio::test]
async fn a_queue_of_raw_entries_is_valid_and_migrating_twice_changes_nothing() {
    let rig = Rig::start().await;
    rig.xadd_numbered(3).await;
    assert_eq!(rig.run("migrate --json").await.ok().json(), json!({"from": 0, "to": 1}));
    assert_eq!(rig.run("migrate --json").await.ok().json(), json!({"from": 1, "to": 1}));
    assert_eq!(rig.redis::<u32>(&["HGET", LAYOUT, "version"]).await, 1);
    let _worker = rig.worker("", "cat");
    rig.audit_first_attempts().await;
}

#[tokio::test]
async fn a_migration_waits_for_the_lock_of_one_that_died() {
    let rig = Rig::start().await;
    let until = rig.now().await + 2000;
    rig.redis::<()>(&["HSET", LAYOUT, "lock", "dead", "lock_until", &until.to_string()]).await;
    let racers = [(); 3].map(|()| Process::spawn(&mut rig.ackline("migrate --json")));
    for racer in racers {
        assert_eq!(racer.exit().await.ok().json()["to"], 1);
        assert!(rig.now().await >= until);
    }
    assert!(!rig.redis::<bool>(&["HEXISTS", LAYOUT, "lock"]).await);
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
    assert_eq!(rig.counts().await.waiting, 1);
}
