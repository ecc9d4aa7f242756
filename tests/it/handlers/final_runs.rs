//! What a program needs to stand in for another framework: its own retries, ids that are not unique, and final runs.

use ackline::{Running, State};
use serde_json::json;

use super::pool::pool;
use crate::support::process::Process;
use crate::support::{QUEUE, Rig, until};

fn worker(rig: &Rig) -> Process {
    let options = json!({ "final_run": true, "max_attempts": 1, "kill_after": "0s" });
    rig.write("hello", json!({ "options": { "*": options } }).to_string());
    pool(rig, "--concurrency 1", 1)
}

#[tokio::test]
async fn a_program_hears_of_a_death_that_it_has_not_reported() {
    let rig = Rig::start().await;
    let _worker = worker(&rig);
    let slow = rig.xadd(&[("type", "deaf"), ("timeout", "200ms")]).await;
    assert!(rig.death(&slow).await.starts_with("timed out"));
    rig.write("crash", "");
    rig.write("again", "");
    let crashing = rig.xadd(&[("type", "crash")]).await;
    assert!(rig.death(&crashing).await.contains("about to crash"));
    assert_eq!(rig.outcome(&crashing).await["attempts"], 2);
    rig.write("again", "");
    rig.death(&rig.xadd(&[("type", "crash"), ("ackline.at_most_once", "true")]).await).await;

    let failure = json!({ "op": "fail", "error": { "class": "KeyError", "message": "flour", "trace": "line 3" } });
    let reported = rig.xadd(&[("type", "send"), ("payload", &failure.to_string())]).await;
    let outcome = rig.outcome(&reported).await;
    let parts = ["error_class", "error_message", "error_trace"].map(|part| outcome[part].clone());
    assert_eq!(parts, ["KeyError", "flour", "line 3"]);
    assert_eq!(rig.lines("ends"), ["timeout", "crash", "crash", "cut_off"]);
    assert_eq!(rig.lines("runs").len(), 5);
}

#[tokio::test]
async fn a_cancel_or_a_clear_gives_a_final_run_to_the_jobs_that_ask_for_one() {
    let rig = Rig::start().await;
    let _worker = worker(&rig);
    let add = async |when| {
        rig.xadd(&[("type", "gated"), ("delay", "1h"), ("ackline.final_run", when)]).await
    };
    let (running, waiting) = (
        rig.xadd(&[("type", "gated"), ("ackline.final_run", "cancel")]).await,
        add("cancel").await,
    );
    rig.wait_lines("runs", 1).await;
    for id in [&waiting, &running] {
        rig.admin.cancel(QUEUE, id).await.unwrap();
    }
    rig.wait_state(&running, State::Cancelled).await;
    rig.wait_state(&waiting, State::Cancelled).await;
    assert_eq!(rig.lines("ends"), ["cancelled"; 2]);

    let ids = [add("cancel").await, add("clear").await];
    assert_eq!(rig.admin.clear_queue(QUEUE, Running::Leave, drop).await.unwrap().cancelled, 2);
    for id in &ids {
        rig.wait_state(id, State::Cancelled).await;
    }
    assert_eq!((rig.lines("ends").len(), rig.lines("runs").len()), (3, 1));
}

#[tokio::test]
async fn a_replacement_does_not_take_the_place_of_a_cancelled_job() {
    let rig = Rig::start().await;
    rig.admin.pause_key(QUEUE, "k").await.unwrap();
    let _worker = worker(&rig);
    let job = [("id", "x"), ("key", "k"), ("type", "describe")];
    rig.xadd(&[&job[..], &[("ackline.final_run", "cancel")]].concat()).await;
    rig.wait_state("x", State::Held).await;
    rig.admin.cancel(QUEUE, "x").await.unwrap();
    rig.xadd(&[&job[..], &[("ackline.replace", "true")]].concat()).await;
    until("the replacement", async || {
        rig.counts().await.held == 2 || rig.total("superseded").await > 0
    })
    .await;
    rig.admin.resume_key(QUEUE, "k").await.unwrap();
    rig.wait_total("succeeded", 1).await;
    assert_eq!(
        (rig.lines("ends"), rig.total("cancelled").await),
        (vec!["cancelled".to_owned()], 1)
    );
}

#[tokio::test]
async fn a_handler_without_final_runs_is_not_run_for_a_cancelled_job() {
    let rig = Rig::start().await;
    let id = rig.xadd(&[("ackline.final_run", "cancel")]).await;
    rig.admin.cancel(QUEUE, &id).await.unwrap();
    let _worker = rig.worker("", "echo >> runs");
    rig.wait_state(&id, State::Cancelled).await;
    assert!(rig.lines("runs").is_empty());
}

#[tokio::test]
async fn a_job_that_is_not_unique_runs_although_its_id_is_taken() {
    let rig = Rig::start().await;
    for (job_type, payload) in [("a", "1"), ("a", "2"), ("b", "3")] {
        rig.xadd(&[
            ("id", "same"),
            ("ackline.unique", "false"),
            ("type", job_type),
            ("payload", payload),
        ])
        .await;
    }
    let _worker = rig.worker("", "cat");
    assert_eq!(rig.success("same", 1).await, 1);
    until("all three", async || rig.total("succeeded").await == 3).await;
    rig.drained().await;
    assert_eq!(rig.total("duplicates").await, 0);
}

#[tokio::test]
async fn a_program_may_take_what_is_left_of_the_grace_to_exit() {
    let rig = Rig::start().await;
    rig.write("mode", "tidy");
    let worker = pool(&rig, "--concurrency 1", 1);
    rig.success(&rig.xadd(&[("type", "any")]).await, 1).await;
    worker.terminate().await.ok();
    assert_eq!(rig.lines("exits").len(), 1);
}

#[tokio::test]
async fn a_job_that_is_put_back_keeps_its_place_and_holds_its_queue() {
    let rig = Rig::start().await;
    let snooze = json!({ "op": "snooze", "delay": "1m", "front": true, "throttle": true });
    let first = rig.xadd(&[("type", "send"), ("payload", &snooze.to_string())]).await;
    let second = rig.xadd(&[("type", "any")]).await;
    let _worker = worker(&rig);
    rig.wait_lines("runs", 1).await;
    for id in [&first, &second] {
        rig.wait_state(id, State::Waiting).await;
    }
    rig.admin.resume(QUEUE).await.unwrap();
    let runs = rig.wait_lines("runs", 2).await;
    assert_eq!(runs[0], runs[1]);
    assert!(rig.admin.job(QUEUE, &first).await.unwrap().unwrap().history.is_empty());
}

#[tokio::test]
async fn a_deleted_job_with_an_id_of_its_own_is_gone() {
    let rig = Rig::start().await;
    for id in ["waiting", "cancelled"] {
        rig.xadd(&[("id", id)]).await;
    }
    rig.admin.cancel(QUEUE, "cancelled").await.unwrap();
    for id in ["waiting", "cancelled"] {
        rig.admin.delete(QUEUE, id).await.unwrap();
        assert!(rig.admin.job(QUEUE, id).await.unwrap().is_none());
    }
}

#[tokio::test]
async fn a_program_can_hear_what_redis_has_made_of_each_run() {
    let rig = Rig::start().await;
    rig.write("hello", json!({ "settled": true }).to_string());
    let _worker = pool(&rig, "--concurrency 1 --backoff 1h --pool-max-jobs 1", 1);
    let endings = [
        json!({ "op": "done" }),
        json!({ "op": "fail" }),
        json!({ "op": "fail", "permanent": true }),
    ];
    for (index, ending) in endings.iter().enumerate() {
        let id = rig.xadd(&[("type", "send"), ("payload", &ending.to_string())]).await;
        let told = rig.wait_lines("settled", index + 1).await;
        assert_eq!(rig.admin.job(QUEUE, &id).await.unwrap().unwrap().state.as_str(), told[index]);
    }
    assert_eq!(rig.lines("settled"), ["succeeded", "retrying", "dead"]);
}
