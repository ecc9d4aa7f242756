//! The figures for each type, key and release.

use std::time::Duration;

use ackline::{Context, Failure, Handler, Handlers, Limits, Policy, Stats, StatsBy};
use serde_json::json;

use crate::api::Api;
use crate::support::{GATED, QUEUE, Rig, assert_has};

/// Runs the jobs that are there. One of the type `slow` takes 40 ms, and one of the type `bad` fails twice.
async fn work(rig: &Rig, release: &str, limits: Limits) {
    let handler = Handler::raw(async |context: Context| {
        match context.job_type() {
            Some("slow") => tokio::time::sleep(Duration::from_millis(40)).await,
            Some("bad") => return Err(Failure::retry("no")),
            _ => {}
        }
        Ok(Vec::new())
    });
    let worker = ackline::Worker::new(rig.server.url(), Handlers::new().catch_all(handler))
        .queue(QUEUE)
        .limits(QUEUE, limits);
    let worker = worker.policy(Policy::new().max_attempts(2).backoff(Duration::ZERO));
    worker.release(release).stop_when_empty(true).run().await.unwrap();
}

async fn stats(rig: &Rig, by: StatsBy, hours: u64) -> Stats {
    rig.admin.stats(QUEUE, by, Duration::from_hours(hours), None).await.unwrap()
}

fn job(job_type: &str, key: &str) -> Vec<(&'static str, String)> {
    vec![("type", job_type.to_owned()), ("key", key.to_owned())]
}

#[tokio::test]
async fn runs_are_counted_by_type_key_and_release_and_the_doctor_notices_failures() {
    let rig = Rig::start().await;
    rig.xadd_all([vec![job("slow", "acme"); 6], vec![job("", ""); 3]].concat()).await;
    work(&rig, "v1", Limits::new().per_key(1)).await;
    assert_has(rig.run("doctor").await.stdout, "No type has a high failure rate.");
    rig.xadd_all(vec![job("bad", "other"); 5]).await;
    work(&rig, "v2", Limits::new()).await;

    for hours in [1, 24, 168] {
        let by_type = stats(&rig, StatsBy::Type, hours).await;
        let counts = |name: Option<&str>| {
            let it = by_type.items.iter().find(|row| row.name.as_deref() == name).unwrap().figures;
            (it.runs, it.succeeded, it.failed, it.dead, it.failure_rate)
        };
        assert_eq!(
            [Some("slow"), None, Some("bad")].map(counts),
            [(6, 6, 0, 0, 0.0), (3, 3, 0, 0, 0.0), (10, 0, 10, 5, 1.0)]
        );
        assert_eq!(by_type.steps.iter().map(|step| step.figures.runs).sum::<u64>(), 19);
        assert_eq!(Vec::from_iter(by_type.releases.iter().map(|it| &*it.name)), ["v2"]);
    }
    let by_key = stats(&rig, StatsBy::Key, 1).await;
    let acme = by_key.items.iter().find(|row| row.name.as_deref() == Some("acme")).unwrap().figures;
    // The last has been held behind five others.
    assert!(
        acme.busy_ms >= 240.0 && acme.run_p50_ms >= Some(35.0) && acme.wait_p95_ms >= Some(170.0),
        "{acme:?}"
    );
    assert_eq!(by_key.items.len(), 2);

    let shown = rig.run("stats q --by release").await.ok().stdout;
    assert!(shown.contains("100.0%") && shown.contains("The release v2 began"), "{shown}");
    rig.run("stats q --since 8d").await.failed(2, "at most 7 days");
    let of_bad = Api::start(&rig, "").await.expect(200, "GET stats?since=1d&name=bad", "").await;
    assert_eq!(
        of_bad["steps"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["runs"].as_u64().unwrap())
            .sum::<u64>(),
        10
    );
    assert_has(
        rig.run("doctor").await.stdout,
        r#"100% of the attempts of the type "bad" have failed"#,
    );
}

#[tokio::test]
async fn any_number_of_names_takes_a_bounded_room_and_a_busy_one_that_comes_late_keeps_its_row() {
    let rig = Rig::start().await;
    for round in 0..4 {
        rig.xadd_all(
            (0..1200).map(|number| job(&format!("{round}-{number}"), &format!("{round}-{number}"))),
        )
        .await;
        if round == 3 {
            rig.xadd_all(vec![job("slow", "acme"); 16]).await;
        }
        work(&rig, "v1", Limits::new()).await;
    }
    for key in rig.redis::<Vec<String>>(("KEYS", "*:stats:*")).await {
        assert!(
            rig.redis::<u64>(("HLEN", &key)).await <= 251
                && rig.redis::<i64>(("PTTL", &key)).await > 0
        );
    }
    for (by, busiest) in [(StatsBy::Type, "slow"), (StatsBy::Key, "acme")] {
        let Stats { items, others, .. } = stats(&rig, by, 1).await;
        assert_eq!((items[0].name.as_deref(), items[0].figures.runs), (Some(busiest), 16));
        assert_eq!(
            items.iter().map(|row| row.figures.runs).sum::<u64>() + others.unwrap().runs,
            4816
        );
    }
}

#[tokio::test]
async fn a_keys_running_jobs_are_counted_on_a_queue_without_limits() {
    let rig = Rig::start().await;
    rig.xadd_all([vec![job("a", "acme"); 7], vec![job("a", "small"); 3]].concat()).await;
    let _worker = rig.worker("--concurrency 8", GATED);
    rig.wait_running(8).await;
    assert_eq!(rig.run("key show q acme --json").await.ok().json()["active"], 7);
    let keys = rig.run("key list q --json").await.ok().json()["items"].take();
    assert_eq!(
        json!([keys[0]["key"], keys[0]["active"], keys[1]["active"]]),
        json!(["acme", 7, 1])
    );
}
