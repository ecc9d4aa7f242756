//! `ackline doctor`.

use serde_json::Value;

use crate::support::cluster::{join, knows_all_slots, three_nodes};
use crate::support::local::Local;
use crate::support::service::{Quirks, Service};
use crate::support::{Rig, STREAM, assert_has, until};

/// Checks the exit code, and gives the findings that are not "ok", as "SEVERITY CHECK: MESSAGE FIX".
async fn faults(rig: &Rig, flags: &str, code: i32) -> String {
    let exit = rig.run(&format!("doctor --json {flags}")).await;
    assert_eq!(exit.code, Some(code), "{exit:#?}");
    let line = |finding: &Value| {
        ["severity", "check", "message", "fix"]
            .map(|name| finding[name].as_str().unwrap())
            .join(" ")
            + "\n"
    };
    exit.json()["items"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| finding["severity"] != "ok")
        .map(line)
        .collect()
}

async fn durable() -> Rig {
    Rig::on(Local::start(&["--appendonly", "yes"]).await.into()).await
}

#[tokio::test]
async fn a_sound_redis_passes_unchanged_and_each_bad_setting_is_found() {
    let rig = durable().await;
    assert_eq!(faults(&rig, "--strict", 0).await, "");
    assert_has(rig.run("doctor").await.ok().stdout, "Problems: 0. Warnings: 0.");
    assert_eq!(rig.redis::<u64>("DBSIZE").await, 0);

    rig.redis::<()>(&[
        "CONFIG",
        "SET",
        "appendonly",
        "no",
        "maxmemory",
        "1gb",
        "maxmemory-policy",
        "volatile-lru",
    ])
    .await;
    let warnings = faults(&rig, "", 0).await;
    assert_has(&warnings, "warning eviction");
    assert_has(&warnings, "warning persistence");
    assert_eq!(faults(&rig, "--strict", 1).await, warnings);
    rig.redis::<()>(&["CONFIG", "SET", "maxmemory-policy", "allkeys-lru"]).await;
    assert_has(
        faults(&rig, "", 1).await,
        "deletes whole queues when it is full. Set it to noeviction",
    );
    rig.redis::<()>(&["HSET", "ackline:layout", "version", "99", "readable_from", "99"]).await;
    assert_has(faults(&rig, "", 1).await, "problem layout");
    rig.redis::<()>(&["CONFIG", "SET", "maxmemory-policy", "noeviction", "maxmemory", "100kb"])
        .await;
    assert_has(faults(&rig, "", 1).await, "problem memory");

    let gone = crate::support::proxy::Proxy::to(0).await;
    gone.point_at(None);
    assert_has(faults(&rig, &format!("--redis {}", gone.url()), 1).await, "problem connection");
}

#[tokio::test]
async fn missing_rights_are_named_and_the_least_acl_lacks_none() {
    let rig = durable().await;
    rig.redis::<()>((crate::connection::access::least_acl(), "+info", "+scan")).await;
    let user = format!("--redis {}", rig.server.url().replace("//", "//ackline:PASSWORD@"));
    assert_eq!(faults(&rig, &user, 0).await, "");
    rig.redis::<()>(&["ACL", "SETUSER", "ackline", "-xack", "-xautoclaim", "-info"]).await;
    let found = faults(&rig, &user, 1).await;
    assert_has(&found, "may not run xack, xautoclaim. ACL SETUSER NAME +xack +xautoclaim");
    assert_has(&found, "Allow the Redis user +info");
}

#[tokio::test]
async fn near_misses_idle_queues_and_overdue_jobs_are_found() {
    let rig = durable().await;
    rig.xadd(&[("delay", "1h"), ("id", "late")]).await;
    rig.worker("--stop-when-empty", "cat").exit().await.ok();
    assert_eq!(faults(&rig, "", 0).await, "", "a job that is not due needs no worker");
    let origin = rig.admin.job("q", "late").await.unwrap().unwrap().entry_id;
    rig.redis::<()>(("ZADD", "ackline:{q}:in:scheduled", rig.now().await - 30_000, origin)).await;
    for (key, entry) in [
        ("ackline:emails", "*"),
        ("laravel_ackline:{mail}", "*"),
        ("Ackline{a}", "*"),
        ("ackline:{a}:high", "*"),
        ("ackline:{fresh}", "*"),
        ("ackline:{stale}", "1700000000000-0"),
    ] {
        rig.redis::<()>(&["XADD", key, entry, "a", "1"]).await;
    }
    rig.redis::<()>(&["RPUSH", "ackline:{pushed}", "1"]).await;
    let found = faults(&rig, "", 1).await;
    for part in [
        "problem keys The stream \"ackline:emails\" holds 1 job",
        "problem keys The stream \"laravel_ackline:{mail}\"",
        "problem keys the key ackline:{pushed} holds a list",
        "warning workers Queue fresh has 1 job, and no live worker. Start `ackline worker --queue fresh`",
        "problem workers Queue stale",
        "problem promotion Queue q",
    ] {
        assert_has(&found, part);
    }
    assert_eq!(found.lines().count(), 8, "{found}");
}

#[tokio::test]
async fn trimming_is_noticed_though_no_worker_had_read_the_jobs() {
    let rig = durable().await;
    let worker = rig.worker("--lease 1s", "cat");
    rig.xadd_numbered(3).await;
    rig.run("enqueue q --id twice").await.ok();
    rig.run("enqueue q --id twice").await.ok();
    rig.wait_total("succeeded", 4).await;
    rig.run("queue pause q").await.ok();
    let ids = rig.xadd_numbered(10).await;
    rig.run(&format!("job cancel q {}", ids[9])).await.ok();
    rig.redis::<()>(&["XADD", STREAM, "MAXLEN", "5", "*", "a", "1"]).await;
    assert_has(faults(&rig, "", 1).await, "problem trimming Queue q has lost 5 jobs");
    worker.logged("5 entries were removed from the stream from outside").await;
    let found = faults(&rig, "", 1).await;
    assert_has(&found, "problem trimming Queue q has lost 5 jobs");
    assert_has(&found, "warning workers Queue q has 5 jobs, and is paused");
}

#[tokio::test]
async fn what_info_leaves_out_is_unknown_and_never_fine() {
    let quirks = Quirks { info: Some("uptime_in_seconds:9\r\n"), ..Quirks::default() };
    let (rig, service) = (Rig::start().await, Service::start(quirks).await);
    let found = faults(&rig, &format!("--redis {}", service.url), 0).await;
    let unknown = found.lines().filter(|line| line.contains("is unknown"));
    let checks = Vec::from_iter(unknown.filter_map(|line| line.split(' ').nth(1)));
    assert_eq!(checks, ["version", "eviction", "persistence", "memory"]);
}

#[tokio::test]
async fn every_primary_of_a_cluster_is_checked_though_a_replica_was_named() {
    let (rig, nodes) = (Rig::start().await, three_nodes(&["--appendonly", "yes"]).await);
    let replica = join(&nodes, &[]).await;
    knows_all_slots(&replica).await;
    let primary: String = nodes[0].call(&["CLUSTER", "MYID"]).await;
    until("it to follow", async || {
        replica.try_call::<()>(("CLUSTER", "REPLICATE", &primary)).await.is_ok()
    })
    .await;
    let redis = format!("--redis {}", replica.url());
    assert_eq!(faults(&rig, &redis, 0).await, "");
    nodes[2]
        .call::<()>(&["CONFIG", "SET", "maxmemory", "1gb", "maxmemory-policy", "allkeys-lru"])
        .await;
    let found = faults(&rig, &redis, 1).await;
    assert!(
        found.starts_with(&format!("problem eviction 127.0.0.1:{}: ", nodes[2].port)),
        "{found}"
    );
}

#[tokio::test]
async fn in_kubernetes_a_password_with_a_newline_gets_a_warning_about_keda() {
    let rig = durable().await;
    rig.redis::<()>(&["CONFIG", "SET", "requirepass", "secret"]).await;
    for (password, warns) in [("secret\n", true), ("secret", false)] {
        rig.write("password", password);
        let mut doctor = rig.ackline("doctor --redis-password-file password");
        let exit =
            crate::support::process::Process::spawn(doctor.env("KUBERNETES_SERVICE_HOST", "set"))
                .exit()
                .await;
        assert_eq!(exit.ok().stdout.contains("KEDA before 2.16"), warns);
    }
}
