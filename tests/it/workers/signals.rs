//! The ways in which platforms stop a worker.

use rustix::process::{Pid, kill_process_group};

use crate::support::process::{Process, Signal};
use crate::support::{GATED, Rig};

async fn busy_worker(rig: &Rig, script: &str) -> Process {
    rig.xadd(&[("payload", "1"), ("max_attempts", "1")]).await;
    let worker = rig.worker("--grace 1h --lease 1h", script);
    rig.wait_lines("runs", 1).await;
    worker
}

#[tokio::test]
async fn each_stop_signal_and_its_echo_let_the_job_finish() {
    for signal in [Signal::TERM, Signal::INT, Signal::QUIT, Signal::HUP] {
        let rig = Rig::start().await;
        let worker = busy_worker(&rig, GATED).await;
        // Until the worker has taken the first, the kernel merges more with it.
        crate::support::until("an echo", async || {
            worker.signal(signal);
            worker.log().contains("repeated within a second")
        })
        .await;
        rig.write("go", "");
        worker.exit().await.ok();
        rig.audit_first_attempts().await;
        assert_eq!(rig.lines("runs").len(), 1, "{signal:?}");
    }
}

#[tokio::test]
async fn the_same_signal_a_while_later_hands_back_at_once() {
    let rig = Rig::start().await;
    let worker = busy_worker(&rig, GATED).await;
    worker.signal(Signal::TERM);
    worker.logged("taking no more jobs").await;
    rig.let_pass(1100).await;
    worker.terminate().await;
    assert_eq!(rig.counts().await.waiting, 1);
}

#[tokio::test]
async fn under_nohup_a_hangup_changes_nothing() {
    let rig = Rig::start().await;
    let mut command = rig.program("nohup");
    command.arg(env!("CARGO_BIN_EXE_ackline")).args("worker --queue q -- cat".split(' '));
    let worker = Process::spawn(&mut command).started().await;
    worker.signal(Signal::HUP);
    for payload in ["1", "2"] {
        rig.success(&rig.xadd(&[("payload", payload)]).await, 1).await;
    }
    assert!(!worker.log().contains("taking no more jobs"));
}

#[tokio::test]
async fn a_signal_to_the_whole_process_tree_spends_no_attempt() {
    let pool = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/pool.py");
    for (flags, script) in [
        ("", GATED.to_owned()),
        ("", format!("trap 'exit 143' TERM; {GATED}")),
        ("--pool", format!("exec python3 {pool} 1")),
    ] {
        let rig = Rig::start().await;
        rig.xadd(&[("type", "gated"), ("max_attempts", "1")]).await;
        let worker = rig.worker(
            &format!("--grace 1h --lease 1h --concurrency 1 {flags}"),
            &format!("echo $$ >> pids; {script}"),
        );
        rig.wait_lines("runs", 1).await;
        let group = Pid::from_raw(rig.lines("pids")[0].parse().unwrap()).unwrap();
        worker.signal(Signal::TERM);
        kill_process_group(group, Signal::TERM).unwrap();
        worker.exit().await.ok();
        assert_eq!((rig.counts().await.waiting, rig.total("dead").await), (1, 0), "{script}");
    }
}

#[tokio::test]
async fn a_program_that_is_killed_while_the_worker_goes_on_has_failed() {
    let rig = Rig::start().await;
    let _worker = rig.worker("--max-attempts 1", "kill $$");
    crate::support::assert_has(rig.death(&rig.xadd(&[("payload", "1")]).await).await, "signal 15");
}
