//! Ids that are used again, by the same tenant or by another.

use std::time::Duration;

use ackline::{Context, ErrorKind, Handler, Handlers, NewJob, State};
use futures_util::future::join_all;
use serde_json::json;

use crate::api::{Api, TOKEN};
use crate::support::{GATED, QUEUE, Rig, STREAM, assert_has, until, within};

const LOGGED: &str = r#"p=$(cat); echo "$p" >> runs; echo "$p"; [ "$p" != bad ] || exit 65"#;

fn reusable(payload: &str) -> NewJob {
    NewJob::raw(payload).id("x").dedup_ttl(Duration::ZERO)
}

#[tokio::test]
async fn an_id_with_another_type_or_key_is_a_conflict_that_never_sees_the_first_outcome() {
    let rig = Rig::start().await;
    let api = Api::start(&rig, "").await;
    rig.xadd(&[("id", "2026-12"), ("key", "acme"), ("payload", "secret")]).await;
    let _worker = rig.worker("", LOGGED);
    rig.success("2026-12", 1).await;

    let job = NewJob::raw("2").id("2026-12");
    for (other, what) in [(job.clone().key("zeta"), "key"), (job.key("acme").job_type("t"), "type")]
    {
        let error = rig.client.enqueue_and_wait(QUEUE, other).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Conflict);
        assert_eq!(
            error.to_string(),
            format!("the id \"2026-12\" belongs to a job with another {what}")
        );
    }
    rig.run("enqueue q 2 --id 2026-12 --key zeta --replace").await.failed(1, "another key");
    let fields = ["id", "2026-12", "key", "zeta", "reply_to", "zeta"];
    let entry = rig.accept(&rig.redis::<String>(("XADD", STREAM, "*", &fields)).await);
    assert_has(rig.death(&entry).await, "another key");
    let reply: redis::Value = rig.redis(("XRANGE", format!("{STREAM}:reply:zeta"), "-", "+")).await;
    let reply = format!("{reply:?}");
    assert!(reply.contains("another key") && !reply.contains("secret") && !reply.contains("acme"));

    let bulk = r#"{"jobs": [{"id": "before"}, {"id": "2026-12"}, {"id": "after"}]}"#;
    assert_eq!(api.expect(409, "POST bulk", bulk).await["added"], 1);
    rig.accept("before");
    // Requests that share a call to Redis fail alone.
    let add = async |number| {
        let id =
            if number % 5 == 0 { "2026-12".to_owned() } else { rig.accept(&format!("n{number}")) };
        api.call("POST jobs", &json!({ "id": id }).to_string()).await.0
    };
    let expected = (0..40).map(|number| if number % 5 == 0 { 409 } else { 201 });
    assert_eq!(join_all((0..40).map(add)).await, Vec::from_iter(expected));
    assert_eq!(rig.audit().await[0]["output"], "secret\n");
}

#[tokio::test]
async fn a_wait_gives_its_own_job_and_never_an_earlier_or_later_one_with_the_id() {
    let rig = Rig::start().await;
    let _worker = rig.worker("", "cat");
    let first = rig.client.enqueue(QUEUE, reusable("1")).await.unwrap();
    let outcome = within("the first", rig.client.wait_for(QUEUE, &first)).await.unwrap();
    assert_eq!((outcome.output_json(), outcome.entry_id.as_ref()), ("1", Some(&first.entry_id)));

    rig.admin.pause(QUEUE).await.unwrap();
    rig.xadd(&[("id", "x"), ("payload", "2")]).await;
    let resume = async {
        until("the wait", async || rig.redis(("EXISTS", format!("{STREAM}:waiters"))).await).await;
        rig.admin.resume(QUEUE).await.unwrap();
    };
    let (second, ()) = tokio::join!(within("the second", rig.client.wait(QUEUE, "x")), resume);
    assert_eq!(second.unwrap().output_json(), "2");
    let overwritten = rig.client.wait_for(QUEUE, &first).await.unwrap_err();
    assert_has(overwritten.to_string(), "a later job has had its id");
    let debounced = rig.run("enqueue q 3 --id x --debounce 50ms --wait --json").await;
    assert_eq!(debounced.ok().json()["output"], 3);
}

#[tokio::test]
async fn a_token_never_reads_a_later_job_with_its_id() {
    let rig = Rig::start().await;
    let (api, _worker) = (Api::start(&rig, "").await, rig.worker("", GATED));
    api.expect(404, "POST jobs/x/token", "").await;
    let first = rig.client.enqueue(QUEUE, reusable("1").key("acme")).await.unwrap();
    let issued = api.expect(200, "POST jobs/x/token", "").await;
    let get = async |token: &str, path| api.call_as(token, &format!("GET jobs/{path}"), "").await;
    let token = issued["token"].as_str().unwrap();
    rig.write("go", "");
    assert_eq!(get(token, "x/outcome").await.1["output"], 1);

    rig.admin.pause(QUEUE).await.unwrap();
    rig.client.enqueue(QUEUE, reusable("2").key("zeta")).await.unwrap();
    for _ in ["while it waits", "once it has ended"] {
        for path in ["x", "x/outcome", "x/events"] {
            assert_eq!(get(token, path).await.0, 404, "{path}");
        }
        api.expect(404, &format!("POST jobs/x/token?entry_id={}", first.entry_id), "").await;
        rig.admin.resume(QUEUE).await.unwrap();
        assert_eq!(get(TOKEN, "x/outcome").await.1["output"], 2);
    }
}

#[tokio::test]
async fn a_dead_job_that_a_later_one_has_overtaken_is_not_retried() {
    let rig = Rig::start().await;
    let _worker = rig.worker("--dedup-ttl 0s --result-ttl 0s --lease 1s", LOGGED);
    for fields in [&[("payload", "bad")][..], &[("payload", "good"), ("ackline.replace", "true")]] {
        rig.xadd(&[&[("id", "charge-7")], fields].concat()).await;
        rig.drained().await;
    }
    let ids = format!("{STREAM}:job_ids");
    until("the id to be forgotten", async || !rig.redis::<bool>(("EXISTS", &ids)).await).await;
    let skipped = "charge-7: a later job with the same id has overtaken it";
    assert_has(rig.run("dead retry q --all").await.stderr, skipped);
    rig.audit_totals().await;
    assert_eq!(
        (rig.lines("runs"), rig.counts().await.dead),
        (vec!["bad".into(), "good".into()], 1)
    );
}

#[tokio::test]
async fn a_jobs_dedup_ttl_overrides_the_workers_and_a_dropped_duplicate_is_logged() {
    let rig = Rig::start().await;
    let worker = rig.worker("--dedup-ttl 1ms", LOGGED);
    for (id, ttl) in [("free", "0s"), ("kept", "1h"), ("free", "0s"), ("kept", "0s")] {
        rig.xadd(&[("id", id), ("ackline.dedup_ttl", ttl), ("payload", id)]).await;
        rig.drained().await;
        rig.let_pass(3).await;
    }
    assert_eq!(rig.lines("runs"), ["free", "kept", "free"]);
    worker.logged("dropped a duplicate of a job with the same id").await;
    assert_has(worker.log(), "id=\"kept\"\n");
    rig.run("enqueue q --dedup-ttl 1h").await.failed(2, "ackline.dedup_ttl: needs an id");
    rig.run("enqueue q --id a --dedup-ttl soon").await.failed(2, "ackline.dedup_ttl");
}

#[tokio::test]
async fn a_duplicate_of_an_unfinished_job_keeps_its_own_batch_open() {
    let rig = Rig::start().await;
    let _worker = rig.worker("", "cat");
    rig.xadd(&[("id", "row-1"), ("batch", "first"), ("delay", "1h")]).await;
    let rows = ["row-1", "row-2"].map(|id| NewJob::raw("1").id(id));
    let callback = rig.client.enqueue_batch(QUEUE, rows, NewJob::default()).await.unwrap();
    rig.success("row-2", 1).await;
    rig.wait_state(&callback.id, State::Held).await;
    rig.admin.run_now(QUEUE, "row-1").await.unwrap();
    rig.success(&callback.id, 1).await;
    assert!(rig.result("row-1").await.is_some());
}

#[tokio::test]
async fn a_duplicate_that_is_read_with_the_ids_next_job_gets_the_earlier_outcome() {
    let rig = Rig::start().await;
    let worker = rig.worker("--concurrency 1 --max-jobs 1 --lease 1h", GATED);
    rig.client.enqueue(QUEUE, reusable("1")).await.unwrap();
    rig.wait_lines("runs", 1).await;
    // Enough to keep the two entries from being admitted before the worker has left.
    rig.xadd_numbered(10_000).await;
    rig.xadd(&[("id", "x"), ("reply_to", "duplicate")]).await;
    rig.write("go", "");
    worker.exit().await.ok();
    rig.xadd(&[("id", "x"), ("key", "other"), ("payload", "2")]).await;
    assert_eq!(rig.admin.job(QUEUE, "x").await.unwrap().unwrap().state, State::Waiting);
    let replies: Vec<(String, Vec<String>)> =
        rig.redis(("XRANGE", format!("{STREAM}:reply:duplicate"), "-", "+")).await;
    assert_has(&replies[0].1[3], r#""output":1,"#);
}

#[tokio::test]
async fn a_deleted_dead_job_is_unknown_while_its_id_is_still_remembered() {
    let rig = Rig::start().await;
    let mut worker = rig.worker("", LOGGED);
    rig.xadd(&[("id", "x"), ("payload", "bad")]).await;
    rig.drained().await;
    worker.kill();
    rig.run("job delete q x --yes").await.ok();
    rig.run("job show q x").await.failed(1, "has no job x");
}

#[tokio::test]
async fn an_invalid_replacement_leaves_a_success_and_its_id_alone() {
    let rig = Rig::start().await;
    let _worker = rig.worker("", LOGGED);
    rig.xadd(&[("id", "x"), ("payload", "once")]).await;
    rig.success("x", 1).await;
    let invalid = ["id", "x", "ackline.replace", "true", "delay", "soon"];
    let entry: String = rig.redis(("XADD", STREAM, "*", &invalid)).await;
    assert_has(rig.death(&entry).await, "invalid job");
    let again = rig.client.enqueue_and_wait(QUEUE, NewJob::raw("twice").id("x")).await.unwrap();
    assert_eq!((again.output_json(), rig.lines("runs")), (r#""once\n""#, vec!["once".into()]));
}

#[tokio::test]
async fn of_two_copies_of_a_conflict_only_one_is_retried() {
    let rig = Rig::start().await;
    let _worker = rig.worker("", LOGGED);
    rig.xadd(&[("id", "x"), ("key", "acme"), ("delay", "1h")]).await;
    for _ in 0..2 {
        rig.xadd(&[("id", "x"), ("key", "zeta"), ("payload", "zeta")]).await;
    }
    rig.wait_total("dead", 2).await;
    rig.run("job cancel q x").await.ok();
    rig.run("dead retry q --all").await;
    rig.wait_total("succeeded", 1).await;
    assert_has(rig.run("dead retry q --all").await.stderr, "a job with the same id has succeeded");
    assert_eq!((rig.lines("runs"), rig.counts().await.dead), (vec!["zeta".into()], 1));
}

#[tokio::test]
async fn a_success_whose_result_has_gone_says_that_its_output_is_missing() {
    let rig = Rig::start().await;
    let _worker = rig.worker("--result-ttl 0s --dedup-ttl 1h", LOGGED);
    let add = async || rig.client.enqueue_and_wait(QUEUE, NewJob::raw("42").id("x")).await.unwrap();
    assert_eq!(add().await.output_json(), "42");
    let again = add().await;
    assert_eq!(
        (again.state, again.why_no_output()),
        (State::Succeeded, Some("its result is no longer stored"))
    );
}

#[tokio::test]
async fn a_follow_up_can_have_the_id_that_its_parent_frees() {
    let rig = Rig::start().await;
    let next_page = async |page: u32, context: Context| {
        if page < 3 {
            context.follow_up(QUEUE, reusable(&(page + 1).to_string()))?;
        }
        Ok(page)
    };
    rig.embed(Handlers::new().catch_all(Handler::new(next_page)), |worker| worker);
    rig.client.enqueue(QUEUE, reusable("1")).await.unwrap();
    rig.wait_total("succeeded", 3).await;
    assert_eq!(rig.success("x", 1).await, 3);
}

#[tokio::test]
async fn the_last_cancelled_replacement_is_the_ids_outcome_while_an_older_job_runs() {
    let rig = Rig::start().await;
    let _worker = rig.worker("--concurrency 2", GATED);
    rig.xadd(&[("id", "x")]).await;
    rig.wait_running(1).await;
    let replacement = ["id", "x", "ackline.replace", "true"];
    let held: String = rig.redis(("XADD", STREAM, "*", &replacement)).await;
    until("it to be held", async || rig.counts().await.held == 1).await;
    rig.run(&format!("job cancel q {held}")).await.ok();
    rig.run("queue pause q").await.ok();
    let unread: String = rig.redis(("XADD", STREAM, "*", &replacement)).await;
    rig.run(&format!("job cancel q {unread}")).await.ok();
    assert_has(rig.result("x").await.unwrap(), &format!(r#""entry_id":"{unread}""#));
}

#[tokio::test]
async fn a_job_that_ends_before_an_invalid_replacement_is_checked_keeps_the_ids_outcome() {
    let rig = Rig::start().await;
    let _worker = rig.worker("--concurrency 1", GATED);
    rig.xadd(&[("id", "x")]).await;
    rig.wait_running(1).await;
    let invalid = ["id", "x", "ackline.replace", "true", "delay", "soon"];
    let entry: String = rig.redis(("XADD", STREAM, "*", &invalid)).await;
    rig.run("job show q x").await.ok();
    rig.write("go", "");
    assert_has(rig.death(&entry).await, "invalid job");
    assert_has(rig.result("x").await.unwrap(), r#""state":"succeeded""#);
}
