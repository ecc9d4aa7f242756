//! What an operator does through the API, and schedules.

use ackline::{NewJob, Schedule, State};
use serde_json::json;

use super::Api;
use crate::support::{GATED, QUEUE, Rig, assert_has};

#[tokio::test]
async fn jobs_are_cancelled_run_now_retried_run_again_and_deleted() {
    let rig = Rig::start().await;
    let api = Api::start(&rig, "").await;
    let _worker = rig.worker(
        "--keep-payloads --max-attempts 1",
        &format!("[ $ACKLINE_JOB_ID != bad -o -e go ] || exit 1; {GATED}"),
    );
    let jobs = json!({"jobs": [{"id": "later", "delay": "1h", "payload": 7, "batch": "b"}, {"id": "slow", "batch": "b"}, {"id": "bad"}]});
    api.expect(200, "POST bulk", &jobs.to_string()).await;
    for (id, state) in [("later", State::Scheduled), ("slow", State::Running), ("bad", State::Dead)]
    {
        rig.wait_state(id, state).await;
    }
    for line in [
        "POST jobs/slow/run-now",
        "POST jobs/slow/rerun",
        "DELETE jobs/slow",
        "POST jobs/bad/cancel",
        "POST jobs/bad/run-now",
    ] {
        api.expect(409, line, "").await;
    }
    assert_eq!(api.expect(202, "POST jobs/slow/cancel", "").await["result"], "stopping");
    rig.wait_state("slow", State::Cancelled).await;
    rig.write("go", "");
    api.expect(204, "POST jobs/later/run-now", "").await;
    api.expect(204, "POST jobs/bad/retry", "").await;
    for id in ["later", "bad"] {
        rig.wait_state(id, State::Succeeded).await;
    }
    let batch = api.expect(200, "GET batches/b", "").await;
    assert_eq!((&batch["succeeded"], &batch["cancelled"]), (&json!(1), &json!(1)));
    assert_eq!(api.expect(200, "GET batches", "").await["items"], json!([batch]));

    let copy = api.expect(201, "POST jobs/later/rerun", "").await;
    assert_eq!(rig.success(copy["id"].as_str().unwrap(), 1).await, 7);
    api.expect(204, "DELETE jobs/later", "").await;
    let left = api.expect(200, "GET jobs/later", "").await;
    assert!(left["payload"].is_null() && left["outcome"]["output"].is_null(), "{left}");
    let copy = format!("jobs/{}", copy["id"].as_str().unwrap());
    api.expect(204, &format!("DELETE {copy}"), "").await;
    api.expect(404, &format!("GET {copy}"), "").await;
    api.web.process.logged(r#"API action method=DELETE path="/api/v1/queues/q/jobs/later" token="ACKLINE_API_TOKEN""#).await;
}

#[tokio::test]
async fn a_queue_is_paused_limited_mended_cleared_and_deleted() {
    let rig = Rig::start().await;
    let api = Api::start(&rig, "").await;
    assert_eq!(api.expect(200, "POST pause", "").await["paused"], true);
    api.expect(200, "PATCH limits", r#"{"limit": 5, "rate": "10/s", "burst": 2, "per_key": 1}"#)
        .await;
    let limits = api
        .expect(
            200,
            "PATCH limits",
            r#"{"per_key": null, "breaker": {"failures": 3, "cooldown": "1m"}}"#,
        )
        .await;
    let expected = json!({"limit": 5, "rate": {"count": 10, "period_ms": 1000, "burst": 2}, "breaker": {"failures": 3, "cooldown_ms": 60_000}});
    assert_eq!(limits["limits"], expected);
    assert_eq!(api.expect(200, "DELETE limits", "").await["limits"], json!({}));
    assert_eq!(api.expect(200, "POST resume", "").await["paused"], false);

    let dead = rig.fill_dead(["one", "one", "two", "three"].map(String::from)).await;
    let groups = api.expect(200, "GET dead/groups", "").await;
    let largest = json!({"all": true, "group": groups["items"][0]["id"]});
    assert_eq!(api.expect(200, "POST dead/purge", &largest.to_string()).await["count"], 2);
    let retried =
        api.expect(200, "POST dead/retry", &json!({"ids": [dead[2], "unknown"]}).to_string()).await;
    assert_eq!((&retried["count"], &retried["skipped"][0]["id"]), (&json!(1), &json!("unknown")));
    let counts = &api.expect(200, "GET /queues", "").await["items"][0]["counts"];
    assert_eq!((&counts["waiting"], &counts["dead"]), (&json!(1), &json!(1)));

    api.expect(400, "POST clear?confirm=other", "").await;
    assert_eq!(
        api.expect(200, "POST clear?confirm=q", "").await,
        json!({"cancelled": 1, "running": 0})
    );
    api.expect(200, "DELETE /queues/q?confirm=q", "").await;
    api.expect(404, "DELETE /queues/typo?confirm=typo", "").await;
    assert_eq!(api.expect(200, "GET /queues", "").await["items"], json!([]));
}

#[tokio::test]
async fn a_schedule_is_created_paused_changed_and_deleted_at_run_time() {
    let rig = Rig::start().await;
    let api = Api::start(&rig, "").await;
    let config = r#"schedules.declared = { cron = "0 0 1 1 *", queue = "q" }"#;
    let _worker = rig.configured_worker(
        "",
        &format!("{config}\nhandlers.t.exec = ['sh', '-c', 'echo $(cat) >> runs']"),
        &[],
    );
    let job =
        json!({"type": "t", "key": "acme", "timeout": "1m", "payload": 1, "meta": {"plan": "pro"}});
    let stored = api
        .expect(201, "PUT schedules/acme", &json!({"every": "1s", "job": job}).to_string())
        .await;
    assert_eq!((&stored["job"], &stored["every_ms"]), (&job, &json!(1000)));
    rig.wait_lines("runs", 1).await;

    assert_eq!(api.expect(200, "POST schedules/acme/pause", "").await["next_runs"], json!([]));
    let fired = rig.total("ticks_fired").await;
    let changed = api
        .expect(
            200,
            "PUT schedules/acme",
            r#"{"cron": "* * * * * *", "job": {"type": "t", "payload": 2}}"#,
        )
        .await;
    assert_eq!(changed["paused"], true);
    rig.wait_heartbeats(2).await;
    assert_eq!(rig.total("ticks_fired").await, fired);
    api.expect(200, "POST schedules/acme/resume", "").await;
    assert_eq!(rig.wait_lines("runs", fired as usize + 1).await[fired as usize], "2");

    assert_has(
        api.expect(409, "PUT schedules/declared", r#"{"every": "1h"}"#).await.to_string(),
        "configuration",
    );
    api.expect(409, "DELETE schedules/declared", "").await;
    api.expect(204, "DELETE schedules/acme", "").await;
    for line in ["GET schedules/acme", "DELETE schedules/acme", "POST schedules/acme/pause"] {
        api.expect(404, line, "").await;
    }
}

#[tokio::test]
async fn ten_thousand_schedules_are_not_read_until_they_are_due() {
    let rig = Rig::start().await;
    let api = Api::start(&rig, "").await;
    let put = |number| {
        rig.admin.put_schedule(Schedule::cron(
            format!("c{number}"),
            "0 0 29 2 *",
            QUEUE,
            NewJob::raw("x".repeat(200)),
        ))
    };
    for numbers in Vec::from_iter(0..10_000).chunks(100) {
        futures_util::future::try_join_all(numbers.iter().copied().map(put)).await.unwrap();
    }
    let _worker = rig.worker("", "echo >> runs").started().await;
    rig.redis::<()>(&["CONFIG", "RESETSTAT"]).await;
    api.expect(201, "PUT schedules/due", r#"{"every": "1s"}"#).await;
    rig.wait_lines("runs", 6).await;
    // One look at each schedule would take a command each, or their 3 MB.
    let (commands, bytes) = (
        rig.statistic("total_commands_processed:").await,
        rig.statistic("total_net_output_bytes:").await,
    );
    assert!(commands < 10_000 && bytes < 1 << 20, "{commands} commands, {bytes} bytes");

    let (mut names, mut cursor) = (std::collections::BTreeSet::new(), Some("0".to_owned()));
    while let Some(at) = cursor {
        let page = api.expect(200, &format!("GET schedules?limit=1000&cursor={at}"), "").await;
        names.extend(
            page["items"].as_array().unwrap().iter().map(|schedule| schedule["name"].to_string()),
        );
        cursor = page["next"].as_str().map(str::to_owned);
    }
    assert_eq!(names.len(), 10_001);
    assert_has(api.web.get("/schedules").await.1, "All the schedules of q");
}

#[tokio::test]
async fn the_command_line_sets_pauses_and_resumes_a_schedule() {
    let rig = Rig::start().await;
    let set =
        rig.run("schedule set q acme --every 1h --type report --payload [1] --json").await.json();
    assert_eq!((&set["every_ms"], &set["type"]), (&json!(3_600_000), &json!("report")));
    assert_has(rig.run("schedule pause q acme").await.ok().stdout, "paused");
    assert_eq!(
        rig.run("schedule resume q acme --json").await.json()["next_runs"]
            .as_array()
            .unwrap()
            .len(),
        3
    );
    rig.run("schedule pause q other").await.failed(1, "has no schedule");
}

#[tokio::test]
async fn a_priority_is_given_shown_and_changed() {
    let rig = Rig::start().await;
    let api = Api::start(&rig, "").await;
    api.expect(201, "POST jobs", r#"{"id":"a","ackline.priority":-3}"#).await;
    assert_eq!(api.expect(200, "GET jobs/a", "").await["priority"], -3);
    api.expect(204, "PUT jobs/a/priority", r#"{"priority":40}"#).await;
    assert_eq!(api.expect(200, "GET jobs/a", "").await["priority"], 40);
    api.expect(404, "PUT jobs/b/priority", r#"{"priority":40}"#).await;
    for (line, body) in [
        ("PUT jobs/a/priority", r#"{"priority":101}"#),
        ("POST jobs", r#"{"ackline.priority":0.5}"#),
    ] {
        let problem = api.expect(400, line, body).await.to_string();
        assert!(problem.contains("is not a whole number from -100 to 100"), "{problem}");
    }
    rig.worker("--stop-when-empty", "cat").exit().await.ok();
    assert_eq!(api.expect(200, "GET jobs/a", "").await.get("priority"), Some(&json!(null)));
    api.expect(201, "POST jobs", r#"{"id":"kept","ackline.priority":7}"#).await;
    rig.worker("--stop-when-empty --keep-payloads", "cat").exit().await.ok();
    assert_eq!(api.expect(200, "GET jobs/kept", "").await["priority"], 7);
}
