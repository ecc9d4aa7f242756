//! A worker's own fault is not its jobs'.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;

use crate::support::gauge::Gauge;
use crate::support::process::Process;
use crate::support::web::Web;
use crate::support::{Rig, until};

const HANDS_BACK: &str = "this worker cannot start jobs";

#[tokio::test]
async fn a_worker_without_file_descriptors_spends_no_attempt_and_recovers() {
    for is_exec in [true, false] {
        let (rig, gauge) = (Rig::start().await, Gauge::start().await);
        gauge.flow(true);
        let start = || match is_exec {
            true => rig.worker("--max-attempts 1", "cat"),
            false => gauge.worker(&rig, "--max-attempts 1", ""),
        };
        let starved = start().started().await;
        until("it to wait", async || rig.statistic("blocked_clients:").await == 1).await;
        let usual = starved.limit_files(Some(3));
        rig.xadd_numbered(100).await;
        starved.logged(HANDS_BACK).await;
        let healthy = start();
        rig.audit_first_attempts().await;

        healthy.terminate().await;
        starved.limit_files(usual);
        rig.xadd_numbered(20).await;
        rig.audit_first_attempts().await;
    }
}

#[tokio::test]
async fn a_worker_whose_program_cannot_be_started_is_not_ready_until_it_can() {
    let rig = Rig::start().await;
    let set_mode =
        |mode| std::fs::set_permissions(rig.path("job"), PermissionsExt::from_mode(mode)).unwrap();
    std::fs::copy(which::which("cat").unwrap(), rig.path("job")).unwrap();
    set_mode(0o755);
    let command =
        &mut rig.ackline("worker --queue q --listen 127.0.0.1:0 --max-attempts 1 -- ./job");
    let worker = Web::of(Process::spawn(command)).await;
    worker.wait_status("/readyz", 200).await;
    set_mode(0o644);
    rig.xadd_numbered(20).await;
    worker.wait_status("/readyz", 503).await;
    assert_eq!(worker.get("/readyz").await.1, "handlers cannot be started\n");
    set_mode(0o755);
    rig.audit_first_attempts().await;
    worker.wait_status("/readyz", 200).await;
}

#[tokio::test]
async fn a_log_that_nobody_reads_stops_neither_jobs_nor_the_shutdown() {
    let rig = Rig::start().await;
    let (process, pipe) =
        Process::piped(&mut rig.ackline("worker --queue q --listen 127.0.0.1:0 -- cat"));
    let mut log = BufReader::new(pipe).lines();
    let url =
        log.find_map(|line| Some(line.unwrap().split_once("listening on ")?.1.to_owned())).unwrap();
    let worker = Web { process, url };
    // Each is dead at once, which takes a line.
    rig.xadd_all((0..10_000).map(|_| vec![("delay", "soon".to_owned())])).await;
    rig.drained().await;
    rig.success(&rig.xadd(&[("payload", "1")]).await, 1).await;
    assert!(worker.metric("ackline_log_lines_dropped_total").await.unwrap() > 0.0);
    worker.process.terminate().await;
}
