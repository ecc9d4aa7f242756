//! What a program or a sidecar is told of its job, and what is kept of what it prints.

use crate::support::mock::{Mock, answer};
use crate::support::process::Process;
use crate::support::{Rig, assert_has};

#[tokio::test]
async fn what_a_program_writes_to_stderr_is_logged_with_its_job_up_to_a_limit() {
    let rig = Rig::start().await;
    let id = rig.xadd(&[("id", "a")]).await;
    let worker = rig.worker("", r"printf 'first \033[31m\n' >&2; seq 2 5000 >&2");
    rig.success(&id, 1).await;
    let log = worker.terminate().await.stderr;
    assert_has(&log, r#"id="a" attempt=1}: stderr line="first \u{1b}[31m""#);
    assert!(log.contains(r#"line="1000""#) && !log.contains(r#"line="1001""#));
    assert_has(&log, "the rest of stderr is left out");
}

#[tokio::test]
async fn a_program_gets_the_metadata_and_its_time_left() {
    let rig = Rig::start().await;
    let id = rig
        .xadd(&[("payload", "1"), ("request-id", "r 1"), ("nul", "\0"), ("timeout", "1h")])
        .await;
    let script = r#"printf '[%s,"%s",%s]' "${ACKLINE_JOB_META:-0}" "$ACKLINE_JOB_META_REQUEST_ID" $ACKLINE_JOB_TIMEOUT_MS"#;
    let _worker = rig.worker("", script);
    let output = rig.success(&id, 1).await;
    assert_eq!(
        (&output[0], &output[1]),
        (&serde_json::json!({"request-id": "r 1", "nul": "\0"}), &"r 1".into())
    );
    assert!((300_001..=3_600_000).contains(&output[2].as_u64().unwrap()));
}

#[tokio::test]
async fn a_sidecar_gets_the_type_the_queue_the_key_and_its_time_left() {
    let (rig, api) = (Rig::start().await, Mock::start(|_| answer(200, &[], "")).await);
    rig.xadd(&[("type", "wélcome"), ("key", "acme"), ("timeout", "1m")]).await;
    let _worker = Process::spawn(&mut rig.ackline(&format!("worker --queue q --http {}", api.url)));
    let seen = api.wait_seen(1).await.remove(0);
    assert_eq!(
        ["ackline-job-type", "ackline-queue", "ackline-job-key"].map(|name| seen.header(name)),
        ["w%C3%A9lcome", "q", "acme"]
    );
    assert!((1..=60_000).contains(&seen.header("ackline-timeout-ms").parse::<u64>().unwrap()));
}

#[tokio::test]
async fn an_error_starts_with_its_message_keeps_both_ends_and_is_grouped_by_that_message() {
    let rig = Rig::start().await;
    let frames = "\tat com.example.Frame.run(Frame.java:1)\n".repeat(500);
    let node = |message| {
        format!(
            "/app/job.js:3\n  throw error;\n  ^\n\nError: {message}\n    at main (/app/job.js:3:9)\n\nNode.js v20.1.0\n"
        )
    };
    let python = |line| {
        format!(
            "Traceback (most recent call last):\n  File \"job.py\", in {line}\nKeyError: 'sku'\n"
        )
    };
    let cases = [
        (
            "stdout",
            "\nFatal error: Uncaught Exception: no user in job.php:3\nStack trace:\n#0 {main}\n"
                .to_owned(),
            "Fatal error: Uncaught Exception: no user in job.php:3",
        ),
        (
            "stderr",
            format!("java.lang.IllegalStateException: closed\n{frames}Caused by: the end\n"),
            "java.lang.IllegalStateException: closed",
        ),
        ("stderr", node("no such user"), "Error: no such user"),
        ("stderr", node("card declined"), "Error: card declined"),
        ("stderr", python("charge"), "KeyError: 'sku'"),
        ("stderr", python("refund"), "KeyError: 'sku'"),
    ];
    let _worker = rig
        .worker("", r#"if [ "$ACKLINE_JOB_TYPE" = stdout ]; then cat; else cat >&2; fi; exit 65"#);
    for (pipe, printed, headline) in &cases {
        let error = rig.death(&rig.xadd(&[("type", pipe), ("payload", printed)]).await).await;
        assert_eq!(error.lines().next().unwrap(), format!("exit status 65: {headline}"));
        assert_eq!(error.lines().last(), printed.lines().last());
    }
    assert_eq!(rig.redis::<u64>(&["ZCARD", "ackline:{q}:dead:groups"]).await, 5);
}

#[tokio::test]
async fn an_error_of_several_lines_is_shown_as_lines_with_its_escapes_made_harmless() {
    let rig = Rig::start().await;
    let id = rig.xadd(&[("payload", "Error: boom\r\n\tat one\n\x1b[2Jat two")]).await;
    let _worker = rig.worker("", "cat >&2; exit 65");
    rig.death(&id).await;
    for command in ["show", "wait"] {
        let shown = rig.run(&format!("job {command} q {id}")).await.stdout;
        assert_has(&shown, "    Error: boom\n        at one\n    \\u001b[2Jat two");
    }
}
