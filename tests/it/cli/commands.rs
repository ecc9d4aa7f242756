//! The commands, and what they say to bad input.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::mock::{listen, tls_acceptor};
use crate::support::process::Process;
use crate::support::proxy::Proxy;
use crate::support::server::Server;
use crate::support::{Rig, STREAM, assert_has};

#[tokio::test]
async fn enqueue_prints_the_id_or_waits_for_the_outcome() {
    let rig = Rig::start().await;
    let id = rig.run("enqueue q 5 --type t --key k --delay 1h").await.ok().stdout;
    let job = rig.run(&format!("job show q {id} --json")).await.ok().json();
    assert_eq!(
        job["fields"],
        json!([["type", "t"], ["key", "k"], ["delay", "1h"], ["payload", "5"]])
    );
    rig.run(&format!("job wait q {id} --timeout 50ms")).await.failed(1, "has not ended after 50ms");

    let _worker = rig.worker("", "grep good || exit 65");
    let wait = async |input| {
        Process::with_input(&mut rig.ackline("enqueue q - --wait --json"), input).exit().await
    };
    assert_eq!(wait(b"good").await.ok().json()["output"], "good\n");
    let dead = wait(b"bad").await;
    assert_eq!((dead.code, &dead.json()["state"]), (Some(1), &json!("dead")));
}

#[tokio::test]
async fn bad_usage_stops_at_once_with_the_cause_and_adds_nothing() {
    let rig = Rig::start().await;
    rig.write("plain.sh", "#!/bin/sh\n");
    rig.write("dos.sh", "#!/bin/sh\r\n");
    std::fs::set_permissions(rig.path("dos.sh"), PermissionsExt::from_mode(0o755)).unwrap();
    for (command, message) in [
        ("worker --queue q -- no-such-program", "there is no such program"),
        ("worker --queue q -- ./plain.sh", "chmod +x"),
        ("worker --queue q -- ./dos.sh", "Unix line endings"),
        ("worker --queue q", "no handler"),
        ("worker -- cat", "no queue"),
        ("worker --queue ackline:{q} -- cat", "not the Redis key"),
        ("worker --queue q --lease 8 -- cat", "write 8s or 8ms"),
        ("worker --queue q --concurrency 0 -- cat", "concurrency must be from 1"),
        ("worker --queue q --concurency 2 -- cat", "--concurrency"),
        ("worker --queue q --log verbose -- cat", "the levels are"),
        ("worker --queue q --http example.com", "must start with http://"),
        ("worker --queue q --redis 127.0.0.1:1 -- cat", "Write it as redis://"),
        ("enqueue q --delay soon", "delay: \"soon\" is not a duration"),
        ("enqueue q 123456 --max-payload 5", "over max_payload"),
        ("enqueue q/1", "not a valid queue name"),
        ("enqueue q --prefix a{b}", "not a valid key prefix"),
        ("dead retry q", "<ID>"),
        ("enqueue q 1 --callback done", "cannot be used with"),
        ("queue set q --limit 0", "pause the queue"),
        ("queue set q --rate 5/0s", "the period must be"),
        ("queue set q --rate fast", "not a rate"),
        ("queue set q --shared-limit 5", "shares no limit"),
    ] {
        rig.run(command).await.failed(2, message);
    }
    assert_eq!(rig.redis::<u64>("DBSIZE").await, 0);
}

#[tokio::test]
async fn a_wrong_password_or_address_is_named_and_the_password_is_not() {
    let (rig, guarded) = (Rig::start().await, Server::start(&["--requirepass", "right"]).await);
    let with = |password: &str| guarded.url().replace("//", &format!("//:{password}@"));
    for command in ["worker --queue q --http http://127.0.0.1:1", "enqueue q"] {
        let wrong = rig.run(&format!("{command} --redis {}", with("hunter2"))).await;
        wrong.failed(2, "refused the user name or password");
        assert!(!wrong.stderr.contains("hunter2"));
        rig.run(&format!("{command} --redis {}", guarded.url()))
            .await
            .failed(2, "needs a password");
    }
    rig.run(&format!("enqueue q --redis {}", with("right"))).await.ok();
    rig.run(&format!("enqueue q --redis {}/99", with("right"))).await.failed(2, "no such database");
    let help = Process::spawn(rig.ackline("worker --help").env("ACKLINE_REDIS", with("hunter2")))
        .exit()
        .await;
    assert!(!help.ok().stdout.contains("hunter2"));

    let closed = Proxy::to(guarded.port).await;
    closed.point_at(None);
    rig.run(&format!("enqueue q --redis {}", closed.url()))
        .await
        .failed(1, "cannot reach Redis at 127.0.0.1:");
}

#[tokio::test]
async fn a_list_in_the_place_of_a_queue_is_named_and_left_alone() {
    let rig = Rig::start().await;
    rig.redis::<()>(&["RPUSH", STREAM, "job"]).await;
    for command in
        ["worker --queue q -- cat", "enqueue q", "job show q own", "dead list q", "job wait q 1-1"]
    {
        rig.run(command).await.failed(1, "the key ackline:{q} holds a list");
    }
    assert_eq!(rig.redis::<u64>(&["LLEN", STREAM]).await, 1);
}

#[tokio::test]
async fn a_prefix_moves_every_key() {
    let rig = Rig::start().await;
    let _worker = rig.worker("--prefix app:jobs", "cat");
    rig.run("enqueue q 1 --id a --wait --prefix app:jobs").await.ok();
    let keys: Vec<String> = rig.redis(&["KEYS", "*"]).await;
    assert!(
        keys.contains(&"app:jobs:{q}:result:a".to_owned())
            && keys.iter().all(|key| key.starts_with("app:jobs:")),
        "{keys:?}"
    );
}

#[tokio::test]
async fn json_logs_put_each_line_about_a_job_in_its_span() {
    let rig = Rig::start().await;
    rig.xadd(&[("id", "a"), ("type", "t")]).await;
    let log = rig.worker("--log-format json --stop-when-empty", "cat").exit().await.ok().stderr;
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let success = lines.iter().find(|line| line["message"] == "job succeeded").unwrap();
    assert_eq!(
        success["span"],
        json!({"name": "job", "queue": "q", "id": "a", "type": "t", "attempt": 1})
    );
}

#[tokio::test]
async fn terminal_escapes_in_a_job_are_shown_as_text() {
    let rig = Rig::start().await;
    let id = rig.xadd(&[("payload", "\x1b[2J\u{9b}\r\nforged")]).await;
    let mut shown = rig.worker("--stop-when-empty", "cat >&2; exit 65").exit().await.ok().stderr;
    for command in [
        "dead list q",
        "dead list q --json",
        &format!("job show q {id}"),
        &format!("job wait q {id}"),
    ] {
        shown += &rig.run(command).await.stdout;
    }
    assert_has(&shown, "\\u001b[2J");
    assert!(!shown.contains(['\x1b', '\u{9b}', '\r']) && !shown.contains("\nforged"), "{shown}");
}

#[tokio::test]
async fn the_demo_loses_nothing_and_touches_no_other_redis() {
    let rig = Rig::start().await;
    let totals = rig.run("demo --jobs 200 --json").await.ok().json();
    assert!(
        totals["accepted"] == 200 && totals["finished"] == 200 && totals["lost"] == 0,
        "{totals}"
    );
    assert!(totals["recovered"].as_u64() > Some(0), "{totals}");
    assert_eq!(rig.redis::<u64>("DBSIZE").await, 0);
}

#[tokio::test]
async fn rediss_needs_a_certificate_that_the_system_trusts() {
    let (rig, listener, (acceptor, authority)) =
        (Rig::start().await, listen().await, tls_acceptor());
    let (command, port) =
        (format!("enqueue q --redis rediss://{}", listener.local_addr().unwrap()), rig.server.port);
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let handshake = acceptor.accept(socket);
            tokio::spawn(async move {
                let mut redis = tokio::net::TcpStream::connect(("127.0.0.1", port)).await?;
                tokio::io::copy_bidirectional(&mut handshake.await?, &mut redis).await
            });
        }
    });
    rig.write("ca.pem", authority);
    rig.write("other.pem", tls_acceptor().1);
    let trusting =
        async |file| Process::spawn(rig.ackline(&command).env("SSL_CERT_FILE", file)).exit().await;
    trusting("other.pem").await.failed(1, "certificate");
    trusting("ca.pem").await.ok();
    assert_eq!(rig.counts().await.waiting, 1);
}

#[tokio::test]
async fn a_bench_leaves_redis_as_it_found_it_even_when_it_is_interrupted() {
    let rig = Rig::start().await;
    rig.xadd(&[("payload", "mine")]).await;
    let figures = rig.run("bench --jobs 2000 --json").await.ok().json();
    assert!(figures["jobs"] == 2000 && figures["run_per_second"].as_u64() > Some(0), "{figures}");
    let keys = async || rig.redis::<Vec<String>>(&["KEYS", "*"]).await;
    assert_eq!(keys().await, ["ackline:{q}"]);

    let long = Process::spawn(&mut rig.ackline("bench --jobs 100000 --concurrency 1"));
    crate::support::until("results", async || rig.redis::<u64>("DBSIZE").await > 500).await;
    long.signal(crate::support::process::Signal::INT);
    long.exit().await.failed(1, "interrupted");
    assert_eq!(keys().await, ["ackline:{q}"]);

    rig.redis::<()>(&["CONFIG", "SET", "maxmemory", "20mb"]).await;
    rig.run("bench").await.failed(2, "more than half of the memory that Redis has left");
}

#[tokio::test]
async fn each_command_gets_a_man_page_with_its_flags() {
    let rig = Rig::start().await;
    rig.run("man pages/man1").await.ok();
    assert_has(rig.lines("pages/man1/ackline.1").join("\n"), "ackline\\-worker(1)");
    assert_has(rig.lines("pages/man1/ackline-dead-retry.1").join("\n"), "\\-\\-group");
    rig.run("man pages/man1/ackline.1/x").await.failed(1, "cannot write to");
}
