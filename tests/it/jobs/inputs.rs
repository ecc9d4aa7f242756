//! Settings and fields as clients, platforms and people spell them.

use ackline::State;
use serde_json::json;

use crate::support::local::Local;
use crate::support::process::{Exit, Process};
use crate::support::{QUEUE, Rig, STREAM, assert_has};

async fn with_variables(rig: &Rig, args: &str, variables: &[(&str, &str)]) -> Exit {
    Process::spawn(rig.ackline(args).envs(variables.iter().copied())).exit().await
}

#[tokio::test]
async fn a_urls_query_picks_the_database_and_the_rest_of_it_gets_a_warning() {
    let rig = Rig::start().await;
    let exit = rig
        .run(&format!("enqueue q 1 --redis {}?db=3&socket_timeout=hunter2", rig.server.url()))
        .await
        .ok();
    assert!(
        exit.stderr.contains("ignored: \"socket_timeout\"") && !exit.stderr.contains("hunter2"),
        "{exit:?}"
    );
    let counts = async |database| {
        rig.run(&format!("queue list --json --redis {}/{database}", rig.server.url()))
            .await
            .ok()
            .stdout
    };
    rig.run(&format!("worker --queue q --stop-when-empty --redis {}/3 -- cat", rig.server.url()))
        .await
        .ok();
    assert_has(counts(3).await, "\"succeeded\":1");
    assert_eq!(rig.redis::<u64>(&["XLEN", STREAM]).await, 0);
}

#[tokio::test]
async fn a_refused_password_is_explained() {
    let (rig, server) = (Rig::start().await, Local::start(&[]).await);
    let login = async |url: &str, password| {
        with_variables(
            &rig,
            "migrate",
            &[("ACKLINE_REDIS", url), ("ACKLINE_REDIS_PASSWORD", password)],
        )
        .await
    };
    login(&server.url(), "secret").await.failed(2, "has no password");
    server.call::<()>(&["CONFIG", "SET", "requirepass", "secret"]).await;
    for (password, hint) in
        [("secret\n", "ends in a newline"), ("secret ", "a space"), ("\"secret\"", "quotes")]
    {
        login(&server.url(), password).await.failed(2, hint);
    }
    login(&format!("\"{}?password=secret\"\r\n", server.url()), "").await.ok();
}

#[tokio::test]
async fn every_empty_variable_is_unset() {
    let rig = Rig::start().await;
    let name = regex::Regex::new(r"ACKLINE_[A-Z_]+").unwrap();
    for (command, rest) in
        [("worker", "--queue q --stop-when-empty -- cat"), ("enqueue", "q 1"), ("config check", "")]
    {
        let help = rig.run(&format!("{command} --help")).await.ok().stdout
            + &rig.run("serve --help").await.stdout;
        let names = Vec::from_iter(name.find_iter(&help).map(|found| (found.as_str(), "")));
        assert!(names.len() > 20, "{names:?}");
        with_variables(&rig, &format!("{command} {rest}"), &names).await.ok();
    }
}

#[tokio::test]
async fn variables_are_read_as_env_files_and_helm_write_them() {
    let rig = Rig::start().await;
    let variables = [
        ("ACKLINE_QUEUE", "\"other, q\"\r"),
        ("ACKLINE_CONCURRENCY", "3.0\n"),
        ("ACKLINE_MAX_RESULTS", "1e+06"),
        ("ACKLINE_MAX_PAYLOAD", "8.388608e+06"),
        ("ACKLINE_STOP_WHEN_EMPTY", " True "),
        ("ACKLINE_STORE_OUTPUT", "no"),
        ("ACKLINE_LOG_FORMAT", "JSON"),
        ("ACKLINE_CONCURENCY", "9"),
        ("ACKLINE_REDIS_SERVICE_HOST", "10.0.0.1"),
    ];
    let id = rig.xadd(&[("payload", "1")]).await;
    let log = with_variables(&rig, "worker -- cat", &variables).await.ok().stderr;
    assert_has(&log, r#""queues":"other,q","concurrency":3"#);
    assert_has(
        &log,
        "ACKLINE_CONCURENCY is not a setting, and is ignored. Did you mean ACKLINE_CONCURRENCY?",
    );
    assert!(!log.contains("SERVICE_HOST"), "{log}");
    assert_eq!(rig.success(&id, 1).await, json!(null));
    with_variables(&rig, "worker", &[("ACKLINE_LEASE", "8")]).await.failed(2, "ACKLINE_LEASE");
}

#[tokio::test]
async fn fields_are_read_as_languages_print_them() {
    let rig = Rig::start().await;
    let _worker = rig.worker("", "cat");
    for field in [
        ("delay", "0.30000000000000004s"),
        ("delay", "-3ms"),
        ("delay", "1e-05s"),
        ("run_at", "-1.5"),
        ("run_at", "Tue Jan 01 2019 00:00:00 GMT+0000 (Coordinated Universal Time)"),
        ("timeout", "PT1M"),
        ("expires_in", "1:00:00"),
        ("max_attempts", "3.0"),
    ] {
        rig.xadd(&[field]).await;
    }
    rig.accept(rig.run("enqueue q --delay -3ms").await.ok().stdout.trim());
    rig.audit_first_attempts().await;
}

#[tokio::test]
async fn messagepack_with_a_timestamp_and_bytes_reaches_a_program_as_json() {
    let rig = Rig::start().await;
    let _worker = rig.worker("", "cat");
    let add = async |payload: &[u8]| {
        rig.redis::<String>((&["XADD", STREAM, "*", "encoding", "msgpack", "payload"], payload))
            .await
    };
    let id = add(b"\x92\xd6\xff\x70\xdb\xd8\x80\xc4\x02\xfe\xff").await;
    assert_eq!(rig.success(&id, 1).await, json!(["2030-01-01T00:00:00Z", "/v8="]));
    assert_has(rig.death(&add(b"\xd4\x05\x00").await).await, "extension type");
}

#[tokio::test]
async fn an_invalid_traceparent_is_dropped_with_its_tracestate() {
    let rig = Rig::start().await;
    let _worker = rig.worker("", "printf [$TRACEPARENT$TRACESTATE]x");
    let parent = format!("00-{}-9b7d3f1a5c2e4086-01", "0".repeat(32));
    let id = rig.xadd(&[("traceparent", &parent), ("tracestate", "a=1")]).await;
    assert_eq!(rig.success(&id, 1).await, "[]x");
}

#[tokio::test]
async fn a_date_in_the_config_file_is_sent_as_its_text() {
    let rig = Rig::start().await;
    let config = "schedules.s = { cron = '@every 1s', queue = 'q', payload.since = 2030-01-31 }\nhandlers.'*'.exec = ['sh', '-c', 'cat >> runs; echo >> runs']";
    let _worker = rig.configured_worker("", config, &[]);
    assert_eq!(rig.wait_lines("runs", 1).await[0], r#"{"since":"2030-01-31"}"#);
}

#[tokio::test]
async fn a_duplicates_entry_id_leads_to_the_original_for_the_last_ten_thousand() {
    let rig = Rig::start().await;
    let add =
        async || rig.redis::<String>(&["XADD", STREAM, "*", "id", "order 7", "delay", "1h"]).await;
    let (_, duplicate) = (add().await, add().await);
    let _worker = rig.worker("", "cat");
    rig.wait_state("order 7", State::Scheduled).await;
    rig.wait_total("duplicates", 1).await;
    for command in ["show", "explain"] {
        assert_has(
            rig.run(&format!("job {command} q {duplicate}")).await.ok().stdout,
            "a duplicate of job order 7",
        );
    }
    let shown = rig.run(&format!("job show q {duplicate} --json")).await.json();
    assert_eq!((&shown["id"], &shown["duplicate_entry"]), (&json!("order 7"), &json!(duplicate)));
    assert!(
        (1..=3_600_000)
            .contains(&rig.redis::<i64>(&["PTTL", &format!("{STREAM}:duplicates")]).await)
    );

    rig.xadd_all((0..10_000).map(|_| vec![("id", "order 7".to_owned())])).await;
    rig.wait_total("duplicates", 10_001).await;
    assert_eq!(rig.admin.original_of(QUEUE, &duplicate).await.unwrap(), None);
    assert_eq!(rig.redis::<u64>(&["ZCARD", &format!("{STREAM}:duplicates")]).await, 10_000);
}

#[tokio::test]
async fn stop_when_empty_exits_wherever_in_a_tick_it_starts() {
    let rig = Rig::start().await;
    rig.write("ackline.toml", "schedules.s = { cron = '* * * * * *', queue = 'q' }");
    let end = rig.now().await + 3000;
    while rig.now().await < end || rig.total("succeeded").await < 2 {
        rig.run("worker --queue q --stop-when-empty -- cat").await.ok();
    }
    let counts = rig.counts().await;
    assert_eq!(counts.total("ticks_fired"), counts.total("succeeded") + counts.waiting);
}
