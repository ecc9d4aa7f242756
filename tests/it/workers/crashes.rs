//! Workers that are killed, frozen or blocked.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use ackline::{Handler, Handlers, State, Worker};

use crate::support::process::{Signal, state_of};
use crate::support::{GATED, QUEUE, Rig, STREAM, assert_has, until};

#[tokio::test]
async fn a_thousand_jobs_survive_workers_that_are_killed_again_and_again() {
    let rig = Rig::start().await;
    let (flags, script) = ("--lease 2s --max-attempts 1", "sleep 0.05; cat");
    rig.xadd_numbered(1000).await;
    let _survivor = rig.worker(flags, script);
    for kill in 1..=4 {
        let mut victim = rig.worker(flags, script);
        victim.logged("job succeeded").await;
        rig.wait_total("succeeded", kill * 100).await;
        victim.kill();
    }
    for (number, outcome) in rig.audit_first_attempts().await.iter().enumerate() {
        assert_eq!(outcome["output"], number);
    }
    assert!(rig.total("reclaimed").await > 0);
}

#[tokio::test]
async fn at_the_default_settings_a_killed_workers_job_restarts_within_ten_seconds() {
    let rig = Rig::start().await;
    let id = rig.xadd(&[("payload", "1")]).await;
    let mut victim = rig.worker("", GATED);
    rig.wait_lines("runs", 1).await;
    let _heir =
        rig.embed(Handlers::new().catch_all(Handler::raw(async |_| Ok(vec![]))), |worker| worker);
    victim.kill();
    let killed_at = rig.now().await;
    let finished_at: jiff::Timestamp =
        rig.outcome(&id).await["finished_at"].as_str().unwrap().parse().unwrap();
    let took = finished_at.as_millisecond() - killed_at as i64;
    assert!((5000..10_000).contains(&took), "{took} ms by Redis's clock");
    rig.audit_first_attempts().await;
}

#[tokio::test]
async fn the_outcome_of_a_worker_that_lost_its_job_is_discarded() {
    for ending in ["echo old", "exit 1"] {
        let rig = Rig::start().await;
        let id = rig.xadd(&[("payload", "new")]).await;
        let old = rig.worker(
            "--lease 1s --concurrency 1",
            &format!("echo $$ > old; until [ -e end ]; do sleep 0.05; done; {ending}"),
        );
        let program = rig.wait_lines("old", 1).await.remove(0);
        old.signal(Signal::STOP);
        let _new = rig.worker("--lease 2s", GATED);
        rig.wait_lines("runs", 1).await;
        let owner = rig.wait_state(&id, State::Running).await.worker;
        rig.write("end", "");
        until("the old program to end", async || state_of(&program) == Some('Z')).await;
        old.signal(Signal::CONT);
        old.logged("had lost").await;
        old.terminate().await;

        let job = rig.wait_state(&id, State::Running).await;
        assert_eq!((job.worker, job.attempts, rig.result(&id).await), (owner, 0, None));
        rig.write("go", "");
        assert_eq!(rig.audit_first_attempts().await[0]["output"], "new");
    }
}

#[tokio::test]
async fn a_worker_stops_a_handler_whose_job_it_has_lost() {
    let rig = Rig::start().await;
    let id = rig.xadd(&[("payload", "1")]).await;
    let old = rig.worker("--lease 1s", "echo $$ > old; sleep 100");
    let program = rig.wait_lines("old", 1).await.remove(0);
    old.signal(Signal::STOP);
    let _new = rig.worker("--lease 2s", GATED);
    rig.wait_lines("runs", 1).await;
    let owner = rig.wait_state(&id, State::Running).await.worker;
    old.signal(Signal::CONT);
    until("the old program to be stopped", async || state_of(&program).is_none()).await;
    assert_eq!(rig.wait_state(&id, State::Running).await.worker, owner);
    rig.write("go", "");
    rig.audit_first_attempts().await;
}

#[tokio::test]
async fn a_handler_that_blocks_every_thread_for_ten_leases_runs_once() {
    let rig = Rig::start().await;
    let (runs, (release, released)) =
        (Arc::new(AtomicUsize::new(0)), std::sync::mpsc::channel::<()>());
    let (counter, released) = (runs.clone(), Arc::new(std::sync::Mutex::new(released)));
    let blocking = Handler::raw(move |_| {
        counter.fetch_add(1, SeqCst);
        _ = released.lock().unwrap().recv();
        async { Ok(vec![]) }
    });
    let worker = Worker::new(rig.server.url(), Handlers::new().catch_all(blocking)).queue(QUEUE);
    let worker = worker.lease(Duration::from_secs(1)).max_jobs(1);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    std::thread::spawn(move || runtime.block_on(worker.run()));
    rig.xadd(&[("payload", "1")]).await;
    until("the job to start", async || runs.load(SeqCst) == 1).await;
    let _rival = rig.worker("--lease 1s", "echo ran >> runs").started().await;
    rig.wait_heartbeats(40).await;
    drop(release);
    rig.audit_first_attempts().await;
    assert_eq!(
        (runs.load(SeqCst), rig.lines("runs").len(), rig.total("reclaimed").await),
        (1, 0, 0)
    );
}

#[tokio::test]
async fn a_worker_holds_only_what_it_runs_so_newcomers_get_work() {
    let rig = Rig::start().await;
    rig.xadd_numbered(20).await;
    let _first = rig.worker("--concurrency 1", GATED);
    rig.wait_lines("runs", 1).await;
    assert_eq!((rig.counts().await.running, rig.counts().await.waiting), (1, 19));
    let _others = [rig.worker("--concurrency 2", GATED), rig.worker("--concurrency 3", GATED)];
    rig.wait_lines("runs", 6).await;
    rig.wait_running(6).await;
    rig.write("go", "");
    rig.audit_first_attempts().await;
    assert_eq!(rig.lines("runs").len(), 20);
}

#[tokio::test]
async fn a_job_that_kills_its_worker_dies_and_its_neighbours_do_not() {
    let rig = Rig::start().await;
    let killer = rig.xadd(&[("type", "killer")]).await;
    let healthy = rig.xadd_numbered(9).await;
    let script = r#"[ "$ACKLINE_JOB_TYPE" = killer ] && { echo >> kills; sleep 0.1; kill -9 $PPID; }; sleep 0.6"#;
    let mut worker = rig.worker("--lease 1s", script);
    until("every job to end", async || {
        if worker.has_exited() {
            worker = rig.worker("--lease 1s", script);
        }
        rig.redis::<u64>(&["XLEN", STREAM]).await == 0
    })
    .await;
    assert_has(rig.death(&killer).await, "keeps killing its worker");
    let kills = rig.lines("kills").len();
    assert!(
        (5..=8).contains(&kills),
        "2 to be a suspect, up to 3 to be alone, and max_crashes: {kills}"
    );
    for id in &healthy {
        rig.success(id, 1).await;
    }
    rig.audit().await;
}

#[tokio::test]
async fn two_hundred_workers_come_and_go_and_only_the_living_stay_listed() {
    let rig = Rig::start().await;
    let (flags, script) = ("--lease 1s --concurrency 1 --max-crashes 1000", "sleep 0.03");
    for _ in 0..50 {
        rig.xadd_numbered(8).await;
        let mut wave = Vec::from([(); 4].map(|()| rig.worker(flags, script)));
        for worker in &wave {
            worker.logged("worker started").await;
        }
        wave.drain(..2).for_each(|mut worker| worker.kill());
        for worker in wave {
            worker.terminate().await;
        }
    }
    // Suspects go first, so one job can be caught in kill after kill.
    let _last = rig.worker("--lease 1s --max-crashes 1000", script);
    let outcomes = rig.audit_first_attempts().await;
    assert!(
        outcomes.iter().map(|outcome| outcome["worker"].to_string()).collect::<HashSet<_>>().len()
            > 20
    );
    let listed = async || {
        rig.redis::<Vec<redis::Value>>(&["XINFO", "CONSUMERS", STREAM, "workers"]).await.len()
    };
    let registered = async || rig.redis::<usize>(&["ZCARD", &format!("{STREAM}:workers")]).await;
    until("the dead to be removed", async || listed().await <= 1 && registered().await == 1).await;
}

#[tokio::test]
async fn workers_with_one_host_name_and_pid_are_different_consumers() {
    let rig = Rig::start().await;
    let ids = rig.xadd_numbered(2).await;
    for _ in 0..2 {
        let handlers = Handlers::new().catch_all(Handler::raw(async |_| Ok(vec![])));
        Worker::new(rig.server.url(), handlers).queue(QUEUE).max_jobs(1).run().await.unwrap();
    }
    assert_ne!(rig.outcome(&ids[0]).await["worker"], rig.outcome(&ids[1]).await["worker"]);
}

#[tokio::test]
async fn a_worker_with_a_short_lease_leaves_alone_the_jobs_of_one_with_a_long_lease() {
    let rig = Rig::start().await;
    rig.xadd(&[("payload", "1")]).await;
    let _slow = rig.worker("--lease 30s", GATED);
    rig.wait_lines("runs", 1).await;
    let _quick = rig.worker("--lease 500ms", GATED).started().await;
    // The slow worker's heartbeats are four of the quick one's leases apart.
    rig.wait_heartbeats(2).await;
    rig.write("go", "");
    rig.audit_first_attempts().await;
    assert_eq!(rig.lines("runs").len(), 1);
}

#[tokio::test]
async fn a_worker_with_a_long_lease_does_not_delay_the_recovery_of_others_jobs() {
    let rig = Rig::start().await;
    rig.xadd(&[("payload", "1")]).await;
    let mut victim = rig.worker("--lease 1s", GATED);
    rig.wait_lines("runs", 1).await;
    let _slow = rig.worker("--lease 1h", "cat").started().await;
    victim.kill();
    let _quick = rig.worker("--lease 1s", "cat");
    rig.audit_first_attempts().await;
}

#[tokio::test]
async fn a_delayed_job_whose_reader_died_is_scheduled_and_has_no_crash_in_its_history() {
    let rig = Rig::start().await;
    let id = rig.xadd(&[("delay", "7d")]).await;
    rig.redis::<()>(&["XGROUP", "CREATE", STREAM, "workers", "0"]).await;
    rig.redis::<()>(&["XREADGROUP", "GROUP", "workers", "dead", "STREAMS", STREAM, ">"]).await;
    rig.worker("--lease 1s --stop-when-empty", "cat").exit().await.ok();
    let job = rig.admin.job(QUEUE, &id).await.unwrap().unwrap();
    assert_eq!((job.state, job.history.len()), (State::Scheduled, 0));
    assert_eq!(rig.total("reclaimed").await, 1);
}
