//! TLS, ACL users, passwords, databases, sockets and old servers.

use std::collections::BTreeSet;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::local::Local;
use crate::support::mock::{certificates, listen};
use crate::support::process::Process;
use crate::support::{Rig, assert_has};

const MANUAL: &str = include_str!("../../../docs/redis.md");

pub fn least_acl() -> Vec<&'static str> {
    MANUAL.lines().find(|line| line.starts_with("ACL SETUSER")).unwrap().split(' ').collect()
}

async fn as_user(rig: &Rig) -> String {
    rig.redis::<()>(least_acl()).await;
    format!("--redis {}", rig.server.url().replace("//", "//ackline:PASSWORD@"))
}

#[test]
fn the_manual_lists_exactly_the_commands_that_the_code_uses() {
    let store = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("src/store");
    let files = [store.join("../../migrations"), store].into_iter().flat_map(walkdir::WalkDir::new);
    let source: String =
        files.filter_map(|file| std::fs::read_to_string(file.unwrap().path()).ok()).collect();
    let commands = regex::Regex::new(r#"(?:cmd\(|call[(,] ?|try\()['"]([A-Z]+)"#).unwrap();
    let mut used: BTreeSet<String> =
        commands.captures_iter(&source).map(|found| found[1].to_lowercase()).collect();
    // These are not named in that way.
    used.extend(["select", "lpop", "rpop", "evalsha"].map(String::from));
    // KEDA runs this one.
    used.insert("llen".to_owned());
    // A Sentinel has users of its own, and logging in needs no right.
    used.retain(|command| command != "sentinel" && command != "auth");
    let listed = regex::Regex::new(r"[ `]\+([a-z-]+)")
        .unwrap()
        .captures_iter(MANUAL)
        .map(|found| found[1].to_owned())
        // Those with a dash are the Sentinels' channels.
        .filter(|name| !name.contains('-'))
        .collect();
    assert_eq!(used, listed);
}

#[tokio::test]
async fn everything_works_with_the_least_acl() {
    let rig = Rig::start().await;
    let user = as_user(&rig).await;
    rig.write("ackline.toml", "queues.q = { limit = 4, rate = '1000/s', per_key = 1 }\nschedules.s = { every = '1h', queue = 'ticks' }");
    let mut victim = rig.worker(&format!("{user} --lease 1s"), "echo >> runs; sleep 100");
    rig.xadd(&[("payload", "0")]).await;
    rig.wait_lines("runs", 1).await;
    victim.kill();
    for exit in ["0", "1", "65"] {
        rig.xadd(&[
            ("payload", exit),
            ("id", exit),
            ("key", "k"),
            ("batch", "b"),
            ("reply_to", "me"),
            ("delay", "10ms"),
        ])
        .await;
    }
    rig.xadd(&[("after_batch", "b"), ("payload", "0")]).await;
    let worker = rig.worker(
        &format!(
            "{user} --lease 1s --max-attempts 2 --backoff 1ms --max-results 2 --dedup-ttl 1ms"
        ),
        "exit $(cat)",
    );
    rig.audit_totals().await;
    for command in [
        "enqueue q 0 --wait",
        "enqueue q --id x --delay 1h",
        "job cancel q x",
        "job show q 65",
        "dead list q",
        "dead retry q 65",
        "dead purge q --all --yes",
        "queue set q --per-key 2",
        "queue list",
        "schedule list",
        "migrate",
    ] {
        rig.run(&format!("{command} {user}")).await.ok();
    }
    rig.wait_heartbeats(2).await;
    assert!(!worker.terminate().await.stderr.contains("lacks a permission"));
}

#[tokio::test]
async fn a_missing_right_is_named() {
    let rig = Rig::start().await;
    let user = as_user(&rig).await;
    rig.run(&format!("migrate {user}/2")).await.failed(2, "select");
    rig.run(&format!("enqueue other --wait-for-replicas 1 {user}")).await.failed(1, "'wait'");
    rig.run(&format!("migrate {}", user.replace(":PASSWORD", "")))
        .await
        .failed(2, "no password for it");
    for command in ["xack", "xpending", "evalsha", "xclaim"] {
        let user = as_user(&rig).await;
        rig.redis::<()>(&["ACL", "SETUSER", "ackline", &format!("-{command}")]).await;
        rig.xadd(&[("payload", "1")]).await;
        let worker = rig.worker(&format!("{user} --lease 1s"), "sleep 0.5");
        worker.logged("lacks a permission").await;
        assert_has(worker.log().to_lowercase(), command);
    }
}

#[tokio::test]
async fn a_password_comes_from_a_variable_or_from_a_file_that_can_be_rotated() {
    let rig = Rig::start().await;
    rig.redis::<()>(&["CONFIG", "SET", "requirepass", "first/@"]).await;
    Process::spawn(rig.ackline("migrate").env("ACKLINE_REDIS_PASSWORD", "first/@"))
        .exit()
        .await
        .ok();
    rig.run("migrate --redis-password-file absent").await.failed(2, "cannot read absent");
    rig.write("password", "first/@\n");
    let worker = rig.worker("--redis-password-file password", "cat").started().await;
    rig.redis::<()>(&["CONFIG", "SET", "requirepass", "second"]).await;
    rig.redis::<()>(&["CLIENT", "KILL", "TYPE", "normal"]).await;
    worker.logged("refused the user name or password").await;
    rig.write("password", "second");
    rig.success(&rig.xadd(&[("payload", "1")]).await, 1).await;
}

#[tokio::test]
async fn a_unix_socket_and_a_database_number_work() {
    let rig = Rig::start().await;
    let socket = rig.path("redis.sock").display().to_string();
    let server = Local::start(&["--unixsocket", &socket]).await;
    let _worker = rig.worker(&format!("--redis unix://{socket}?db=3"), "cat");
    rig.run(&format!("enqueue q 1 --wait --redis {}/3", server.url())).await.ok();
    assert_eq!(server.call::<u64>("DBSIZE").await, 0);
}

const TRUST: &str = "--redis-ca-file ca.pem";
const IDENTITY: &str = "--redis-cert-file cert.pem --redis-key-file key.pem";

/// A server that speaks only TLS. The first call makes the certificates, in the rig's folder.
async fn tls_server(rig: &Rig, config: &str, options: &[&str]) -> Local {
    if !rig.path("ca.pem").exists() {
        let (authority, certificate, key) = certificates();
        rig.write("ca.pem", authority);
        rig.write("cert.pem", certificate.pem());
        rig.write("key.pem", key.serialize_pem());
    }
    let files = [("cert", "cert"), ("key", "key"), ("ca-cert", "ca")].map(|(option, name)| {
        format!("tls-{option}-file {}\n", rig.path(&format!("{name}.pem")).display())
    });
    let config = files.concat() + "tls-replication yes\ntls-cluster yes\n" + config;
    Local::start_with(&config, &[options, &["--port", "0", "--tls-port", "PORT"]].concat()).await
}

#[tokio::test]
async fn sentinel_and_cluster_work_over_tls() {
    let rig = Rig::start().await;
    let primary = tls_server(&rig, "", &[]).await;
    let monitor = format!("sentinel monitor main 127.0.0.1 {} 1", primary.port);
    let sentinel = tls_server(&rig, &monitor, &["--sentinel"]).await;
    rig.write(
        "nodes.conf",
        format!("{} :0@0 myself,master - 0 0 0 connected 0-16383\n", "a".repeat(40)),
    );
    let cluster =
        format!("cluster-enabled yes\ncluster-config-file {}", rig.path("nodes.conf").display());
    let node = tls_server(&rig, &cluster, &["--cluster-port", "SPARE"]).await;
    for url in [
        format!("rediss+sentinel://127.0.0.1:{}/main", sentinel.port),
        format!("rediss://127.0.0.1:{}", node.port),
    ] {
        let flags = format!("--redis {url} {TRUST} {IDENTITY}");
        let _worker = rig.worker(&flags, "cat").started().await;
        assert_eq!(
            rig.run(&format!("enqueue q 7 --wait --json {flags}")).await.ok().json()["output"],
            7
        );
    }
}

#[tokio::test]
async fn tls_works_with_a_private_ca_and_needs_the_client_certificate() {
    let rig = Rig::start().await;
    let server = tls_server(&rig, "", &[]).await;

    let url = format!("--redis rediss://127.0.0.1:{}", server.port);
    let (trust, identity) = (TRUST, IDENTITY);
    let _worker = rig.worker(&format!("{url} {trust} {identity}"), "cat");
    rig.run(&format!("enqueue q 1 --wait {url} {trust} {identity}")).await.ok();
    rig.run(&format!("migrate {url} {trust}")).await.failed(1, "cannot reach Redis");
    rig.run(&format!("migrate {url} {identity}")).await.failed(1, "certificate");
    rig.run(&format!("migrate {trust}")).await.failed(2, "must start with rediss");
    let plain = url.replace("rediss", "redis");
    rig.run(&format!("migrate {plain}")).await.failed(1, "start the URL with rediss://");
    rig.run(&format!("migrate {plain}?ssl=true {trust} {identity}")).await.ok();
    rig.run(&format!(
        "migrate {url}?ssl_ca_certs=ca.pem&ssl_certfile=cert.pem&ssl_keyfile=key.pem"
    ))
    .await
    .ok();
    rig.run(&format!("migrate --redis {}?tls=true", rig.server.url()))
        .await
        .failed(1, "start the URL with redis://");
}

#[tokio::test]
async fn an_older_server_is_refused_with_its_version() {
    let (rig, listener) = (Rig::start().await, listen().await);
    let flags = format!("--redis redis://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            let mut request = [0; 1024];
            while let Ok(size @ 1..) = socket.read(&mut request).await {
                let text = String::from_utf8_lossy(&request[..size]);
                // The pool's check is UNWATCH, and then a PING with a number to echo.
                let reply = match text.lines().last().unwrap() {
                    number if text.contains("UNWATCH") => format!("+OK\r\n+{number}\r\n"),
                    "server" => "$20\r\nredis_version:6.2.14\r\n".to_owned(),
                    _ => "+PONG\r\n".to_owned(),
                };
                _ = socket.write_all(reply.as_bytes()).await;
            }
        }
    });
    for command in ["enqueue q", "worker --queue q --http http://127.0.0.1:1"] {
        rig.run(&format!("{command} {flags}"))
            .await
            .failed(1, "is version 6.2.14, and Ackline needs 7.0");
    }
}

#[tokio::test]
async fn a_certificate_for_another_name_needs_that_name() {
    let rig = Rig::start().await;
    let server = tls_server(&rig, "", &[]).await;
    let migrate = format!("migrate --redis rediss://localhost:{} {TRUST} {IDENTITY}", server.port);
    rig.run(&migrate).await.failed(1, "--redis-tls-server-name");
    rig.run(&format!("{migrate} --redis-tls-server-name 127.0.0.1")).await.ok();
}

#[tokio::test]
async fn a_self_signed_certificate_needs_to_be_named_or_the_insecure_mode() {
    let rig = Rig::start().await;
    // As `openssl req -x509` makes it, marked as a CA.
    let mut own = rcgen::CertificateParams::new(["cache.example.com".into()]).unwrap();
    own.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let key = rcgen::KeyPair::generate().unwrap();
    let certificate = own.self_signed(&key).unwrap().pem();
    rig.write("ca.pem", &certificate);
    rig.write("cert.pem", &certificate);
    rig.write("key.pem", key.serialize_pem());
    rig.write("other.pem", certificates().0);
    let server = tls_server(&rig, "tls-auth-clients no", &[]).await;
    let migrate = async |flags: &str| {
        rig.run(&format!("migrate --redis rediss://127.0.0.1:{} {flags}", server.port)).await
    };
    migrate(TRUST).await.ok();
    migrate("").await.failed(1, "--redis-ca-file");
    migrate("--redis-ca-file other.pem").await.failed(1, "--redis-ca-file");
    assert_has(migrate("--redis-insecure").await.ok().stderr, "certificate");
}
