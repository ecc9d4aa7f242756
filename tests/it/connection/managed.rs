//! Managed Redis services, by way of stand-ins that have one or two of their quirks each.

use std::sync::atomic::Ordering::SeqCst;

use ackline::{Admin, Client, Handler, Handlers, NewJob, Worker};

use crate::support::local::Local;
use crate::support::service::{Quirks, Service};
use crate::support::{GATED, Rig, assert_has, until, within};

/// What a service says that shows one server, whatever is behind it.
const BLANKED_INFO: &str =
    "redis_version:7.2.4\r\nredis_build_id:0000000000\r\ncluster_enabled:0\r\n";

/// Every way in which a job on `q` adds one to `b`.
const ACROSS_QUEUES: &str = r#"
    queues.q.on_dead = { type = "note", queue = "b" }
    handlers.first = { exec = ["cat"], follow_up = [{ type = "note", queue = "b" }] }
    handlers.doomed.exec = ["sh", "-c", "exit 65"]
    handlers.flow.workflow.step = { type = "note", queue = "b" }
    handlers.note.exec = ["sh", "-c", "echo >> runs; cat"]
"#;

async fn nothing_for_another_queue_is_lost(quirks: Quirks, verdict: &str) {
    assert_ne!(Service::shard_of("q"), Service::shard_of("b"));
    let (rig, service) = (Rig::start().await, Service::start(quirks).await);
    let redis = format!("--redis {}", service.url);
    let _workers = [
        rig.configured_worker(&redis, ACROSS_QUEUES, &[]).started().await,
        crate::support::process::Process::spawn(
            &mut rig.ackline(&format!("worker --queue b {redis}")),
        ),
    ];
    rig.run(&format!("enqueue q 1 --type first --wait {redis}")).await.ok();
    assert_eq!(rig.run(&format!("enqueue q --type doomed --wait {redis}")).await.code, Some(1));
    let flow = rig.run(&format!("enqueue q 7 --type flow --wait --json {redis}")).await.ok().json();
    assert_eq!(flow["output"]["step"], 7);
    rig.wait_lines("runs", 3).await;
    for (queue, other) in [("q", "b"), ("b", "q")] {
        let shard = &service.shards[Service::shard_of(queue)];
        assert_eq!(shard.call::<Vec<String>>(("KEYS", format!("*{{{other}}}*"))).await, [""; 0]);
    }
    assert_has(rig.run(&format!("doctor {redis}")).await.stdout, verdict);
}

#[tokio::test]
async fn a_proxy_that_passes_on_one_shards_info_loses_nothing() {
    let quirks = Quirks { has_two_shards: true, ..Quirks::default() };
    nothing_for_another_queue_is_lost(quirks, "Redis has several shards, so").await;
}

#[tokio::test]
async fn a_proxy_that_refuses_two_slots_loses_nothing() {
    let quirks = Quirks {
        has_two_shards: true,
        checks_slots: true,
        info: Some(BLANKED_INFO),
        ..Quirks::default()
    };
    nothing_for_another_queue_is_lost(quirks, "Redis has several shards, so").await;
}

#[tokio::test]
async fn a_proxy_that_gives_no_sign_of_its_shards_loses_nothing() {
    let options = &["--rename-command", "INFO", ""];
    let quirks =
        Quirks { has_two_shards: true, options, info: Some(BLANKED_INFO), ..Quirks::default() };
    nothing_for_another_queue_is_lost(quirks, "several shards is unknown").await;
}

#[tokio::test]
async fn an_operators_cancel_reaches_a_step_on_another_shard() {
    let quirks = Quirks { has_two_shards: true, ..Quirks::default() };
    let (rig, service) = (Rig::start().await, Service::start(quirks).await);
    let redis = format!("--redis {}", service.url);
    let _worker = rig.configured_worker(&redis, ACROSS_QUEUES, &[]);
    let admin = Admin::connect(service.url.as_str()).await.unwrap();
    rig.run(&format!("enqueue q --type flow --id parent {redis}")).await.ok();
    until("the step to wait", async || admin.counts("b").await.unwrap().waiting == 1).await;
    rig.run(&format!("job cancel q parent {redis}")).await.ok();
    until("the step to be cancelled", async || {
        admin.counts("b").await.unwrap().total("cancelled") == 1
    })
    .await;
}

#[tokio::test]
async fn a_shared_limit_is_refused_on_shards_and_doubted_where_there_may_be_some() {
    let (rig, config) =
        (Rig::start().await, "shared_limits.api = { limit = 1, queues = ['q', 'b'] }");
    let worker = |url: &str| rig.configured_worker(&format!("--redis {url} -- cat"), config, &[]);
    let sharded = Service::start(Quirks { has_two_shards: true, ..Quirks::default() }).await;
    worker(&sharded.url).exit().await.failed(2, "shards behind a proxy");
    let blanked = Service::start(Quirks { info: Some(BLANKED_INFO), ..Quirks::default() }).await;
    assert_has(worker(&blanked.url).started().await.log(), "only while this Redis is one shard");
    let plain = Service::start(Quirks::default()).await;
    assert!(!worker(&plain.url).started().await.log().contains("shard"));
}

#[tokio::test]
async fn no_request_has_more_than_3999_arguments() {
    let service = Service::start(Quirks { max_words: Some(3999), ..Quirks::default() }).await;
    let client = Client::connect(service.url.as_str()).await.unwrap();
    let bytes = |number: u32| [&[0xff, 0], &number.to_be_bytes()[..]].concat();
    let fan_out = Handler::raw(move |context: ackline::Context| async move {
        for number in 0..1000 {
            let job = NewJob::raw(bytes(number)).job_type("echo").id(format!("next-{number}"));
            context.follow_up("q", job.key("tenant"))?;
        }
        Ok(Vec::new())
    });
    let echo = Handler::raw(async |context| Ok(context.payload().to_vec()));
    let handlers = Handlers::new().handle("fan_out", fan_out).catch_all(echo);
    let worker = Worker::new(service.url.as_str(), handlers).queue("q").concurrency(5000);

    let job =
        |number| NewJob::raw(bytes(number)).id(number.to_string()).job_type("echo").key("tenant");
    client.enqueue_all("q", (0..5000).map(job)).await.unwrap();
    client.enqueue("q", NewJob::default().job_type("fan_out")).await.unwrap();
    tokio::spawn(worker.run());
    let admin = Admin::from(&client);
    until("all to succeed", async || admin.counts("q").await.unwrap().total("succeeded") == 6001)
        .await;
    let outcome = |id| within("an outcome", client.wait("q", id));
    let (first, second) = (outcome("999").await.unwrap(), outcome("next-999").await.unwrap());
    assert_eq!(first.output_json(), second.output_json());
    assert!(service.largest.load(SeqCst) > 4 * 3999, "no request was large enough to test it");
}

#[tokio::test]
async fn a_server_that_lacks_a_command_is_refused_with_its_name() {
    let rig = Rig::start().await;
    let renamed = |options| Quirks { options, ..Quirks::default() };
    let cases = [
        (renamed(&["--rename-command", "TIME", ""]), "does not offer TIME, which"),
        (renamed(&["--rename-command", "XAUTOCLAIM", ""]), "does not offer XAUTOCLAIM, which"),
        (
            Quirks { refuses: &["xread", "xreadgroup"], ..Quirks::default() },
            "does not offer XREAD, XREADGROUP, which",
        ),
        (
            Quirks { refuses: &["eval", "evalsha"], ..Quirks::default() },
            "does not offer EVAL, EVALSHA, which",
        ),
        (
            Quirks {
                info: Some("redis_version:7.4.0\r\ndragonfly_version:df-v1.30.0\r\n"),
                ..Quirks::default()
            },
            "is Dragonfly",
        ),
    ];
    for (quirks, message) in cases {
        let service = Service::start(quirks).await;
        let redis = format!("--redis {}", service.url);
        rig.worker(&redis, "cat").exit().await.failed(1, message);
        rig.run(&format!("serve --listen 127.0.0.1:0 {redis}")).await.failed(1, message);
        assert_has(rig.run(&format!("doctor --json {redis}")).await.stdout, message);
    }
}

#[tokio::test]
async fn jobs_run_without_the_commands_that_services_usually_remove() {
    let refuses =
        &["config", "info", "client", "role", "cluster", "script", "wait", "keys", "debug"];
    let (rig, service) =
        (Rig::start().await, Service::start(Quirks { refuses, ..Quirks::default() }).await);
    let _worker = rig.worker(&format!("--redis {}", service.url), "cat");
    let run = rig.run(&format!("enqueue q 7 --wait --json --redis {}", service.url)).await;
    assert_eq!(run.ok().json()["output"], 7);
}

#[tokio::test]
async fn a_longer_poll_interval_costs_fewer_commands_and_delays_none_of_a_workers_own_retries() {
    let idle_cost = async |flags: &str| {
        let rig = Rig::start().await;
        let flags = format!("--backoff 2s {flags}");
        let _worker = rig.worker(&flags, "[ $ACKLINE_JOB_ATTEMPT = 2 ]");
        rig.success(&rig.xadd(&[("payload", "1")]).await, 2).await;
        rig.redis::<()>(&["CONFIG", "RESETSTAT"]).await;
        until("two blocked reads to end", async || rig.calls("xread").await > 2).await;
        rig.calls("xautoclaim").await + rig.calls("zrange").await
    };
    let (usual, slow) = tokio::join!(idle_cost(""), idle_cost("--poll-interval 1m"));
    assert!(slow * 2 < usual, "{slow} looks beside {usual}");
    let rig = Rig::start().await;
    for command in ["worker --queue q --poll-interval 2h -- cat", "serve --poll-interval 0"] {
        rig.run(command).await.failed(2, "poll_interval must be from 1s to 1m");
    }
}

#[tokio::test]
async fn a_full_or_busy_server_is_waited_for_and_not_taken_for_a_wrong_password() {
    let rig = Rig::on(Local::start(&["--busy-reply-threshold", "10"]).await.into()).await;
    rig.redis::<()>(&["ACL", "SETUSER", "jobs", "on", ">secret", "~*", "+@all"]).await;
    let redis = format!("--redis {}/1", rig.server.url().replace("//", "//jobs:secret@"));
    rig.redis::<()>(("CONFIG", "SET", "maxclients", 1)).await;
    let worker = rig.worker(&redis, "cat");
    worker.logged("too many clients").await;
    rig.run("migrate").await.failed(1, "too many clients");
    rig.redis::<()>(("CONFIG", "SET", "maxclients", 100)).await;
    assert!(!worker.started().await.log().contains("password"));

    let client = redis::Client::open(rig.server.url()).unwrap();
    let endless = std::thread::spawn(move || {
        redis::cmd("EVAL").arg("while true do end").arg(0).exec(&mut client.get_connection()?)
    });
    until("Redis to be busy", async || {
        rig.run(&format!("migrate {redis}")).await.stderr.contains("BUSY")
    })
    .await;
    let worker = rig.worker(&redis, "cat");
    worker.logged("BUSY").await;
    rig.redis::<()>(&["SCRIPT", "KILL"]).await;
    assert!(!worker.started().await.log().contains("password") && endless.join().unwrap().is_err());
}

#[tokio::test]
async fn open_connections_log_in_again_when_the_token_file_changes() {
    let rig = Rig::start().await;
    let add_token = async |token: &str| {
        rig.redis::<()>(&["ACL", "SETUSER", "jobs", "on", &format!(">{token}"), "~*", "+@all"])
            .await;
        rig.write("next", token);
        std::fs::rename(rig.path("next"), rig.path("token")).unwrap();
    };
    add_token("first").await;
    let url = rig.server.url().replace("//", "//jobs@");
    let worker = rig.worker(&format!("--redis {url} --redis-password-file token"), GATED);
    let id = rig.xadd(&[("payload", "1")]).await;
    rig.wait_lines("runs", 1).await;
    until("it to wait for more", async || rig.statistic("blocked_clients:").await == 1).await;
    // Exchanges, heartbeats, services and the wait each open their own, when they first need it.
    until("all its connections", async || {
        rig.redis::<String>(&["CLIENT", "LIST"]).await.matches(" user=jobs ").count() == 4
    })
    .await;
    rig.redis::<()>(&["CONFIG", "RESETSTAT"]).await;
    add_token("second").await;
    until("its loops to log in", async || rig.calls("auth").await >= 3).await;
    assert_eq!(rig.statistic("total_connections_received:").await, 0);
    rig.write("go", "");
    rig.success(&id, 1).await;
    assert!(!worker.log().contains("refused"));
}
