//! Redis's clock steps back, as it does in a failover to a host whose clock is behind.

use std::collections::BTreeSet;
use std::process::Command;

use ackline::{NewJob, State};

use crate::support::local::Local;
use crate::support::{GATED, QUEUE, Rig, assert_has, until, within};

#[tokio::test]
#[cfg_attr(not(all(target_os = "linux", target_env = "gnu")), ignore = "needs glibc")]
async fn after_the_clock_steps_back_reclaiming_and_rates_go_on_and_no_tick_repeats() {
    let mut rig = Rig::on(Local::start(&[]).await.into()).await;
    rig.write(
        "ackline.toml",
        "queues.q.rate = '20/s'\nschedules.s = { every = '1s', queue = 'ticks' }",
    );
    let id = rig.xadd(&[("payload", "1")]).await;
    let mut victim = rig.worker("--lease 1s", GATED);
    rig.wait_lines("runs", 1).await;
    until("two ticks", async || rig.admin.counts("ticks").await.unwrap().waiting >= 2).await;
    victim.kill();
    rig.redis::<()>("SAVE").await;
    let (source, library) = (
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/clock_behind.rs"),
        rig.path("clock.so"),
    );
    let build = Command::new("rustc")
        .args([source, "--edition=2024", "--crate-type=cdylib", "-o"])
        .arg(&library)
        .status();
    assert!(build.unwrap().success());
    rig.server.local().restart_with(&[("LD_PRELOAD", library.to_str().unwrap())]).await;

    let _worker = rig.worker("--lease 1s", "cat");
    assert_eq!(
        within("the reclaimed job", rig.client.wait(QUEUE, &id)).await.unwrap().state,
        State::Succeeded
    );
    for _ in 0..3 {
        within("a job under the rate", rig.client.enqueue_and_wait(QUEUE, NewJob::raw("2")))
            .await
            .unwrap();
    }
    let ticks: Vec<(String, Vec<String>)> =
        rig.server.local().call(&["XRANGE", "ackline:{ticks}", "-", "+"]).await;
    assert_eq!(ticks.iter().map(|tick| &tick.1).collect::<BTreeSet<_>>().len(), ticks.len());
    assert_has(rig.run("doctor").await.stdout, "clock stepped back by");
}
