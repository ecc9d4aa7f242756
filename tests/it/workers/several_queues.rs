//! A worker with several queues.

use ackline::NewJob;

use crate::support::Rig;
use crate::support::process::Process;

async fn fill(rig: &Rig, queue: &str, jobs: usize) {
    rig.client.enqueue_all(queue, (0..jobs).map(|_| NewJob::raw("1"))).await.unwrap();
}

fn worker(rig: &Rig, flags: &str) -> Process {
    Process::spawn(
        rig.ackline(&format!("worker {flags} -- sh -c"))
            .arg("echo $ACKLINE_JOB_QUEUE >> runs; until [ -e go ]; do sleep 0.02; done"),
    )
}

#[tokio::test]
async fn in_strict_order_a_new_critical_job_goes_before_the_backlog() {
    let rig = Rig::start().await;
    fill(&rig, "low", 3).await;
    fill(&rig, "default", 2).await;
    let _worker = worker(&rig, "--concurrency 1 --queue critical --queue default --queue low");
    rig.wait_lines("runs", 1).await;
    fill(&rig, "critical", 2).await;
    let workers = ("ZRANGE", "ackline:{critical}:workers", 0, -1, "WITHSCORES");
    crate::support::wait::heartbeats(1, async || rig.redis(workers).await).await;
    rig.write("go", "");
    assert_eq!(
        rig.wait_lines("runs", 7).await,
        ["default", "critical", "critical", "default", "low", "low", "low"]
    );
}

#[tokio::test]
async fn weights_share_the_starts_and_an_empty_queue_leaves_its_share_to_the_others() {
    for concurrency in [1, 8] {
        let rig = Rig::start().await;
        rig.write("go", "");
        fill(&rig, "a", 200).await;
        fill(&rig, "b", 200).await;
        let flags = format!("--concurrency {concurrency} --queue a:3,b:1,empty:9 --max-jobs 120");
        worker(&rig, &flags).exit().await.ok();
        let of_a = rig.lines("runs").iter().filter(|queue| *queue == "a").count();
        assert!((84..=96).contains(&of_a), "{of_a} of 120 at concurrency {concurrency}");
    }
}

#[tokio::test]
async fn queues_share_the_workers_slots() {
    let rig = Rig::start().await;
    let _worker = worker(&rig, "--concurrency 3 --queue a b").started().await;
    fill(&rig, "b", 2).await;
    rig.wait_lines("runs", 2).await;
    fill(&rig, "a", 5).await;
    rig.wait_lines("runs", 3).await;
    let running = async |queue| rig.admin.counts(queue).await.unwrap().running;
    assert_eq!((running("a").await, running("b").await), (1, 2));
}
