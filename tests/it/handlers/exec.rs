//! The exec handler.

use ackline::{Job, NewJob};
use serde_json::json;

use crate::support::process::{Signal, state_of, wait_dead};
use crate::support::{QUEUE, Rig, assert_has, until};

/// Ignores SIGTERM, as do its child and its grandchild. All three note their pids.
const STUBBORN: &str = "trap '' TERM; echo $$ >> pids; sh -c 'sleep 300 & echo $! >> pids; wait' & echo $! >> pids; wait";

#[tokio::test]
async fn the_program_gets_the_job_in_its_environment_and_no_shell_reads_it() {
    let rig = Rig::start().await;
    let id = rig.xadd(&[("id", "$(touch hit); `touch hit`"), ("type", "t"), ("key", "acme")]).await;
    let _worker = rig.worker("", "env | grep ^ACKLINE_JOB_ | sort");
    let output = rig.success(&id, 1).await;
    let lines: Vec<&str> = output.as_str().unwrap().lines().collect();
    for line in ["ATTEMPT=1", &format!("ID={id}"), "KEY=acme", "QUEUE=q", "TYPE=t"] {
        assert!(lines.contains(&format!("ACKLINE_JOB_{line}").as_str()), "{lines:?}");
    }
    assert_has(output.as_str().unwrap(), "ACKLINE_JOB_IDEMPOTENCY_KEY=ackline:q:");
    assert!(!rig.path("hit").exists());
}

#[tokio::test]
async fn the_exit_status_decides() {
    let rig = Rig::start().await;
    let _worker = rig.worker("--max-attempts 2 --backoff 1ms", r#"echo why >&2; eval "$(cat)""#);
    for (payload, error, attempts) in [
        ("exit 65", "exit status 65: why", 1),
        ("exit 7", "exit status 7: why", 2),
        ("kill -9 $$", "killed by signal 9: why", 2),
    ] {
        let id = rig.xadd(&[("payload", payload)]).await;
        assert_eq!(rig.death(&id).await, error);
        assert_eq!(rig.outcome(&id).await["attempts"], attempts);
    }
}

#[tokio::test]
async fn messagepack_reaches_the_program_as_json() {
    #[derive(serde::Serialize)]
    struct Resize {
        width: u64,
    }
    impl Job for Resize {
        const TYPE: &str = "resize";
    }
    let rig = Rig::start().await;
    let _worker = rig.worker("", "cat");
    let id =
        rig.client.enqueue(QUEUE, NewJob::msgpack(&Resize { width: u64::MAX })).await.unwrap().id;
    assert_eq!(rig.success(&id, 1).await, json!({"width": u64::MAX}));
    let nested: String = rig
        .redis((
            "XADD",
            "ackline:{q}",
            "*",
            "encoding",
            "msgpack",
            "payload",
            &[0x91_u8; 100_000][..],
        ))
        .await;
    assert_has(rig.death(&nested).await, "payload: not MessagePack");
}

#[tokio::test]
async fn nothing_outlives_a_timeout() {
    let rig = Rig::start().await;
    let id = rig.xadd(&[("timeout", "1s"), ("max_attempts", "1")]).await;
    let _worker = rig.worker("--kill-after 200ms", STUBBORN);
    let pids = rig.wait_lines("pids", 3).await;
    assert_has(rig.death(&id).await, "timed out after 1s");
    wait_dead(&pids).await;
    until("the worker to reap its own child", async || state_of(&pids[0]).is_none()).await;
}

#[tokio::test]
async fn nothing_outlives_a_shutdown_or_the_programs_own_exit() {
    let rig = Rig::start().await;
    let id = rig.xadd(&[("payload", "1")]).await;
    let worker = rig.worker("--grace 1s", STUBBORN);
    let pids = rig.wait_lines("pids", 3).await;
    worker.terminate().await;
    wait_dead(&pids).await;

    let _worker = rig.worker("", "sleep 300 & echo $! > left; echo done");
    assert_eq!(rig.success(&id, 1).await, "done\n");
    wait_dead(&rig.lines("left")).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_program_dies_with_its_worker() {
    let rig = Rig::start().await;
    rig.xadd(&[("payload", "1")]).await;
    let worker = rig.worker("", "trap '' TERM; echo $$ >> pids; exec sleep 300");
    let pids = rig.wait_lines("pids", 1).await;
    worker.signal(Signal::KILL);
    wait_dead(&pids).await;
}

#[tokio::test]
async fn five_megabytes_hang_no_program_however_it_treats_its_pipes() {
    let rig = Rig::start().await;
    let payload = "x".repeat(5_000_000);
    let script = r#"case $ACKLINE_JOB_TYPE in echo) cat;; deaf) echo ok;; flood) cat >&2; echo end >&2; exit 65;; esac"#;
    let _worker = rig.worker("", script);
    let add = async |kind| rig.xadd(&[("type", kind), ("payload", &payload)]).await;
    let echoed = rig.outcome(&add("echo").await).await;
    assert!(echoed["output_truncated"] == true && echoed["output"].is_null());
    assert_eq!(rig.success(&add("deaf").await, 1).await, "ok\n");
    let error = rig.death(&add("flood").await).await;
    assert!(
        error.starts_with("exit status 65: xxx")
            && error.ends_with("xend")
            && error.len() < 20 << 10
    );
}

#[tokio::test]
async fn a_program_never_runs_without_its_metadata_or_with_one_field_in_place_of_another() {
    let rig = Rig::start().await;
    let _worker = rig.worker("", "printf %s ${ACKLINE_JOB_META_A_B-unset}");
    let large = rig.xadd(&[("payload", "1"), ("a-b", &"x".repeat(65 << 10))]).await;
    assert_has(rig.death(&large).await, "metadata is over 64 KiB");
    assert_eq!(
        rig.success(&rig.xadd(&[("payload", "1"), ("a-b", "x"), ("a_b", "y")]).await, 1).await,
        "unset"
    );
}
