//! `ackline.priority`: a higher one starts first.

use ackline::{Cancellation, Filter, NewJob, State};

use crate::support::process::Process;
use crate::support::{GATED, QUEUE, Rig, STREAM, until};

const PRIORITY: &str = "ackline.priority";
const NOTE: &str = r#"echo "$ACKLINE_JOB_ID" >> runs"#;

async fn add(rig: &Rig, id: &str, priority: &str, more: &[(&str, &str)]) {
    rig.xadd(&[&[("id", id), (PRIORITY, priority)], more].concat()).await;
}

async fn sorted_rig(settings: &str) -> Rig {
    let rig = Rig::start().await;
    rig.write("ackline.toml", format!("[queues.q]\npriorities = true\n{settings}"));
    rig
}

async fn page_of(
    rig: &Rig,
    queue: &str,
    after: Option<&str>,
    size: usize,
) -> ackline::Page<ackline::JobSummary> {
    rig.admin.jobs(queue, State::Waiting, &Filter::new(), after, size).await.unwrap()
}

async fn waiting(rig: &Rig, page: usize) -> Vec<String> {
    let (mut ids, mut after) = (Vec::new(), None::<String>);
    loop {
        let found = page_of(rig, QUEUE, after.as_deref(), page).await;
        ids.extend(found.items.into_iter().map(|job| job.id));
        after = found.next;
        if after.is_none() {
            return ids;
        }
    }
}

/// A worker with one slot, which a gated job fills.
async fn busy_worker(rig: &Rig, flags: &str) -> Process {
    rig.xadd(&[("id", "first")]).await;
    let worker = rig.worker(&format!("--concurrency 1 {flags}"), GATED);
    rig.wait_lines("runs", 1).await;
    worker
}

async fn later_runs(rig: &Rig) -> Vec<String> {
    rig.write("go", "");
    rig.audit().await;
    rig.lines("runs").split_off(1)
}

#[tokio::test]
async fn a_backlog_of_plain_xadds_starts_by_priority_and_then_by_age() {
    let rig = sorted_rig("").await;
    let priority = |number: usize| (number * 7919 % 9) as i32 * 25 - 100;
    let job = |number| vec![("payload", "1".to_owned()), (PRIORITY, priority(number).to_string())];
    let ids = rig.xadd_all((0..2500).map(job)).await;
    let starts = std::sync::Arc::new(std::sync::Mutex::new(Vec::new()));
    let seen = starts.clone();
    let note = ackline::Handler::raw(move |context: ackline::Context| {
        seen.lock().unwrap().push(context.id().to_owned());
        async { Ok(Vec::new()) }
    });
    rig.embed(ackline::Handlers::new().catch_all(note), |worker| {
        worker.concurrency(1).limits(QUEUE, ackline::Limits::new().priorities(true))
    });
    rig.audit_first_attempts().await;
    let mut expected = Vec::from_iter(0..2500);
    expected.sort_by_key(|number| -priority(*number));
    assert!(
        *starts.lock().unwrap() == Vec::from_iter(expected.into_iter().map(|at| ids[at].clone()))
    );
}

#[tokio::test]
async fn a_queue_starts_to_sort_when_it_first_sees_a_priority() {
    let rig = Rig::start().await;
    let _worker = busy_worker(&rig, "").await;
    add(&rig, "low", "-1", &[]).await;
    rig.xadd(&[("id", "plain")]).await;
    add(&rig, "zero", "0", &[]).await;
    rig.xadd(&[("id", "high"), ("Ackline.Priority", " +7.0 ")]).await;
    assert_eq!(later_runs(&rig).await, ["high", "plain", "zero", "low"]);
}

#[tokio::test]
async fn a_queue_without_priorities_keeps_nothing_for_them() {
    let rig = Rig::start().await;
    add(&rig, "zero", "0", &[]).await;
    let _worker = rig.worker("", "cat");
    rig.audit_first_attempts().await;
    assert!(!rig.redis::<bool>(("HEXISTS", format!("{STREAM}:runtime"), "sorts_until")).await);
}

#[tokio::test]
async fn lists_explanations_and_counts_follow_a_change_and_a_cancel() {
    let rig = sorted_rig("").await;
    let _worker = busy_worker(&rig, "").await;
    for (id, priority) in [("c", "-5"), ("a", "9"), ("gone", "9"), ("b", "0"), ("d", "-5")] {
        add(&rig, id, priority, &[]).await;
    }
    assert_eq!(waiting(&rig, 2).await, ["a", "gone", "b", "c", "d"]);
    assert_eq!(rig.admin.cancel(QUEUE, "gone").await.unwrap(), Cancellation::Cancelled);
    rig.run("job priority q d 50").await.ok();
    assert_eq!(waiting(&rig, 3).await, ["d", "a", "b", "c"]);
    assert_eq!(rig.wait_state("d", State::Waiting).await.priority, Some(50));
    let explained = async |id| rig.admin.explain(QUEUE, id).await.unwrap().text;
    assert!(explained("d").await.ends_with("It is next in line."));
    assert!(explained("c").await.ends_with("3 jobs are ahead of it."));
    let (pending, ..): (u64, String, String, redis::Value) =
        rig.redis(("XPENDING", STREAM, "workers")).await;
    let counts = rig.counts().await;
    assert_eq!((rig.redis::<u64>(("XLEN", STREAM)).await, pending, counts.waiting), (5, 1, 4));
    assert_eq!(later_runs(&rig).await, ["d", "a", "b", "c"]);
    rig.run("job priority q d 1").await.failed(1, "has already ended as succeeded");
}

#[tokio::test]
async fn a_priority_holds_through_a_delay_and_a_retry_and_so_does_a_changed_one() {
    let rig = sorted_rig("").await;
    add(&rig, "delayed", "3", &[("delay", "1h")]).await;
    add(&rig, "failed", "-3", &[]).await;
    let script =
        format!(r#"[ "$ACKLINE_JOB_ID$ACKLINE_JOB_ATTEMPT" != failed1 ] || exit 1; {GATED}"#);
    let _worker = rig.worker("--concurrency 1 --backoff 1h --max-backoff 1h", &script);
    rig.wait_state("failed", State::Retrying).await;
    rig.xadd(&[("id", "first")]).await;
    rig.wait_lines("runs", 1).await;
    add(&rig, "older", "2", &[]).await;
    rig.admin.set_priority(QUEUE, "failed", 4).await.unwrap();
    for id in ["delayed", "failed"] {
        rig.admin.run_now(QUEUE, id).await.unwrap();
    }
    assert_eq!(later_runs(&rig).await, ["failed", "delayed", "older"]);
}

#[tokio::test]
async fn a_reclaimed_job_keeps_its_priority_its_age_and_its_crash() {
    let rig = sorted_rig("[worker]\nlease = '1s'").await;
    let mut worker = busy_worker(&rig, "").await;
    for (id, priority) in [("equal", "0"), ("urgent", "1"), ("low", "-1")] {
        add(&rig, id, priority, &[]).await;
    }
    worker.kill();
    let _serve = crate::support::web::Web::serve(&rig, "").await;
    assert_eq!(rig.wait_state("first", State::Waiting).await.crashes, 1);
    assert_eq!(waiting(&rig, 1).await, ["urgent", "first", "equal", "low"]);
    rig.admin.set_priority(QUEUE, "urgent", -1).await.unwrap();
    let _heir = rig.worker("--concurrency 1", GATED);
    assert_eq!(rig.wait_state("first", State::Running).await.crashes, 1);
    assert_eq!(later_runs(&rig).await, ["first", "equal", "urgent", "low"]);
}

#[tokio::test]
async fn an_ordered_keys_order_comes_first() {
    let rig = sorted_rig("ordered = true").await;
    for (id, priority, key) in
        [("a1", "-5", "a"), ("a2", "9", "a"), ("b1", "1", "b"), ("a3", "5", "a")]
    {
        add(&rig, id, priority, &[("key", key)]).await;
    }
    let _worker = rig.worker("--concurrency 1", NOTE);
    rig.audit_first_attempts().await;
    assert_eq!(rig.lines("runs"), ["b1", "a1", "a2", "a3"]);
}

#[tokio::test]
async fn the_held_jobs_of_a_limited_key_take_their_turns_by_priority() {
    let rig = sorted_rig("per_key = 1").await;
    rig.xadd(&[("id", "first"), ("key", "k")]).await;
    let _worker = rig.worker("", GATED);
    rig.wait_lines("runs", 1).await;
    for (id, priority) in
        [("low", "-20"), ("plain", "0"), ("gone", "30"), ("raised", "-30"), ("high", "20")]
    {
        add(&rig, id, priority, &[("key", "k")]).await;
        rig.wait_state(id, State::Held).await;
    }
    rig.admin.cancel(QUEUE, "gone").await.unwrap();
    rig.admin.set_priority(QUEUE, "raised", 10).await.unwrap();
    assert_eq!(later_runs(&rig).await, ["high", "raised", "plain", "low"]);
}

#[tokio::test]
async fn jobs_that_were_held_by_priority_start_in_order_once_their_keys_are_ordered() {
    let rig = sorted_rig("per_key = 1").await;
    rig.admin.pause_key(QUEUE, "k").await.unwrap();
    let worker = rig.worker("", NOTE);
    for (id, priority) in [("a", "-10"), ("b", "0"), ("c", "-20"), ("d", "10")] {
        add(&rig, id, priority, &[("key", "k")]).await;
        rig.wait_state(id, State::Held).await;
    }
    worker.terminate().await;
    rig.write("ackline.toml", "queues.q = { priorities = true, ordered = true }");
    let _worker = rig.worker("", NOTE).started().await;
    add(&rig, "e", "50", &[("key", "k")]).await;
    rig.wait_state("e", State::Held).await;
    rig.admin.resume_key(QUEUE, "k").await.unwrap();
    rig.audit_first_attempts().await;
    assert_eq!(rig.lines("runs"), ["a", "b", "c", "d", "e"]);
}

#[tokio::test]
async fn an_urgent_job_does_not_wait_out_a_backlog_for_a_delayed_job_of_its_ordered_key() {
    let rig = sorted_rig("ordered = true").await;
    rig.xadd_numbered(10).await;
    rig.xadd(&[("key", "k"), ("delay", "1h")]).await;
    add(&rig, "urgent", "100", &[("key", "k")]).await;
    let _worker = rig.worker("--concurrency 1", NOTE);
    rig.wait_total("succeeded", 11).await;
    assert!(rig.lines("runs")[..2].contains(&"urgent".to_owned()), "{:?}", rig.lines("runs"));
}

#[tokio::test]
async fn a_held_job_that_becomes_urgent_is_the_next_to_start() {
    let rig = sorted_rig("per_key = 1").await;
    // Each run waits for a file of its own.
    let gated = format!(r#"{NOTE}; until [ -e "$ACKLINE_JOB_ID" -o -e go ]; do sleep 0.02; done"#);
    for (id, key) in [("a", "k"), ("b", "k"), ("c", "k"), ("x", "x"), ("y", "y"), ("z", "z")] {
        add(&rig, id, "0", &[("key", key)]).await;
    }
    rig.xadd_numbered(5).await;
    let _worker = rig.worker("--concurrency 2", &gated);
    rig.wait_lines("runs", 2).await;
    rig.write("a", "");
    rig.wait_lines("runs", 3).await;
    rig.admin.set_priority(QUEUE, "c", 100).await.unwrap();
    rig.write("x", "");
    rig.wait_lines("runs", 4).await;
    assert_eq!(rig.lines("runs")[3], "c");
    rig.write("go", "");
    rig.audit_first_attempts().await;
}

#[tokio::test]
async fn a_replacement_is_not_overtaken_by_the_more_urgent_job_that_it_replaces() {
    // The limit keeps the worker from taking both at once.
    let rig = sorted_rig("limit = 1").await;
    let _worker = busy_worker(&rig, "").await;
    add(&rig, "x", "50", &[("payload", "1")]).await;
    add(&rig, "x", "-50", &[("payload", "2"), ("ackline.replace", "true")]).await;
    assert_eq!(later_runs(&rig).await, ["x"]);
    assert_eq!(rig.success("x", 1).await, 2);
}

#[tokio::test]
async fn entries_that_end_as_they_are_sorted_leave_the_others_in_order() {
    let rig = Rig::start().await;
    rig.run("enqueue q --id low --priority -1").await.ok();
    add(&rig, "high", "1", &[]).await;
    add(&rig, "high", "2", &[]).await;
    add(&rig, "low", "3", &[("type", "conflicting")]).await;
    assert_eq!(waiting(&rig, 10).await, ["high", "low"]);
}

#[tokio::test]
async fn finishing_a_run_of_jobs_leaves_the_older_and_less_urgent_ones_between_them() {
    let rig = sorted_rig("").await;
    let job =
        |number: usize| vec![(PRIORITY, if number % 10 == 9 { "-1" } else { "1" }.to_owned())];
    rig.xadd_all((0..3000).map(job)).await;
    let nothing = ackline::Handler::raw(async |_| Ok(Vec::new()));
    rig.embed(ackline::Handlers::new().catch_all(nothing), |worker| worker.concurrency(100));
    rig.audit_first_attempts().await;
    assert_eq!(rig.total("trimmed").await, 0);
}

#[tokio::test]
async fn sorted_jobs_run_once_each_after_their_group_has_been_destroyed() {
    let rig = sorted_rig("").await;
    rig.admin.pause(QUEUE).await.unwrap();
    for (id, priority) in [("b", "1"), ("a", "2"), ("c", "-1")] {
        add(&rig, id, priority, &[]).await;
    }
    let _worker = rig.worker("--concurrency 1", NOTE).started().await;
    assert_eq!(waiting(&rig, 10).await, ["a", "b", "c"]);
    rig.redis::<()>(("XGROUP", "DESTROY", STREAM, "workers")).await;
    rig.admin.resume(QUEUE).await.unwrap();
    rig.audit_first_attempts().await;
    assert_eq!(rig.lines("runs"), ["a", "b", "c"]);
}

#[tokio::test]
async fn a_priority_that_is_not_valid_is_refused_or_makes_a_dead_job() {
    let (rig, why) = (Rig::start().await, "is not a whole number from -100 to 100");
    let _worker = rig.worker("", "cat");
    for value in ["101", "-101", "1.5", "high", "1e1", "0x10", "nan"] {
        let id = rig.xadd(&[(PRIORITY, value)]).await;
        assert!(rig.death(&id).await.contains(&format!("{PRIORITY}: \"{value}\" {why}")));
    }
    let refused = rig.client.enqueue(QUEUE, NewJob::raw("1").priority(120)).await.unwrap_err();
    assert!(refused.to_string().contains(why), "{refused}");
    rig.run("enqueue q 1 --priority -200").await.failed(2, why);
    rig.audit().await;
}

#[tokio::test]
async fn schedules_and_graph_steps_give_their_jobs_a_priority() {
    let rig = Rig::start().await;
    let config = r#"
        schedules.tick = { every = "1s", queue = "ticks", priority = -7 }
        handlers.flow.workflow.one = { queue = "steps", priority = 7 }
    "#;
    let _worker = rig.configured_worker("", config, &[]);
    rig.xadd(&[("type", "flow")]).await;
    for (queue, priority) in [("ticks", -7), ("steps", 7)] {
        until("its job", async || rig.admin.counts(queue).await.unwrap().waiting > 0).await;
        let runtime = format!("ackline:{{{queue}}}:runtime");
        assert!(rig.redis::<bool>(("HEXISTS", runtime, "sorts_until")).await, "it does not sort");
        let page = page_of(&rig, queue, None, 1).await;
        assert_eq!(
            rig.admin.job(queue, &page.items[0].id).await.unwrap().unwrap().priority,
            Some(priority)
        );
    }
}
