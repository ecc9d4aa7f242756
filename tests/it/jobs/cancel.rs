//! `job cancel` and `job retry`.

use ackline::{Cancellation, State};

use crate::support::process::state_of;
use crate::support::{GATED, QUEUE, Rig, assert_has};

#[tokio::test]
async fn a_job_can_be_cancelled_in_every_unfinished_state() {
    let rig = Rig::start().await;
    rig.write("ackline.toml", "queues.q.per_key = 1");
    let retrying = rig.xadd(&[("type", "fails")]).await;
    let scheduled = rig.xadd(&[("delay", "1h"), ("id", "later"), ("reply_to", "me")]).await;
    let (running, held) = (rig.xadd(&[("key", "a")]).await, rig.xadd(&[("key", "a")]).await);
    let _worker = rig.worker(
        "--backoff 5m",
        r#"[ "$ACKLINE_JOB_TYPE" = fails ] && exit 1; echo $$ >> pids; exec sleep 300"#,
    );
    for (id, state) in
        [(&retrying, State::Retrying), (&scheduled, State::Scheduled), (&held, State::Held)]
    {
        rig.wait_state(id, state).await;
    }
    let program = rig.wait_lines("pids", 1).await.remove(0);
    rig.admin.pause(QUEUE).await.unwrap();
    let waiting = rig.xadd(&[("payload", "1")]).await;
    for id in [&retrying, &scheduled, &held, &waiting] {
        assert_eq!(rig.run(&format!("job cancel q {id}")).await.ok().stdout, "Cancelled.\n");
    }
    assert_eq!(rig.admin.cancel(QUEUE, &running).await.unwrap(), Cancellation::Stopping);

    let outcomes = rig.audit().await;
    assert!(outcomes.iter().all(|outcome| outcome["state"] == "cancelled"), "{outcomes:?}");
    assert_eq!(
        outcomes.iter().map(|outcome| &outcome["attempts"]).collect::<Vec<_>>(),
        [1, 0, 1, 0, 0]
    );
    assert_eq!((state_of(&program), rig.lines("pids").len()), (None, 1));
    assert_eq!(rig.redis::<u64>(&["XLEN", "ackline:{q}:reply:me"]).await, 1);
    rig.run(&format!("job cancel q {running}")).await.failed(1, "has already ended as cancelled");
    rig.run("job cancel q nobody").await.failed(1, "has no job nobody");
}

#[tokio::test]
async fn an_entry_that_no_worker_has_read_is_cancelled_by_its_id_and_a_later_job_with_it_runs() {
    let rig = Rig::start().await;
    rig.xadd(&[("id", "a"), ("payload", "first")]).await;
    assert_has(rig.run("job cancel q a").await.ok().stdout, "Cancelled.");
    let _worker = rig.worker("--lease 1s", "cat >> runs");
    assert_eq!(rig.outcome("a").await["state"], "cancelled");
    rig.xadd(&[("id", "a"), ("payload", "second")]).await;
    rig.audit().await;
    assert_eq!(rig.lines("runs"), ["second"]);
}

#[tokio::test]
async fn a_cancel_outlasts_the_crash_or_the_failure_of_the_run() {
    let rig = Rig::start().await;
    let id = rig.xadd(&[("payload", "1")]).await;
    let mut victim = rig.worker("--lease 2s", GATED);
    rig.wait_lines("runs", 1).await;
    victim.kill();
    assert_eq!(rig.admin.cancel(QUEUE, &id).await.unwrap(), Cancellation::Stopping);
    // This one cancels its own job, and fails before a heartbeat can tell it so.
    let cancels_itself = format!(
        "echo >> runs; {} job cancel q $ACKLINE_JOB_ID; exit 1",
        env!("CARGO_BIN_EXE_ackline")
    );
    let _worker = rig.worker("--lease 2s", &cancels_itself);
    rig.xadd(&[("payload", "2")]).await;
    assert!(rig.audit().await.iter().all(|outcome| outcome["state"] == "cancelled"));
    assert_eq!(rig.lines("runs").len(), 2);
}

#[tokio::test]
async fn job_retry_runs_a_scheduled_retrying_or_dead_job_now() {
    let rig = Rig::start().await;
    let jobs = [
        (("delay", "7d"), State::Scheduled),
        (("payload", "1"), State::Retrying),
        (("payload", "65"), State::Dead),
    ];
    let _worker = rig.worker("--backoff 1h --max-backoff 1h", "[ -e mended ] || exit $(cat)");
    let mut ids = Vec::new();
    for (field, state) in jobs {
        ids.push(rig.wait_state(&rig.xadd(&[field]).await, state).await.id);
    }
    rig.write("mended", "");
    for id in &ids {
        rig.run(&format!("job retry q {id}")).await.ok();
    }
    assert!(rig.audit().await.iter().all(|outcome| outcome["state"] == "succeeded"));
    rig.run(&format!("job retry q {}", ids[0])).await.failed(1, "is succeeded");
}

#[tokio::test]
async fn an_id_that_was_cancelled_before_any_worker_read_it_can_be_used_again() {
    let rig = Rig::start().await;
    for id in ["by-client", "by-xadd", "twice"] {
        rig.xadd(&[("id", id), ("payload", "1")]).await;
        assert!(matches!(rig.admin.cancel(QUEUE, id).await.unwrap(), Cancellation::Cancelled));
    }
    rig.run("enqueue q 2 --id by-client").await.ok();
    rig.accept("by-client");
    rig.xadd(&[("id", "by-xadd"), ("payload", "2")]).await;
    rig.xadd(&[("id", "twice"), ("payload", "1")]).await;
    rig.admin.cancel(QUEUE, "twice").await.unwrap();
    rig.run("enqueue q 2 --id twice").await.ok();
    rig.accept("twice");
    let _worker = rig.worker("", "tee -a runs; echo >> runs");
    for outcome in rig.audit_first_attempts().await {
        assert_eq!(outcome["output"], 2);
    }
    assert_eq!(rig.lines("runs").concat(), "222");
}
