//! A job's own backoff, and a timeout of `none`.

use ackline::State;

use crate::support::Rig;

#[tokio::test]
async fn a_jobs_backoff_goes_before_the_handlers_list_and_cap() {
    let rig = Rig::start().await;
    let _worker = rig.worker("--retry-delays 5h", "exit 1");
    for (flags, minutes) in
        [("", 300..=300), ("--backoff 2h", 90..=120), ("--backoff 2h --max-backoff 20m", 15..=20)]
    {
        let id = rig.run(&format!("enqueue q 1 {flags}")).await.ok().stdout;
        let job = rig.wait_state(id.trim(), State::Retrying).await;
        let time = |text: &str| text.parse::<jiff::Timestamp>().unwrap().as_second() as f64;
        let wait = (time(&job.due_at.unwrap()) - time(&job.history[0].at)) / 60.0;
        assert!(minutes.contains(&(wait.round() as u32)), "{flags}: {wait}");
    }
}

#[tokio::test]
async fn a_timeout_of_none_is_no_limit_and_a_long_one_is_warned_of() {
    let rig = Rig::start().await;
    let worker = rig.worker("--timeout none", "echo $ACKLINE_JOB_TIMEOUT_MS");
    for fields in [&[("payload", "1")], &[("timeout", "None")]] {
        let left = rig.success(&rig.xadd(fields).await, 1).await;
        assert!(left.as_u64().unwrap() > 99 * 365 * 86_400_000);
    }
    assert!(!worker.log().contains("grace"));
    rig.xadd(&[("timeout", "2m")]).await;
    worker.logged("timeout (2m) is longer than the worker's grace (25s)").await;
}
