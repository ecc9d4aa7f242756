//! What a pool's program declares in its hello, and what it is told in its variables.

use serde_json::{Value, json};

use super::pool::pool;
use crate::support::web::Web;
use crate::support::{Rig, assert_has};

/// The attempts and the timeout, in minutes, that a run has been given.
async fn given(rig: &Rig, fields: &[(&str, &str)]) -> Value {
    let run = rig.success(&rig.xadd(fields).await, 1).await;
    json!([run["max_attempts"], run["timeout_ms"].as_u64().unwrap().div_ceil(60_000)])
}

#[tokio::test]
async fn declared_options_hold_for_any_producer_between_the_settings_for_one_type_and_for_all() {
    let rig = Rig::start().await;
    let options = json!({ "max_attempts": 1, "timeout": "3600s" });
    let hello = json!({ "types": ["describe", "describe2", "describe3"], "options": { "describe": options, "describe2": options } });
    rig.write("hello", hello.to_string());
    rig.write("ackline.toml", "handlers.describe2.timeout = '20m'\nhandlers.describe3.max_attempts = 4\nhandlers.misspelt.timeout = '1m'");
    let worker = pool(&rig, "--max-attempts 7 --timeout 10m", 100);
    assert_eq!(given(&rig, &[("type", "describe")]).await, json!([1, 60]));
    assert_eq!(given(&rig, &[("type", "describe2")]).await, json!([1, 20]));
    assert_eq!(given(&rig, &[("type", "describe3")]).await, json!([4, 10]));
    assert_eq!(
        given(&rig, &[("type", "describe2"), ("max_attempts", "3"), ("timeout", "30m")]).await,
        json!([3, 30])
    );
    worker.logged("does not handle job_type=\"misspelt\"").await;
}

#[tokio::test]
async fn a_job_that_is_taken_before_the_hello_still_gets_the_declared_options() {
    let rig = Rig::start().await;
    rig.write("hello", r#"{"types": ["describe"], "options": {"describe": {"max_attempts": 2, "expires_in": "1h"}}}"#);
    rig.write("mode", "gated");
    rig.write("ackline.toml", "handlers.other.exec = ['cat']");
    let _worker = pool(&rig, "--timeout 1h", 100);
    let old = format!("{}-0", rig.now().await - 2 * 3_600_000);
    rig.redis::<()>(&["XADD", crate::support::STREAM, &old, "type", "describe"]).await;
    let ids =
        [rig.xadd(&[("type", "describe")]).await, rig.xadd(&[("payload", r#""describe""#)]).await];
    rig.wait_running(3).await;
    rig.write("start", "");
    for id in ids {
        assert_eq!(rig.success(&id, 1).await["max_attempts"], 2);
    }
    assert_eq!(rig.outcome(&old).await["state"], "expired");
}

#[tokio::test]
async fn an_option_that_is_unknown_or_invalid_is_named() {
    let rig = Rig::start().await;
    for (options, why) in [
        (json!({ "retries": 1 }), "retries"),
        (json!({ "timeout": 30 }), "timeout"),
        (json!({ "max_attempts": 0 }), "1 or more"),
    ] {
        rig.write("hello", json!({ "options": { "export": options } }).to_string());
        let worker = pool(&rig, "", 1);
        worker.logged("its options for the type").await;
        assert_has(worker.log(), why);
    }
    rig.configured_worker("-- cat", "handlers.a.timeout = '1m'", &[])
        .exit()
        .await
        .failed(2, "needs a pool");
}

#[tokio::test]
async fn every_declared_type_has_a_metric_label_of_its_own() {
    let rig = Rig::start().await;
    let types = Vec::from_iter((0..100).map(|number| format!("type{number}")));
    rig.write("hello", json!({ "types": types }).to_string());
    rig.xadd_all(types.iter().map(|name| vec![("type", name.clone())])).await;
    let worker = Web::of(pool(&rig, "--listen 127.0.0.1:0", 100)).await;
    rig.audit_first_attempts().await;
    let metrics = worker.get("/metrics").await.1;
    assert_eq!(
        (metrics.matches("ackline_job_run_seconds_count{").count(), metrics.contains("_other")),
        (100, false)
    );
}

#[tokio::test]
async fn a_program_finds_the_workers_redis_and_queues_in_its_variables_wherever_they_were_set() {
    let rig = Rig::start().await;
    rig.redis::<()>(&["ACL", "SETUSER", "jobs", "on", ">in-a-file", "~*", "+@all"]).await;
    rig.write("password", "in-a-file\n");
    rig.write("ackline.toml", "redis_password_file = 'password'");
    let url = rig.server.url().replace("//", "//jobs@");
    let _worker = pool(&rig, &format!("--queue low:2 --redis {url}"), 100);
    let found = rig.success(&rig.xadd(&[("type", "environment")]).await, 1).await;
    let file = rig.path("password").canonicalize().unwrap();
    assert_eq!(
        ["REDIS", "PREFIX", "REDIS_PASSWORD_FILE", "POOL_QUEUES"]
            .map(|name| found[format!("ACKLINE_{name}")].clone()),
        [json!(url), json!("ackline"), json!(file), json!("q,low")]
    );
}

#[tokio::test]
async fn the_log_names_the_job_whose_timeout_kills_a_shared_process() {
    let rig = Rig::start().await;
    let worker = pool(&rig, "--kill-after 1ms", 100);
    let neighbour = rig.xadd(&[("type", "gated")]).await;
    rig.wait_lines("runs", 1).await;
    rig.xadd(&[("type", "deaf"), ("id", "culprit"), ("timeout", "1s"), ("max_attempts", "1")])
        .await;
    worker.logged(r#"with other jobs is killed queue="q" id="culprit""#).await;
    rig.write("go", "");
    rig.success(&neighbour, 1).await;
}
