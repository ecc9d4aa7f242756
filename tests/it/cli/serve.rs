//! `ackline serve`.

use ackline::{NewJob, State};

use crate::support::mock::{Mock, answer};
use crate::support::process::Process;
use crate::support::proxy::Proxy;
use crate::support::web::Web;
use crate::support::{GATED, QUEUE, Rig, STREAM, assert_has, until};

async fn has_group(rig: &Rig, stream: &str) -> bool {
    rig.redis(&["EXISTS", stream]).await
        && !rig.redis::<Vec<redis::Value>>(&["XINFO", "GROUPS", stream]).await.is_empty()
}

#[tokio::test]
async fn it_creates_groups_for_declared_and_found_queues_and_again_when_redis_loses_them() {
    let rig = Rig::start().await;
    rig.write(
        "ackline.toml",
        "queues.declared.limit = 3\nhandlers.a.http.url = '{{ env.NOT_SET }}'",
    );
    let serve = Web::serve(&rig, "").await;
    for _ in 0..2 {
        rig.redis::<()>(&["XADD", "ackline:{raw}", "*", "a", "1"]).await;
        until("both groups", async || {
            has_group(&rig, "ackline:{declared}").await && has_group(&rig, "ackline:{raw}").await
        })
        .await;
        until("the limit", async || {
            rig.admin.queue("declared").await.unwrap().limits.limit == Some(3)
        })
        .await;
        assert_eq!(rig.admin.counts("raw").await.unwrap().waiting, 1);
        rig.redis::<()>("FLUSHALL").await;
    }
    serve.process.terminate().await;
}

#[tokio::test]
async fn two_replicas_promote_each_job_once_fire_each_tick_once_and_prune_by_the_workers_retention()
{
    let rig = Rig::start().await;
    let due = (rig.now().await + 4000).to_string();
    rig.xadd_all((0..300).map(|_| vec![("run_at", due.clone())])).await;
    rig.xadd(&[("delay", "bad")]).await;
    rig.worker("--stop-when-empty --dead-ttl 3s", "cat").exit().await.ok();
    rig.write(
        "ackline.toml",
        "worker.lease = '1s'\nschedules.s = { every = '1s', queue = 'ticks' }",
    );
    let _replicas = [Web::serve(&rig, "").await, Web::serve(&rig, "").await];
    until("the jobs to be due", async || rig.counts().await.scheduled == 0).await;
    rig.wait_total("dead_pruned", 1).await;
    assert_eq!(rig.counts().await.waiting + rig.total("succeeded").await, 300);
    until("three ticks", async || rig.admin.counts("ticks").await.unwrap().waiting >= 3).await;
    let ticks: Vec<(String, Vec<String>)> =
        rig.redis(&["XRANGE", "ackline:{ticks}", "-", "+"]).await;
    assert!(ticks.iter().map(|(_, fields)| fields.last()).is_sorted_by(|a, b| a < b), "{ticks:?}");
}

#[tokio::test]
async fn demand_is_the_work_that_could_run_now() {
    let rig = Rig::start().await;
    let serve = Web::serve(&rig, "").await;
    assert_eq!((serve.demand("unused").await, serve.get("/scale/a%20b").await.0), (0, 400));
    rig.admin.override_limits(QUEUE, &[ackline::Override::PerKey(Some(1))]).await.unwrap();
    for fields in [("delay", "7d"), ("key", "a"), ("key", "a")] {
        rig.xadd(&[fields]).await;
    }
    rig.xadd_numbered(9).await;
    let _worker = rig.worker("--concurrency 2", GATED);
    rig.wait_lines("runs", 2).await;
    for (command, demand) in [
        ("resume q", 10),
        ("set q --limit 5", 5),
        ("pause q", 2),
        ("resume q", 5),
        ("set q --rate 1/m", 3),
    ] {
        rig.run(&format!("queue {command}")).await.ok();
        assert_eq!(serve.demand(QUEUE).await, demand, "{command}");
    }
}

#[tokio::test]
async fn a_hold_brings_demand_to_zero_and_its_end_brings_it_back_with_no_worker_left() {
    for (status, config, demand) in
        [(429, "", 5), (500, "queues.q.breaker = { failures = 1, cooldown = '3s' }", 1)]
    {
        let (rig, api) = (
            Rig::start().await,
            Mock::start(move |_| answer(status, &[("retry-after", "3")], "")).await,
        );
        let serve = Web::serve(&rig, "").await;
        let first = rig.xadd_numbered(5).await.remove(0);
        let config = format!("handlers.'*'.http.url = '{}'\n{config}", api.url);
        rig.configured_worker("--max-jobs 1", &config, &[]).exit().await.ok();
        assert_eq!(serve.demand(QUEUE).await, 0);
        rig.wait_state(&first, State::Waiting).await;
        until("the hold to end", async || serve.demand(QUEUE).await == demand).await;
    }
}

#[tokio::test]
async fn near_miss_streams_are_counted_and_logged() {
    let rig = Rig::start().await;
    for key in [
        "ackline:emails",
        "laravel_database_ackline:{emails}",
        "ackline:{two words}",
        "unrelated",
        STREAM,
        "ackline:{q}:reply:me",
    ] {
        rig.redis::<()>(&["XADD", key, "*", "a", "1"]).await;
    }
    rig.redis::<()>(&["XADD", "staging:ackline:{q}", "*", "a", "1"]).await;
    rig.redis::<()>(&["XGROUP", "CREATE", "staging:ackline:{q}", "workers", "0"]).await;
    let serve = Web::serve(&rig, "").await;
    serve.wait_metric("ackline_near_miss_streams", 3.0).await;
    assert_has(serve.process.log(), "key=\"laravel_database_ackline:{emails}\"");
    rig.redis::<()>(&["DEL", "ackline:emails"]).await;
    serve.wait_metric("ackline_near_miss_streams", 2.0).await;
    assert_eq!(serve.process.log().matches("no worker will read").count(), 3);
}

#[tokio::test]
async fn without_redis_it_is_alive_but_not_ready_and_gives_no_demand() {
    let rig = Rig::start().await;
    let proxy = Proxy::to(rig.server.port).await;
    proxy.point_at(None);
    let serve = Web::serve(&rig, &format!("--redis {}", proxy.url())).await;
    rig.client.enqueue(QUEUE, NewJob::raw("1")).await.unwrap();
    for _ in 0..2 {
        serve.wait_status("/readyz", 503).await;
        assert_eq!((serve.get("/healthz").await.0, serve.get("/scale/q").await.0), (200, 503));
        assert_eq!(serve.metric("ackline_redis_up").await, Some(0.0));
        proxy.point_at(Some(rig.server.port));
        serve.wait_status("/readyz", 200).await;
        assert_eq!(serve.demand(QUEUE).await, 1);
        proxy.point_at(None);
    }
    let taken = format!("serve --listen {}", serve.url.trim_start_matches("http://"));
    rig.run(&taken).await.failed(2, "cannot listen on 127.0.0.1:");
}

#[tokio::test]
async fn jobs_for_later_are_set_aside_with_no_worker_and_run_once_when_they_are_due() {
    let rig = Rig::start().await;
    let _serve = Web::serve(&rig, "--queue q").await;
    let later = |number: u32| {
        vec![
            ("payload", number.to_string()),
            ("id", (number % 500).to_string()),
            ("delay", "7d".to_owned()),
        ]
    };
    let later = rig.xadd_all((0..600).map(later)).await;
    let soon = rig.xadd(&[("payload", "soon"), ("delay", "1s")]).await;
    until("all but the due one to be set aside", async || {
        let counts = rig.counts().await;
        (counts.scheduled, counts.waiting, counts.running) == (500, 1, 0)
    })
    .await;
    assert_eq!(rig.redis::<u64>(("XLEN", STREAM)).await, 1);
    assert_eq!((rig.total("duplicates").await, rig.admin.workers().await.unwrap().len()), (100, 0));

    let _worker = rig.worker("", "cat");
    assert_eq!(rig.success(&soon, 1).await, "soon");
    rig.run(&format!("job retry q {}", later[7])).await.ok();
    assert_eq!(rig.success(&later[7], 1).await, 7);
}

#[tokio::test]
async fn a_port_alone_means_both_versions_of_ip() {
    let rig = Rig::start().await;
    let serve = Web::of(Process::spawn(&mut rig.ackline("serve --listen :0"))).await;
    let port: u16 = serve.url.rsplit(':').next().unwrap().parse().unwrap();
    for host in ["127.0.0.1", "::1"] {
        let has_address = std::net::TcpListener::bind((host, 0)).is_ok();
        assert_eq!(std::net::TcpStream::connect((host, port)).is_ok(), has_address, "{host}");
    }
}

#[tokio::test]
async fn a_worker_that_cannot_publish_its_deletion_cost_says_so_once_and_works() {
    let rig = Rig::start().await;
    let mut command = rig.ackline("worker --queue q --pod-deletion-cost -- cat");
    let worker = Process::spawn(command.env_remove("KUBERNETES_SERVICE_HOST"));
    rig.success(&rig.xadd(&[("payload", "1")]).await, 1).await;
    assert_eq!(worker.log().matches("without a pod deletion cost").count(), 1);
}
