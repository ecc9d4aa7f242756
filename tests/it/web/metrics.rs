//! A worker's probes, and the metrics.

use std::process::Command;

use crate::support::process::{Process, Signal};
use crate::support::proxy::Proxy;
use crate::support::web::Web;
use crate::support::{GATED, Rig, until};

#[tokio::test]
async fn a_worker_stays_healthy_without_redis_and_is_not_ready_then_or_while_it_drains() {
    let rig = Rig::start().await;
    let proxy = Proxy::to(rig.server.port).await;
    let worker = Web::of(
        rig.worker(&format!("--listen 127.0.0.1:0 --lease 4s --redis {}", proxy.url()), GATED),
    )
    .await;
    rig.xadd(&[("payload", "1")]).await;
    worker.wait_status("/readyz", 200).await;
    worker.wait_metric("ackline_worker_busy_slots", 1.0).await;

    proxy.point_at(None);
    worker.wait_status("/readyz", 503).await;
    assert_eq!(
        (worker.get("/healthz").await.0, worker.metric("ackline_redis_up").await),
        (200, Some(0.0))
    );
    assert!(worker.metric("ackline_redis_errors_total").await > Some(0.0));
    proxy.point_at(Some(rig.server.port));
    worker.wait_status("/readyz", 200).await;

    worker.process.signal(Signal::TERM);
    worker.wait_status("/readyz", 503).await;
    assert_eq!(
        (worker.get("/readyz").await.1.as_str(), worker.get("/healthz").await.0),
        ("draining\n", 200)
    );
    assert_eq!(worker.get("/scale/q").await.0, 404);
}

#[test_with::no_env(ACKLINE_TEST_LACKS_KUBERNETES_TOOLS)]
#[tokio::test]
async fn the_metrics_count_what_happened_bound_their_labels_and_pass_promtool() {
    let rig = Rig::start().await;
    rig.xadd_all((0..60).map(|number| vec![("type", format!("made \"up\" \\ {number}"))])).await;
    for fields in [
        &[("type", "known"), ("id", "a")][..],
        &[("type", "known"), ("id", "a")],
        &[("type", "known"), ("payload", "1"), ("max_attempts", "2")],
        &[("delay", "7d")],
    ] {
        rig.xadd(fields).await;
    }
    let config = "handlers.known.exec = ['grep', '{']\nhandlers.'*'.exec = ['true']";
    let worker =
        Web::of(rig.configured_worker("--listen 127.0.0.1:0 --backoff 1ms", config, &[])).await;
    let serve = Web::serve(&rig, "").await;
    rig.wait_total("dead", 1).await;
    rig.wait_total("succeeded", 61).await;
    rig.admin.pause("q").await.unwrap();
    rig.xadd(&[("payload", "1")]).await;

    for (series, value) in [
        (r#"ackline_worker_decisions_total{decision="succeeded",queue="q",type="_other"}"#, 40.0),
        (r#"ackline_worker_decisions_total{decision="retrying",queue="q",type="known"}"#, 1.0),
        (r#"ackline_worker_decisions_total{decision="dead",queue="q",type="known"}"#, 1.0),
        (r#"ackline_job_wait_seconds_count{queue="q",type="known"}"#, 3.0),
        (r#"ackline_job_run_seconds_count{queue="q",type="known"}"#, 3.0),
        ("ackline_worker_slots", 16.0),
    ] {
        assert_eq!(worker.metric(series).await, Some(value), "{series}");
    }
    for web in [&worker, &serve] {
        for (series, value) in [
            (r#"ackline_queue_jobs{queue="q",state="waiting"}"#, 1.0),
            (r#"ackline_queue_jobs{queue="q",state="scheduled"}"#, 1.0),
            (r#"ackline_queue_jobs{queue="q",state="retrying"}"#, 0.0),
            (r#"ackline_queue_outcomes_total{queue="q",state="succeeded"}"#, 61.0),
            (r#"ackline_queue_retries_total{queue="q"}"#, 1.0),
            (r#"ackline_queue_duplicates_total{queue="q"}"#, 1.0),
            (r#"ackline_queue_paused{queue="q"}"#, 1.0),
        ] {
            web.wait_metric(series, value).await;
        }
        let age = r#"ackline_queue_oldest_waiting_seconds{queue="q"}"#;
        until("the job to age", async || web.metric(age).await >= Some(1.0)).await;
        let page = web.get("/metrics").await.1;
        let mut promtool = Command::new("promtool");
        Process::with_input(promtool.args(["check", "metrics"]), page.as_bytes()).exit().await.ok();
    }

    // The alerts and the dashboard may name only metrics that exist. The outbox's tests look for its own.
    rig.redis::<()>(("CONFIG", "SET", "maxmemory", "1gb")).await;
    let pages = worker.get("/metrics").await.1 + &serve.get("/metrics").await.1;
    let shipped = [
        include_str!("../../../k8s/monitoring/alerts.yaml"),
        include_str!("../../../k8s/monitoring/dashboard.json"),
        include_str!("../../../k8s/overlays/hpa/adapter-values.yaml"),
    ];
    for name in shipped
        .concat()
        .split(|c: char| !c.is_ascii_lowercase() && c != '_')
        .filter(|word| word.starts_with("ackline_"))
    {
        assert!(
            name == "ackline_queue_depth"
                || name.starts_with("ackline_outbox_")
                || pages.contains(&format!("\n{name}{{"))
                || pages.contains(&format!("\n{name} ")),
            "{name}"
        );
    }
}

#[tokio::test]
async fn a_lost_lease_is_counted_by_the_worker_that_lost_it() {
    let rig = Rig::start().await;
    rig.xadd(&[("payload", "1")]).await;
    let frozen = Web::of(rig.worker("--listen 127.0.0.1:0 --lease 1s", GATED)).await;
    rig.wait_lines("runs", 1).await;
    frozen.process.signal(Signal::STOP);
    let _heir = rig.worker("--lease 1s", "cat");
    rig.audit_first_attempts().await;
    frozen.process.signal(Signal::CONT);
    frozen.wait_metric(r#"ackline_worker_lost_leases_total{queue="q"}"#, 1.0).await;
    frozen.wait_metric(r#"ackline_queue_reclaims_total{queue="q"}"#, 1.0).await;
}

#[tokio::test]
async fn producers_cannot_make_labels_without_end_by_making_queues() {
    let rig = Rig::start().await;
    for number in 0..150 {
        rig.redis::<()>(&["XADD", &format!("ackline:{{made-{number}}}"), "*", "a", "1"]).await;
    }
    let serve = Web::serve(&rig, "--queue zulu").await;
    serve.wait_metric("ackline_queues", 151.0).await;
    serve.wait_metric(r#"ackline_queue_demand{queue="zulu"}"#, 0.0).await;
    crate::support::until("a whole page", async || {
        serve.get("/metrics").await.1.matches("\nackline_queue_demand{").count() == 100
    })
    .await;
}
