//! Jobs with an `id`.

use ackline::{NewJob, State};
use serde_json::Value;

use crate::support::{GATED, QUEUE, Rig, STREAM, until};

const LOGGED: &str = r#"p=$(cat); echo "$p" >> runs; echo "$p"; [ "$p" != bad ] || exit 65"#;

async fn replies(rig: &Rig, name: &str) -> Vec<Value> {
    let entries: Vec<(String, Vec<String>)> =
        rig.redis(&["XRANGE", &format!("{STREAM}:reply:{name}"), "-", "+"]).await;
    entries.iter().map(|(_, fields)| serde_json::from_str(&fields[3]).unwrap()).collect()
}

#[tokio::test]
async fn a_duplicate_is_dropped_and_its_reply_stream_gets_the_originals_outcome() {
    let rig = Rig::start().await;
    let _worker = rig.worker("", GATED);
    rig.xadd(&[("id", "a"), ("payload", "1")]).await;
    rig.xadd(&[("id", "a"), ("payload", "2"), ("reply_to", "during")]).await;
    rig.wait_total("duplicates", 1).await;
    rig.write("go", "");
    let original = rig.outcome("a").await;
    rig.xadd(&[("id", "a"), ("payload", "3"), ("reply_to", "after")]).await;
    rig.audit().await;
    assert_eq!(
        [replies(&rig, "during").await, replies(&rig, "after").await],
        [[original.clone()], [original]]
    );
    assert_eq!(rig.lines("runs").len(), 1);
}

#[tokio::test]
async fn a_duplicate_is_answered_even_if_no_result_was_stored() {
    let rig = Rig::start().await;
    let _worker = rig.worker("--result-ttl 0", "cat");
    for output in ["1", "null"] {
        let outcome =
            rig.client.enqueue_and_wait(QUEUE, NewJob::raw("1").id("\"a\"")).await.unwrap();
        assert_eq!(
            (outcome.id.as_str(), outcome.state, outcome.attempts, outcome.output_json()),
            ("\"a\"", State::Succeeded, 1, output)
        );
    }
}

#[tokio::test]
async fn a_job_is_no_duplicate_of_itself_after_a_crash_a_retry_or_a_replay() {
    let rig = Rig::start().await;
    let id = rig.xadd(&[("id", "own"), ("max_attempts", "2")]).await;
    let mut victim = rig.worker("--lease 1s", GATED);
    rig.wait_lines("runs", 1).await;
    victim.kill();
    let _worker = rig.worker("--lease 1s --backoff 10ms", "echo >> runs; [ -e mended ]");
    rig.death(&id).await;
    rig.write("mended", "");
    assert_eq!(rig.admin.retry_dead(QUEUE, &[&id]).await.unwrap().count, 1);
    rig.audit_first_attempts().await;
    assert_eq!((rig.lines("runs").len(), rig.total("duplicates").await), (4, 0));
}

#[tokio::test]
async fn a_duplicate_in_a_backlog_that_outlasts_dedup_ttl_never_runs() {
    let rig = Rig::start().await;
    rig.xadd(&[("id", "a"), ("payload", "1")]).await;
    rig.xadd(&[("id", "slow")]).await;
    rig.xadd(&[("id", "a"), ("payload", "2")]).await;
    let script = format!(r#"[ "$ACKLINE_JOB_ID" = a ] && exec cat; {GATED}"#);
    let _worker = rig.worker("--concurrency 1 --dedup-ttl 200ms --lease 1s", &script);
    rig.wait_lines("runs", 1).await;
    rig.wait_heartbeats(12).await;
    rig.write("go", "");
    assert_eq!(rig.audit().await[2]["output"], 1);

    rig.xadd(&[("id", "a"), ("payload", "3")]).await;
    assert_eq!(rig.audit().await[3]["output"], 3, "the id is free again");
}

#[tokio::test]
async fn a_death_frees_the_id_but_not_for_entries_that_came_before_it() {
    let rig = Rig::start().await;
    rig.xadd(&[("id", "a"), ("payload", "bad")]).await;
    rig.xadd(&[("id", "a"), ("payload", "early")]).await;
    let _worker = rig.worker("--concurrency 1", LOGGED);
    rig.death("a").await;
    let outcome =
        rig.client.enqueue_and_wait(QUEUE, NewJob::raw("late").id(rig.accept("a"))).await.unwrap();
    assert_eq!(outcome.state, State::Succeeded);
    rig.audit().await;
    assert_eq!(rig.lines("runs"), ["bad", "late"]);
}

#[tokio::test]
async fn the_client_reports_duplicates_at_once_and_an_earlier_raw_entry_still_wins() {
    let rig = Rig::start().await;
    rig.xadd(&[("id", "a"), ("payload", "raw")]).await;
    for (payload, duplicate) in [("second", true), ("third", true)] {
        let enqueued =
            rig.client.enqueue(QUEUE, NewJob::raw(payload).id(rig.accept("a"))).await.unwrap();
        assert_eq!(enqueued.duplicate, duplicate);
    }
    let _worker = rig.worker("", LOGGED);
    rig.audit().await;
    assert_eq!(rig.lines("runs"), ["raw"]);
}

#[tokio::test]
async fn a_raw_id_is_known_and_can_be_waited_for_before_a_worker_reaches_it() {
    let rig = Rig::start().await;
    rig.xadd(&[("id", "a"), ("payload", "5")]).await;
    assert_eq!(rig.run("job show q a --json").await.ok().json()["state"], "waiting");
    let waiting = crate::support::process::Process::spawn(&mut rig.ackline("job wait q a --json"));
    until("the wait to begin", async || rig.redis(&["EXISTS", "ackline:{q}:waiters"]).await).await;
    let _worker = rig.worker("--result-ttl 0", "cat");
    assert_eq!(waiting.exit().await.ok().json()["output"], 5);
}

#[tokio::test]
async fn a_dead_job_with_an_id_of_digits_is_found_after_its_result_has_gone() {
    let rig = Rig::start().await;
    let id = rig.xadd(&[("id", "202501011234567890123-1")]).await;
    let _worker = rig.worker("--result-ttl 0 --lease 1s", "exit 65");
    rig.drained().await;
    until("its ending to be pruned", async || {
        !rig.redis::<bool>(&["EXISTS", "ackline:{q}:job_ids"]).await
    })
    .await;
    for command in ["show", "wait"] {
        assert_eq!(rig.run(&format!("job {command} q {id} --json")).await.json()["state"], "dead");
    }
}

#[tokio::test]
async fn the_attempts_of_a_job_with_an_id_outlast_its_result_whatever_its_output_says() {
    let rig = Rig::start().await;
    let unkept = ackline::Policy::new().result_ttl(std::time::Duration::ZERO);
    let echo =
        ackline::Handler::raw(async |context: ackline::Context| Ok(context.payload().to_vec()));
    rig.embed(ackline::Handlers::new().catch_all(echo), |worker| worker.policy(unkept));
    let job = NewJob::raw(r#"{"attempts":7}"#).id("a");
    for output in [r#"{"attempts":7}"#, "null"] {
        let outcome = rig.client.enqueue_and_wait(QUEUE, job.clone()).await.unwrap();
        assert_eq!((outcome.attempts, outcome.output_json()), (1, output));
    }
}
