//! Jobs whose run is not repeated once it has been cut off.

use ackline::State;

use crate::support::process::Signal;
use crate::support::{GATED, QUEUE, Rig};

const ONCE: (&str, &str) = ("ackline.at_most_once", "true");

#[tokio::test]
async fn a_crash_or_a_shutdown_makes_it_dead_and_its_neighbour_runs_again() {
    for signal in [Signal::KILL, Signal::TERM] {
        let rig = Rig::start().await;
        let (once, other) = (rig.xadd(&[ONCE]).await, rig.xadd(&[("payload", "1")]).await);
        let first = rig.worker("--lease 1s --grace 500ms", GATED);
        rig.wait_lines("runs", 2).await;
        first.signal(signal);
        first.exit().await;
        rig.write("go", "");
        let _second = rig.worker("--lease 1s", GATED);
        assert!(rig.death(&once).await.contains("at_most_once"));
        rig.success(&other, 1).await;
        assert_eq!(rig.lines("runs").len(), 3);

        rig.admin.retry(QUEUE, &once).await.unwrap();
        rig.success(&once, 1).await;
    }
}

#[tokio::test]
async fn a_worker_that_only_snoozes_it_does_not_make_it_run_again() {
    let rig = Rig::start().await;
    let id = rig.xadd(&[("type", "charge")]).await;
    let mut first = rig.worker("--lease 1s --at-most-once", GATED);
    rig.wait_lines("runs", 1).await;
    first.kill();
    rig.write("ackline.toml", "handlers.other.exec = ['cat']");
    let stranger =
        crate::support::process::Process::spawn(&mut rig.ackline("worker --queue q --lease 1s"));
    rig.wait_state(&id, State::Retrying).await;
    stranger.terminate().await;
    let _heir = rig.worker("--at-most-once", GATED);
    assert!(rig.death(&id).await.contains("at_most_once"));
    assert_eq!(rig.lines("runs").len(), 1);
}

#[tokio::test]
async fn a_reported_failure_is_retried_and_a_timeout_is_not() {
    let rig = Rig::start().await;
    let script = r#"[ "$(cat)" = slow ] && sleep 60; [ "$ACKLINE_JOB_ATTEMPT" = 3 ]"#;
    let _worker = rig.worker("--backoff 0s --at-most-once", script);
    let slow = [("payload", "slow"), ("timeout", "100ms"), ("max_attempts", "2")];
    let ids = [
        rig.xadd(&[("payload", "flaky")]).await,
        rig.xadd(&slow).await,
        rig.xadd(&[&slow[..], &[("ackline.at_most_once", "false")]].concat()).await,
    ];
    rig.success(&ids[0], 3).await;
    assert_eq!(rig.outcome(&ids[1]).await["attempts"], 1);
    assert_eq!(rig.outcome(&ids[2]).await["attempts"], 2);
    assert!(
        !rig.redis::<bool>(&["HEXISTS", "ackline:{q}:notes", &format!("started:{}", ids[0])]).await
    );
}
