//! What is kept of a job: its log, its attempts and its payload.

use std::time::Duration;

use ackline::{Context, Failure, Filter, Handler, Handlers, LogLevel, NewJob, Policy, State};
use serde_json::json;

use crate::support::process::Process;
use crate::support::{GATED, QUEUE, Rig, assert_has, until};

async fn log_of(rig: &Rig, id: &str) -> Vec<(u32, String)> {
    let job = rig.admin.job(QUEUE, id).await.unwrap();
    job.into_iter().flat_map(|job| job.log).map(|line| (line.attempt, line.message)).collect()
}

#[tokio::test]
async fn a_finished_job_has_the_log_and_the_error_of_each_attempt() {
    let rig = Rig::start().await;
    let script = r#"echo "try $ACKLINE_JOB_ATTEMPT" >&2; [ $ACKLINE_JOB_ATTEMPT = "$(cat)" ]"#;
    let _worker = rig.worker("--backoff 10ms --max-attempts 3", script);
    let (good, bad) = (rig.xadd(&[("payload", "3")]).await, rig.xadd(&[("payload", "9")]).await);
    for (id, state, setbacks) in [(&good, State::Succeeded, 2), (&bad, State::Dead, 3)] {
        let job = rig.wait_state(id, state).await;
        assert_eq!(
            log_of(&rig, id).await,
            [1, 2, 3].map(|attempt| (attempt, format!("try {attempt}")))
        );
        assert_eq!(job.history.len(), setbacks);
        assert!(
            job.history[1].error.contains("try 2")
                && Some(&job.history[1].worker) == job.outcome.as_ref().unwrap().worker.as_ref(),
            "{job:?}"
        );
        assert_eq!(job.field("payload").is_some(), state == State::Dead);
    }
    assert_has(rig.run(&format!("job show q {good}")).await.ok().stdout, "info   try 3");
    rig.run(&format!("job rerun q {good}")).await.failed(1, "keep_payloads");
}

#[tokio::test]
async fn a_running_jobs_log_shows_and_outlasts_its_worker() {
    let rig = Rig::start().await;
    let (id, script) = (rig.xadd(&[("payload", "1")]).await, format!("echo $PPID >&2; {GATED}"));
    let mut first = rig.worker("--lease 2s", &script);
    until("the line", async || log_of(&rig, &id).await.len() == 1).await;
    first.kill();
    rig.write("go", "");
    let _second = rig.worker("--lease 2s", &script);
    let job = rig.wait_state(&id, State::Succeeded).await;
    assert!(job.log.len() == 2 && job.log[0].message != job.log[1].message, "{job:?}");
    assert_eq!(job.history[0].kind, ackline::SetbackKind::Crashed);
    assert!(!rig.redis::<bool>(&["EXISTS", "ackline:{q}:notes"]).await);
}

#[tokio::test]
async fn pool_and_http_handlers_have_logs_too_and_those_hold_no_secret() {
    let rig = Rig::start().await;
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/pool.py");
    let web = crate::support::web::Web::serve(&rig, "").await;
    let config = format!(
        "handlers.resumable.pool = ['python3', '{fixture}', '1']\nhandlers.call.http = {{ method = 'GET', url = '{}/healthz?key={{env.KEY}}' }}",
        web.url
    );
    let _worker: Process =
        rig.configured_worker("--concurrency 2", &config, &[("KEY", "SECRET-value")]);
    let (pooled, call) =
        (rig.xadd(&[("type", "resumable")]).await, rig.xadd(&[("type", "call")]).await);
    until("the line", async || log_of(&rig, &pooled).await == [(1, "on page 1".to_owned())]).await;
    assert_eq!(rig.wait_state(&pooled, State::Running).await.log[0].level, LogLevel::Warn);
    let line = rig.wait_state(&call, State::Succeeded).await.log.remove(0).message;
    assert!(
        line.starts_with("GET request") && line.ends_with("200 OK") && !line.contains("SECRET"),
        "{line}"
    );
}

#[tokio::test]
async fn a_log_keeps_its_newest_lines_within_max_log_over_all_attempts() {
    let rig = Rig::start().await;
    let chatty = async |_: u32, context: Context| {
        (0..30).for_each(|line| context.log(format!("line {line}")));
        if context.attempt() < 5 { Err(Failure::retry("again")) } else { Ok(()) }
    };
    let policy = Policy::new().max_log(2048).backoff(Duration::from_millis(1));
    rig.embed(Handlers::new().catch_all(Handler::new(chatty)), |worker| worker.policy(policy));
    let id = rig.xadd(&[("payload", "1")]).await;
    assert!(rig.wait_state(&id, State::Succeeded).await.log_truncated);
    let log = log_of(&rig, &id).await;
    assert!((31..60).contains(&log.len()), "{log:?}");
    assert_eq!((log[0].0, log.last().unwrap()), (4, &(5, "line 29".to_owned())));
}

#[tokio::test]
async fn kept_payloads_can_be_run_again_and_finished_jobs_are_filtered() {
    let rig = Rig::start().await;
    let _worker = rig.worker(
        "--keep-payloads --concurrency 1",
        r#"[ "$ACKLINE_JOB_TYPE" = good ] || exit 65; cat"#,
    );
    let jobs = [("a", "good", "x"), ("b", "bad", "x"), ("c", "good", "y")];
    for (id, job_type, key) in jobs {
        rig.outcome(
            &rig.xadd(&[
                ("id", id),
                ("type", job_type),
                ("key", key),
                ("payload", "1.10"),
                ("tenant", "t"),
            ])
            .await,
        )
        .await;
    }
    let listed = async |flags: &str| {
        let page = rig.run(&format!("job list q --json --state {flags}")).await.json();
        page["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|job| job["id"].as_str().unwrap())
            .collect::<String>()
    };
    for (flags, ids) in [
        ("finished", "cba"),
        ("finished --key x", "ba"),
        ("succeeded --key x", "a"),
        ("finished --type good", "ca"),
        ("finished --type no", ""),
    ] {
        assert_eq!(listed(flags).await, ids, "{flags}");
    }
    let copy = rig.run("job rerun q a --json").await.json()["id"].as_str().unwrap().to_owned();
    let job = rig.wait_state(&copy, State::Succeeded).await;
    assert_eq!((job.field("payload"), job.field("key")), (Some(&b"1.10"[..]), Some(&b"x"[..])));
    assert_eq!(job.outcome.unwrap().output_json(), "1.10");
}

#[tokio::test]
async fn a_rerun_is_in_no_trace_and_keeps_every_field_that_is_data() {
    let rig = Rig::start().await;
    let _worker = rig.worker("--keep-payloads", "cat");
    let trace = ("sentry-trace", "a-b");
    let traced = [("payload", "1"), ("tenant", "t"), trace, ("sentry-baggage", "c=d")];
    let mut copies = Vec::new();
    for fields in [&traced[..], &[trace]] {
        let id = rig.xadd(fields).await;
        rig.wait_state(&id, State::Succeeded).await;
        let copy = rig.admin.rerun(QUEUE, &id).await.unwrap().id;
        copies.push(rig.wait_state(&copy, State::Succeeded).await);
    }
    let kept = ["tenant", "sentry-trace", "sentry-baggage"].map(|name| copies[0].field(name));
    assert_eq!(kept, [Some(&b"t"[..]), None, None]);
    let output = copies[1].outcome.as_ref().unwrap().output::<serde_json::Value>().unwrap();
    assert_eq!(output, json!({ "sentry-trace": "a-b" }));
}

#[tokio::test]
async fn history_stays_within_its_bytes_and_goes_with_the_results() {
    let rig = Rig::start().await;
    let handlers = || {
        Handlers::new().catch_all(Handler::new(async |_: String, _: Context| Ok::<_, Failure>(())))
    };
    let policy = Policy::new().result_ttl(Duration::from_secs(8));
    rig.embed(handlers(), |worker| {
        worker.keep_payloads(true).max_history(100 << 10).concurrency(1).policy(policy)
    });
    let payload = json!("x".repeat(10_000)).to_string();
    let jobs =
        rig.client.enqueue_all(QUEUE, (0..50).map(|_| NewJob::raw(payload.clone()))).await.unwrap();
    assert!(rig.wait_state(&jobs[49].id, State::Succeeded).await.field("payload").is_some());
    let kept = async || rig.redis::<Vec<String>>(&["KEYS", "ackline:{q}:archive*"]).await.len();
    assert!(kept().await <= 11);
    until("it to expire", async || kept().await == 0).await;
    assert_eq!(
        rig.admin.finished_jobs(QUEUE, &Filter::new(), None, 10).await.unwrap().items.len(),
        0
    );
}

#[tokio::test]
async fn without_logs_or_kept_payloads_a_job_leaves_only_its_result() {
    let rig = Rig::start().await;
    rig.xadd_numbered(20).await;
    let _worker = rig.worker("", "cat");
    rig.audit().await;
    for pattern in ["*archive*", "*logs*"] {
        assert_eq!(rig.redis::<Vec<String>>(&["KEYS", pattern]).await, [""; 0]);
    }
}
