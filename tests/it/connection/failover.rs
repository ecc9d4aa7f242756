//! A Redis that freezes, dies, goes silent or is replaced.

use std::collections::HashMap;
use std::process::Command;

use ackline::{Admin, Client, NewJob};
use testcontainers::core::WaitFor;
use testcontainers::runners::AsyncRunner;
use testcontainers::{GenericImage, ImageExt};

use crate::support::local::Local;
use crate::support::process::{Process, Signal};
use crate::support::proxy::Proxy;
use crate::support::server::{address_of, image};
use crate::support::web::Web;
use crate::support::{GATED, QUEUE, Rig, eventually, until, within};

const QUICK_SYNC: [&str; 2] = ["--repl-diskless-sync-delay", "0"];

#[tokio::test]
async fn freezing_redis_for_three_seconds_and_then_thirty_costs_no_job_its_lease() {
    let (mut rig, clock) = (Rig::on(Local::start(&[]).await.into()).await, Rig::start().await);
    rig.xadd_numbered(6).await;
    let _workers = [(); 3].map(|()| rig.worker("--concurrency 3", GATED));
    rig.wait_lines("runs", 6).await;
    for ms in [3000, 30_000] {
        rig.server.local().signal(Signal::STOP);
        clock.let_pass(ms).await;
        rig.server.local().signal(Signal::CONT);
        rig.wait_heartbeats(3).await;
    }
    rig.write("go", "");
    rig.audit_first_attempts().await;
    assert_eq!((rig.lines("runs").len(), rig.total("reclaimed").await), (6, 0));
}

#[tokio::test]
async fn connections_that_go_silent_are_replaced_and_readiness_shows_the_gap() {
    let rig = Rig::start().await;
    let proxy = Proxy::to(rig.server.port).await;
    let worker =
        Web::of(rig.worker(&format!("--listen 127.0.0.1:0 --redis {}", proxy.url()), "cat")).await;
    worker.wait_status("/readyz", 200).await;
    proxy.swallow(Some("\r\n"));
    rig.xadd(&[("payload", "1")]).await;
    worker.wait_status("/readyz", 503).await;
    proxy.swallow(None);
    worker.wait_status("/readyz", 200).await;
    rig.audit_first_attempts().await;

    // With only the blocking reads silent, each heartbeat still looks for work.
    let blocked =
        async || rig.redis::<String>(&["INFO", "clients"]).await.contains("blocked_clients:1");
    until("it to block", &blocked).await;
    proxy.swallow(Some("BLOCK"));
    until("the reads to vanish", async || {
        rig.redis::<String>(&["INFO", "clients"]).await.contains("blocked_clients:0")
    })
    .await;
    proxy.swallow(None);
    rig.success(&rig.xadd(&[("payload", "2")]).await, 1).await;
    until("new connections to block", blocked).await;
}

#[tokio::test]
async fn every_loop_moves_to_the_new_primary_though_the_old_sockets_stay_open() {
    let (mut old, mut new) = (
        Rig::on(Local::start(&QUICK_SYNC).await.into()).await,
        Rig::on(Local::start(&QUICK_SYNC).await.into()).await,
    );
    new.server.local().follow(old.server.port).await;
    let proxy = Proxy::to(old.server.port).await;
    let _worker = old.worker(&format!("--redis {} --lease 3s", proxy.url()), GATED);
    let client = Client::connect(proxy.url()).await.unwrap();
    let running = new.accept(&client.enqueue(QUEUE, NewJob::raw("1")).await.unwrap().id);
    new.wait_running(1).await;

    new.redis::<()>(&["REPLICAOF", "NO", "ONE"]).await;
    old.server.local().follow(new.server.port).await;
    proxy.redirect(new.server.port);
    new.accept(
        &client
            .enqueue(QUEUE, NewJob::raw("2").delay(std::time::Duration::from_secs(1)))
            .await
            .unwrap()
            .id,
    );
    new.wait_heartbeats(2).await;
    old.write("go", "");
    within("the outcome", client.wait(QUEUE, &running)).await.unwrap();
    new.audit_first_attempts().await;
    assert_eq!(old.lines("runs").len(), 2);
}

#[tokio::test]
async fn every_job_in_the_aof_finishes_after_redis_is_killed_under_load() {
    let (rig, mut server) =
        (Rig::start().await, Local::start(&["--appendonly", "yes", "--appendfsync", "no"]).await);
    let client = Client::connect(server.url()).await.unwrap();
    let jobs = client
        .enqueue_all(QUEUE, (0..900).map(|number| NewJob::raw(number.to_string())))
        .await
        .unwrap();
    let _workers =
        [(); 2].map(|()| rig.worker(&format!("--redis {}", server.url()), "sleep 0.02; cat"));
    for kill in 1..=3 {
        within("progress", client.wait(QUEUE, &jobs[kill * 200].id)).await.unwrap();
        server.restart().await;
    }
    for (number, job) in jobs.iter().enumerate() {
        assert_eq!(
            within("an outcome", client.wait(QUEUE, &job.id))
                .await
                .unwrap()
                .output::<usize>()
                .unwrap(),
            number
        );
    }
    assert_eq!(Admin::from(&client).counts(QUEUE).await.unwrap().totals["succeeded"], 900);
}

fn sentinel_config(host: &str, port: u16) -> String {
    format!(
        "sentinel monitor main {host} {port} 2\nsentinel down-after-milliseconds main 2000\nsentinel failover-timeout main 5000\n"
    )
}

/// A job that is running across the failover, and one that is added after it, both end once.
async fn survives(rig: &Rig, url: &str, failover: impl Future<Output = ()>) {
    let worker = rig.worker(&format!("--redis {url}"), GATED);
    let client = eventually("the Sentinels", async || Client::connect(url).await.ok())
        .await
        .wait_for_replicas(1);
    let before = NewJob::raw("1").id("before");
    until("a replica to have it", async || {
        client.enqueue(QUEUE, before.clone()).await.unwrap().durability
            == Some(ackline::Durability::Confirmed)
    })
    .await;
    rig.wait_lines("runs", 1).await;
    failover.await;
    worker.logged("the Sentinels name a new primary").await;
    rig.write("go", "");
    rig.run(&format!("enqueue q 2 --wait --redis {url}")).await.ok();
    assert_eq!(
        within("the outcome", client.wait(QUEUE, "before")).await.unwrap().output_json(),
        "1"
    );
    assert_eq!(
        rig.run(&format!("queue show q --json --redis {url}")).await.json()["counts"]["totals"]["succeeded"],
        2
    );
}

#[tokio::test]
async fn sentinel_moves_everyone_off_a_primary_that_still_answers() {
    let (rig, primary, replica) =
        (Rig::start().await, Local::start(&QUICK_SYNC).await, Local::start(&QUICK_SYNC).await);
    replica.follow(primary.port).await;
    let (sentinel, gone) = (
        Local::start_with(&sentinel_config("127.0.0.1", primary.port), &["--sentinel"]).await,
        Proxy::to(0).await,
    );
    gone.point_at(None);
    let url = |name| {
        format!("redis+sentinel://127.0.0.1:{},127.0.0.1:{}/{name}/2", gone.port(), sentinel.port)
    };
    let failover = until("a failover", async || {
        sentinel.try_call::<()>(&["SENTINEL", "FAILOVER", "main"]).await.is_ok()
    });
    survives(&rig, &url("main"), failover).await;
    rig.run(&format!("migrate --redis redis+sentinel://127.0.0.1:{}/other", sentinel.port))
        .await
        .failed(2, "do not name a primary \"other\"");
}

#[tokio::test]
async fn the_first_job_after_a_planned_failover_goes_to_the_new_primary() {
    let (old, new) = (Local::start(&QUICK_SYNC).await, Local::start(&QUICK_SYNC).await);
    new.follow(old.port).await;
    let sentinel =
        Local::start_with(&sentinel_config("127.0.0.1", old.port), &["--sentinel"]).await;
    let url = format!("redis+sentinel://127.0.0.1:{}/main", sentinel.port);
    let client = Client::connect(url).await.unwrap();
    until("a failover", async || {
        // A client that has been idle would ask the Sentinels first.
        client.enqueue("other", NewJob::raw("1")).await.unwrap();
        let clients: String = sentinel.call(&["CLIENT", "LIST"]).await;
        clients.contains(" sub=2 ")
            && sentinel.try_call::<()>(&["SENTINEL", "FAILOVER", "main"]).await.is_ok()
    })
    .await;
    until("its end", async || {
        let primary: HashMap<String, String> = sentinel.call(&["SENTINEL", "MASTER", "main"]).await;
        primary["port"] == new.port.to_string()
    })
    .await;
    client.enqueue(QUEUE, NewJob::raw("1")).await.unwrap();
    assert_eq!(new.call::<u64>(&["XLEN", crate::support::STREAM]).await, 1);
}

#[tokio::test]
async fn a_client_that_was_idle_through_a_failover_does_not_write_to_the_old_primary() {
    let (rig, old, new) = (Rig::start().await, Local::start(&[]).await, Local::start(&[]).await);
    let sentinel =
        Local::start_with(&sentinel_config("127.0.0.1", old.port), &["--sentinel"]).await;
    let client = Client::connect(format!("redis+sentinel://127.0.0.1:{}/main", sentinel.port))
        .await
        .unwrap();
    sentinel.call::<()>(&["SENTINEL", "REMOVE", "main"]).await;
    sentinel.call::<()>(("SENTINEL", "MONITOR", "main", "127.0.0.1", new.port, 1)).await;
    rig.let_pass(5500).await;
    client.enqueue(QUEUE, NewJob::raw("1")).await.unwrap();
    let length = async |server: &Local| server.call::<u64>(&["XLEN", crate::support::STREAM]).await;
    assert_eq!((length(&old).await, length(&new).await), (0, 1));
}

#[test_with::no_env(ACKLINE_TEST_LACKS_DOCKER)]
#[tokio::test]
#[cfg(target_os = "linux")]
async fn sentinel_replaces_a_primary_that_is_cut_off_from_its_network() {
    let (name, tag) = image().expect("this test needs Docker");
    let (rig, network) = (Rig::start().await, format!("ackline-test-{:08x}", fastrand::u32(..)));
    let start = async |config: String, flag: &str, ready: &str| {
        let request = GenericImage::new(name, tag)
            .with_wait_for(WaitFor::message_on_stdout(ready))
            .with_network(&network);
        let request = request
            .with_copy_to("/data/redis.conf", format!("protected-mode no\n{config}").into_bytes());
        request
            .with_cmd(
                ["redis-server", "/data/redis.conf"].into_iter().chain(flag.split_terminator(' ')),
            )
            .start()
            .await
            .unwrap()
    };
    let primary = start("repl-diskless-sync-delay 0".into(), "", "Ready to accept").await;
    let _replica = start(
        format!("replicaof {} 6379", address_of(&primary)),
        "",
        "sync: Finished with success",
    )
    .await;
    let mut sentinels = Vec::new();
    for _ in 0..3 {
        sentinels.push(
            start(sentinel_config(&address_of(&primary), 6379), "--sentinel", "+slave").await,
        );
    }
    let cut = async {
        for sentinel in &sentinels {
            until("the Sentinels to meet", async || {
                String::from_utf8_lossy(&sentinel.stdout_to_vec().await.unwrap())
                    .matches("+sentinel ")
                    .count()
                    >= 2
            })
            .await;
        }
        Process::spawn(Command::new("docker").args([
            "network",
            "disconnect",
            &network,
            primary.id(),
        ]))
        .exit()
        .await
        .ok();
    };
    survives(
        &rig,
        &format!(
            "redis+sentinel://{}/main",
            sentinels.iter().map(address_of).collect::<Vec<_>>().join(",")
        ),
        cut,
    )
    .await;
}

#[tokio::test]
async fn sentinels_may_have_a_user_of_their_own_and_are_not_believed_about_a_replica() {
    let (rig, primary, other) =
        (Rig::start().await, Local::start(&[]).await, Local::start(&[]).await);
    let users = "user default off\nuser watcher on >secret +@all &*\n";
    let sentinel =
        Local::start_with(&(sentinel_config("127.0.0.1", primary.port) + users), &["--sentinel"])
            .await;
    let migrate = async |flags: &str| {
        let url = format!("redis+sentinel://127.0.0.1:{}/main", sentinel.port);
        let mut command = rig.ackline(&format!("migrate --redis {url} {flags}"));
        Process::spawn(command.env("ACKLINE_SENTINEL_PASSWORD", "secret")).exit().await
    };
    migrate("").await.failed(2, "Sentinel");
    migrate("--sentinel-user watcher").await.ok();
    primary.call::<()>(("REPLICAOF", "127.0.0.1", other.port)).await;
    migrate("--sentinel-user watcher").await.failed(1, "replica");
}
