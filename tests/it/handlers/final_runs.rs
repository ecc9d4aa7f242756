//! What a program needs to stand in for another framework: its own retries, ids that are not unique, and final runs.

use ackline::{Running, State};
use serde_json::json;

use super::pool::pool;
use crate::support::process::Process;
use crate::support::{QUEUE, Rig, assert_has, until};

fn worker(rig: &Rig) -> Process {
    let options = json!({ "final_run": true, "max_attempts": 1, "kill_after": "0s" });
    let types = ["crash", "deaf", "gated", "send"].map(|name| (name.to_owned(), options.clone()));
    rig.write("hello", json!({ "options": serde_json::Map::from_iter(types) }).to_string());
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
    let parts =
        json!({ "error_class": "KeyError", "error_message": "flour", "error_trace": "line 3" });
    assert_has(&rig.outcome(&reported).await, parts);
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
    rig.admin.clear_queue(QUEUE, Running::Leave, drop).await.unwrap();
    for id in &ids {
        rig.wait_state(id, State::Cancelled).await;
    }
    assert_eq!((rig.lines("ends").len(), rig.lines("runs").len()), (3, 1));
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
    assert_eq!((rig.total("duplicates").await, rig.counts().await), (0, Default::default()));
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
