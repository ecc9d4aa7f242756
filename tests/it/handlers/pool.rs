//! Pool handlers, with a program that speaks the protocol by itself. clients/conformance tests the libraries.

use std::collections::BTreeSet;

use ackline::State;
use serde_json::json;

use crate::support::process::{Process, Signal, wait_dead};
use crate::support::web::Web;
use crate::support::{QUEUE, Rig, assert_has, until};

const PROGRAM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/pool.py");

pub fn pool(rig: &Rig, flags: &str, slots: usize) -> Process {
    Process::spawn(
        rig.ackline(&format!("worker --queue {QUEUE} {flags} --pool -- python3"))
            .arg(PROGRAM)
            .arg(slots.to_string()),
    )
}

async fn add(rig: &Rig, job_type: &str) -> String {
    rig.xadd(&[("type", job_type)]).await
}

#[tokio::test]
async fn as_many_processes_start_as_fill_the_slots_and_they_exit_with_the_worker() {
    for (slots, processes) in [(1, 4), (3, 2), (100, 1)] {
        let rig = Rig::start().await;
        rig.xadd_all((0..30).map(|_| vec![("type", "gated".to_owned())])).await;
        let worker = pool(&rig, "--concurrency 4", slots);
        rig.wait_lines("runs", 4).await;
        rig.write("go", "");
        rig.audit_first_attempts().await;
        worker.terminate().await;
        assert_eq!((rig.lines("starts").len(), rig.lines("exits").len()), (processes, processes));
    }
}

#[tokio::test]
async fn a_run_has_the_job_and_only_the_workers_user_can_reach_the_socket() {
    let rig = Rig::start().await;
    let payload = "{\n  \"big\": 9007199254740993,\r\n  \"text\": \"a\\nb\"\n}";
    let fields = [
        ("type", "describe"),
        ("id", "a"),
        ("key", "k"),
        ("payload", payload),
        ("tenant", "x"),
        ("timeout", "1h"),
        ("max_attempts", "3"),
    ];
    let (id, binary) =
        (rig.xadd(&fields).await, rig.xadd(&[("type", "describe"), ("payload", "not JSON")]).await);
    let _worker = pool(&rig, "--concurrency 1", 1);
    let run = rig.success(&id, 1).await;
    let expected = json!({
        "id": "a", "queue": "q", "key": "k", "attempt": 1, "max_attempts": 3, "meta": {"tenant": "x"}, "checkpoint": null,
        "payload": {"big": 9007199254740993_u64, "text": "a\nb"}, "folder_mode": 0o700,
    });
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(name, value)| assert_eq!(run[name], *value, "{name}"));
    assert!((1..=3_600_000).contains(&run["timeout_ms"].as_u64().unwrap()));
    assert_eq!(rig.success(&binary, 1).await["payload_base64"], "bm90IEpTT04=");
}

#[tokio::test]
async fn long_lines_pass_both_ways_and_so_does_one_that_comes_with_the_hello() {
    let rig = Rig::start().await;
    rig.write("mode", "hasty");
    let worker = pool(&rig, "--concurrency 1", 1);
    worker.logged("behind the hello").await;
    for size in [10, 20_000, 10] {
        let message = json!({"op": "done", "output": "é".repeat(size)});
        let id = rig.xadd(&[("type", "send"), ("payload", &message.to_string())]).await;
        assert_eq!(rig.success(&id, 1).await, message["output"]);
    }
}

#[tokio::test]
async fn each_ending_of_a_run_has_its_effect() {
    let rig = Rig::start().await;
    let _worker = pool(&rig, "--concurrency 1", 1);
    let send = async |message: serde_json::Value| {
        rig.xadd(&[("type", "send"), ("payload", &message.to_string())]).await
    };
    let error = json!({"class": "KeyError", "message": "sku", "trace": "line 1"});
    assert_eq!(
        rig.death(&send(json!({"op": "fail", "permanent": true, "error": error})).await).await,
        "KeyError: sku\n\nline 1"
    );
    for (message, attempts) in
        [(json!({"op": "fail", "retry_in": "2h"}), 1), (json!({"op": "snooze", "delay": "2h"}), 0)]
    {
        let job = rig.wait_state(&send(message).await, State::Retrying).await;
        let wait = crate::support::ms_of(&job.due_at.into()) - rig.now().await;
        assert!(job.attempts == attempts && wait > 3_600_000, "{wait}");
    }
    assert_has(rig.death(&send(json!({"op": "fail", "retry_in": "soon"})).await).await, "retry_in");

    let follow_up = |fields| json!({"op": "done", "output_base64": "/w==", "follow_ups": [{"queue": "next", "fields": fields}]});
    assert_eq!(
        rig.outcome(&send(follow_up(json!({"payload": "1"}))).await).await["output_base64"],
        "/w=="
    );
    assert_has(
        rig.death(&send(follow_up(json!({"delay": "soon"}))).await).await,
        "a follow-up job is refused",
    );
    assert_eq!(rig.admin.counts("next").await.unwrap().waiting, 1);
}

#[tokio::test]
async fn progress_and_logs_show_and_a_checkpoint_outlasts_a_deploy_and_a_crash() {
    for is_killed in [false, true] {
        let rig = Rig::start().await;
        let id = add(&rig, "resumable").await;
        let mut first = pool(&rig, "--concurrency 1 --grace 2s --lease 2s", 1);
        rig.wait_lines("saved", 1).await;
        until("its progress", async || {
            rig.wait_state(&id, State::Running).await.progress_json() == Some(r#"{"page": 1}"#)
        })
        .await;
        first
            .logged(&format!(r#"id="{id}" type="resumable" attempt=1}}: log line="on page 1""#))
            .await;
        if is_killed {
            first.kill();
        } else {
            first.terminate().await;
            assert_eq!(rig.lines("reasons"), ["shutdown"]);
        }
        let _second = pool(&rig, "--concurrency 1 --lease 2s", 1);
        assert_eq!(rig.success(&id, 1).await, json!({"page": 1}));
    }
}

#[tokio::test]
async fn a_timeout_cancels_and_then_kills_and_the_neighbours_spend_no_attempt() {
    let rig = Rig::start().await;
    let neighbour = add(&rig, "gated").await;
    let deaf = rig.xadd(&[("type", "deaf"), ("timeout", "3s"), ("max_attempts", "1")]).await;
    let _worker = pool(&rig, "--concurrency 2 --kill-after 2s", 2);
    wait_dead(&rig.wait_lines("pids", 2).await).await;
    assert_eq!(rig.lines("reasons")[0], "timeout");
    rig.write("go", "");
    assert_has(rig.death(&deaf).await, "timed out");
    wait_dead(&rig.lines("pids")).await;
    rig.success(&neighbour, 1).await;
}

#[tokio::test]
async fn a_job_that_blocks_its_process_is_the_only_one_to_time_out() {
    let rig = Rig::start().await;
    let _worker = pool(&rig, "--concurrency 2 --kill-after 1s --max-attempts 1", 2);
    let neighbour = rig.xadd(&[("type", "polite"), ("timeout", "6s")]).await;
    rig.wait_lines("runs", 1).await;
    let blocker = rig.xadd(&[("type", "blocking"), ("timeout", "8s")]).await;
    rig.wait_lines("starts", 2).await;
    rig.write("go", "");
    rig.success(&neighbour, 1).await;
    assert_has(rig.death(&blocker).await, "timed out");
}

#[tokio::test]
async fn waiting_for_a_process_to_start_spends_no_attempt() {
    let rig = Rig::start().await;
    rig.write("mode", "slow");
    rig.xadd_numbered(3).await;
    let _worker = pool(&rig, "--concurrency 1 --pool-max-jobs 1 --timeout 2s --max-attempts 1", 1);
    rig.audit_first_attempts().await;
}

#[tokio::test]
async fn stdin_is_empty_and_a_crash_is_not_put_down_to_what_an_earlier_job_printed() {
    let rig = Rig::start().await;
    let worker = pool(&rig, "--concurrency 1 --max-attempts 1", 1);
    assert_eq!(rig.success(&add(&rig, "stdin").await, 1).await, 0);
    add(&rig, "noisy").await;
    worker.logged("of an earlier job").await;
    rig.write("crash", "");
    rig.write("go", "");
    let error = rig.death(&add(&rig, "crash").await).await;
    assert!(error.ends_with("about to crash") && !error.contains("earlier"), "{error}");
}

#[tokio::test]
async fn of_the_jobs_in_a_process_that_crashes_only_the_culprit_spends_an_attempt() {
    let rig = Rig::start().await;
    let culprit = add(&rig, "crash").await;
    let others = rig.xadd_all((0..15).map(|_| vec![("type", "gated".to_owned())])).await;
    let _worker = pool(&rig, "--concurrency 16 --max-attempts 1", 16);
    rig.wait_lines("runs", 16).await;
    rig.write("crash", "");
    rig.wait_lines("starts", 3).await;
    rig.write("go", "");
    assert_has(rig.death(&culprit).await, "killed by signal 9");
    assert_has(rig.death(&culprit).await, "about to crash");
    for id in &others {
        rig.success(id, 1).await;
    }
}

#[tokio::test]
async fn a_process_is_replaced_after_so_many_jobs_or_past_a_size_or_when_it_asks() {
    let rig = Rig::start().await;
    rig.xadd_numbered(9).await;
    let worker = pool(&rig, "--concurrency 1 --pool-max-jobs 3", 1);
    let pids: BTreeSet<_> =
        rig.audit_first_attempts().await.iter().map(|outcome| outcome["output"].as_u64()).collect();
    assert_eq!(pids.len(), 3);
    worker.terminate().await;

    let _worker = pool(&rig, "--concurrency 1 --pool-max-memory 64MiB", 1);
    let grown = rig.success(&add(&rig, "grow").await, 1).await;
    until("it to exit", async || rig.lines("exits").contains(&grown.to_string())).await;
    let successor = rig.success(&add(&rig, "pid").await, 1).await;
    assert_ne!(successor, grown);

    rig.xadd(&[("type", "send"), ("payload", r#"{"op":"done","retire":true}"#)]).await;
    assert_ne!(rig.success(&add(&rig, "pid").await, 1).await, successor);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_exit_is_noticed_behind_an_open_socket_and_the_last_line_counts_however_long() {
    let rig = Rig::start().await;
    let _worker = pool(&rig, "--concurrency 1 --max-attempts 1", 1);
    let last = rig.xadd(&[("type", "last"), ("payload", "30000000")]).await;
    assert_eq!(rig.success(&last, 1).await, 1);
    assert_has(rig.death(&add(&rig, "orphaning").await).await, "exit status 3");
    wait_dead(&rig.lines("pids")).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn no_process_outlives_a_killed_worker_even_behind_a_wrapper() {
    let rig = Rig::start().await;
    add(&rig, "deaf").await;
    let script = format!("python3 {PROGRAM} 1; true");
    let worker =
        Process::spawn(rig.ackline("worker --queue q --concurrency 1 --pool -- sh -c").arg(script));
    let pids = rig.wait_lines("pids", 2).await;
    worker.signal(Signal::KILL);
    wait_dead(&pids).await;
}

#[tokio::test]
async fn a_broken_program_is_named_and_restarted_and_costs_no_attempt() {
    for (mode, error) in [
        (
            "exit",
            "ended before it said hello, with exit status 1: ImportError: no module named app",
        ),
        ("mute", "did not say hello"),
        ("newer", "its hello does not have"),
        ("garble", "broke the protocol: expected ident"),
        ("endless", "a line is over 64 MiB"),
    ] {
        let rig = Rig::start().await;
        rig.write("mode", mode);
        rig.xadd_numbered(3).await;
        let flags = "--concurrency 1 --max-attempts 1 --pool-start-timeout 5s --listen 127.0.0.1:0";
        let worker = Web::of(pool(&rig, flags, 1)).await;
        worker.process.logged(error).await;
        worker.wait_status("/readyz", 503).await;
        rig.write("mode", "");
        rig.audit_first_attempts().await;
        worker.wait_status("/readyz", 200).await;
    }
}

#[tokio::test]
async fn a_broken_pool_holds_up_no_other_handler_and_an_unlisted_type_is_snoozed() {
    let rig = Rig::start().await;
    rig.write("mode", "picky");
    let config = format!(
        "handlers.broken.pool = ['false']\nhandlers.'*'.pool = ['python3', '{PROGRAM}', '4']"
    );
    let (broken, unlisted, known) =
        (add(&rig, "broken").await, add(&rig, "other").await, add(&rig, "known").await);
    let _worker = rig.configured_worker("--concurrency 2", &config, &[]);
    rig.success(&known, 1).await;
    for (id, reason) in [(broken, "before it said hello"), (unlisted, "no handler for the type")] {
        let job = rig.wait_state(&id, State::Retrying).await;
        assert!(job.attempts == 0 && job.history[0].error.contains(reason), "{job:?}");
    }
}

#[tokio::test]
async fn reload_replaces_the_processes_when_a_source_file_changes() {
    let rig = Rig::start().await;
    let running = add(&rig, "gated").await;
    let _worker = pool(&rig, "--concurrency 2 --reload", 2);
    rig.wait_lines("runs", 1).await;
    rig.write("tasks.py", "");
    let starts = rig.wait_lines("starts", 2).await;
    assert_eq!(rig.success(&add(&rig, "pid").await, 1).await.to_string(), starts[1]);
    rig.write("go", "");
    assert_eq!(rig.success(&running, 1).await.to_string(), starts[0]);
    rig.run("worker --queue q --reload -- cat").await.failed(2, "--reload restarts a pool handler");
}

#[tokio::test]
async fn a_value_that_the_json_library_refuses_harms_only_its_job() {
    let rig = Rig::start().await;
    let (worker, value) =
        (pool(&rig, "--concurrency 1", 1), r#"[{"$serde_json::private::RawValue": "1"}]"#);
    let send = async |message: String| rig.xadd(&[("type", "send"), ("payload", &message)]).await;
    let checkpoint =
        send(format!(r#"{{"op": "checkpoint", "request": 1, "value": {value}}}"#)).await;
    assert_has(rig.death(&checkpoint).await, "cannot be stored");
    let outcome = rig.outcome(&send(format!(r#"{{"op": "done", "output": {value}}}"#)).await).await;
    assert_eq!(
        (&outcome["state"], &outcome["output_truncated"]),
        (&json!("succeeded"), &json!(true))
    );
    assert!(!worker.terminate().await.stderr.contains("broke the protocol"));

    let _worker = rig.worker("", "cat");
    assert_has(
        rig.outcome(&rig.xadd(&[("payload", value)]).await).await["output_error"].to_string(),
        "RawValue",
    );
}
