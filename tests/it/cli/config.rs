//! `ackline.toml`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::support::mock::{Mock, answer};
use crate::support::process::Process;
use crate::support::{Rig, assert_has};

#[tokio::test]
async fn each_type_has_its_own_handler_and_settings_and_the_rest_go_to_the_catch_all() {
    let rig = Rig::start().await;
    let config = r#"
        [worker]
        max_attempts = 2
        backoff = "1ms"
        [handlers.quick]
        exec = ["sleep", "100"]
        timeout = "50ms"
        max_attempts = 1
        [handlers.quiet]
        exec = ["echo", "hidden"]
        store_output = false
        result_ttl = "5m"
        [handlers."*"]
        exec = ["false"]
    "#;
    let _worker = rig.configured_worker("", config, &[]);
    let ids = [
        rig.xadd(&[("type", "quick")]).await,
        rig.xadd(&[("type", "quiet")]).await,
        rig.xadd(&[("type", "other")]).await,
    ];
    let outcomes = rig.audit().await;
    assert_has(rig.death(&ids[0]).await, "timed out after 50ms");
    assert_eq!(outcomes.iter().map(|outcome| &outcome["attempts"]).collect::<Vec<_>>(), [1, 1, 2]);
    assert!(rig.success(&ids[1], 1).await.is_null());
    assert!(rig.redis::<i64>(&["TTL", &format!("ackline:{{q}}:result:{}", ids[1])]).await <= 300);
}

#[tokio::test]
async fn a_flag_goes_before_a_variable_and_that_before_the_file() {
    let rig = Rig::start().await;
    let config = "[worker]\nconcurrency = 3\n[handlers.t]\nexec = ['cat']";
    let variable = [("ACKLINE_CONCURRENCY", "4")];
    for (flags, variables, expected) in
        [("", &[][..], 3), ("", &variable, 4), ("--concurrency 5", &variable, 5)]
    {
        let worker =
            rig.configured_worker(&format!("--stop-when-empty {flags}"), config, variables);
        assert_has(worker.exit().await.ok().stderr, &format!("concurrency={expected}"));
    }
}

#[tokio::test]
async fn the_file_can_name_the_redis_and_the_queues_and_be_written_by_windows() {
    let rig = Rig::start().await;
    let text = "\u{feff}redis = 'redis://{{ var.HOST }}'\r\n\r\n[queues.q]\r\n[handlers.t]\r\nexec = ['echo', 'é']\r\n";
    for bytes in [text.into(), text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>()]
    {
        rig.write("other.toml", bytes);
        let id = rig.xadd(&[("type", "t")]).await;
        let mut command = rig.ackline("worker --config other.toml --stop-when-empty");
        command.env_remove("REDIS_URL").env("HOST", format!("127.0.0.1:{}", rig.server.port));
        Process::spawn(&mut command).exit().await.ok();
        assert_eq!(rig.success(&id, 1).await, "é\n");
    }
}

#[tokio::test]
async fn a_mistake_is_named_with_its_line() {
    let rig = Rig::start().await;
    let http = |rest: &str| format!("[handlers.a]\nhttp.url = 'http://127.0.0.1:1/'\n{rest}");
    for (config, message) in [
        ("[worker]\n\nconcurency = 5".into(), "line 3: unknown field `concurency`, expected one of"),
        ("[worker]\nlease = 8".into(), "line 2: \"8\" is ambiguous without a unit"),
        ("[worker]\nconcurrency = 0".into(), "line 2: worker.concurrency: must be from 1"),
        ("\n[queues.'a b']".into(), "line 2: \"a b\" is not a valid queue name"),
        ("\n\nnot toml".into(), "line 3: "),
        ("\n[handlers.a]\ntimeout = '1s'".into(), "line 2: handlers.a: give exactly one of exec, pool, http, poll and workflow"),
        ("[handlers.a]\n\nexec = ['no-such-program']".into(), "line 3: handlers.a.exec: cannot run"),
        ("[handlers.a]\nhttp.url = 'http://{{ payload.host }}/'".into(), "line 2: handlers.a.http.url: a job's values cannot choose"),
        ("[handlers.a]\nhttp.url = 'http://127.0.0.1:1{{ id }}'".into(), "cannot choose the scheme or the host"),
        ("[handlers.a]\nhttp.url = 'http:///{{ id }}'".into(), "cannot choose the scheme or the host"),
        ("[handlers.a]\nhttp.url = '{{ payload.url }}/x'".into(), "cannot choose the scheme or the host"),
        (http("http.headers.Host = '{{ id }}'"), "line 3: handlers.a.http.headers.Host: a job's values cannot"),
        (http("http.headers.X = '{{ env.NOT_SET }}'"), "line 3: handlers.a.http.headers.X: the variable NOT_SET is not set"),
        (http("http.query.k = '{{ file \"absent\" }}'"), "line 3: handlers.a.http.query.k: cannot read absent"),
        (http("http.body = '{{ paylod }}'"), "line 3: {{ paylod }} is not a placeholder"),
        (http("http.body = '{{ ticket }}'"), "only in a poll handler's check"),
        (http("http.body = 'x'\nhttp.json = {}"), "only one of body, json and form"),
        (http("http.body = '{{ id }}'"), "line 3: handlers.a.http.body: set headers.Content-Type"),
        (http("http.headers.content-type = 'application/json'\nhttp.body = '[\"a\", {{ id }}]'"), "outside quotes"),
        ("[queues.q]\n\nlimit = 0".into(), "line 3: queues.q.limit: must be 1 or more"),
        ("[queues.q]\nrate = '100'".into(), "line 2: queues.q.rate: \"100\" is not a rate"),
        ("[queues.q]\nlimit = '5'".into(), "line 2: invalid type: a string, expected a whole number, without quotes"),
        ("[queues.q]\nlimit = -5".into(), "line 2: invalid value: integer `-5`, expected a whole number from 0 to"),
        ("[handlers.a]\nexec = 'cat'".into(), "line 2: invalid type: a string, expected a list in square brackets"),
        ("[queues.q]\nburst = 5".into(), "a burst needs a rate"),
        ("[shared_limits.api]\nlimit = 5\nqueues = []".into(), "line 1: shared_limits.api: a limit is shared by 1 to 32"),
        ("[schedules.s]\nqueue = 'q'\ncron = '0 0 30 2 *'".into(), "line 3: schedules.s.cron: \"0 0 30 2 *\" never happens"),
        ("[schedules.s]\nqueue = 'q'".into(), "give exactly one of cron and every"),
        (http("http.method = 'FETCH'"), "line 3: handlers.a.http.method: the method must be"),
        (http("http.rules = [{ status = 999, then = 'done' }]"), "line 3: a status is a code"),
        (http("http.sign = 'not base64!'"), "line 3: handlers.a.http.sign: the signing secret must be base64"),
        (
            "[handlers.a]\ntimeout = '1m'\npoll.submit.url = 'http://127.0.0.1:1/'\npoll.deadline = '60s'".into(),
            "line 4: handlers.a.poll.deadline: the deadline (1m) must be shorter than the handler's timeout (1m)",
        ),
    ] {
        let config: String = config;
        rig.configured_worker("", &config, &[]).exit().await.failed(2, message);
    }
    rig.run("migrate --config absent.toml").await.failed(2, "cannot read absent.toml");
}

#[tokio::test]
async fn other_commands_need_neither_the_handlers_secrets_nor_their_programs() {
    let rig = Rig::start().await;
    rig.write(
        "ackline.toml",
        "handlers.a.exec = ['no-such-program']\nhandlers.b.http.url = '{{ env.NOT_SET }}'",
    );
    rig.run("enqueue q 1").await.ok();
    assert_eq!(rig.counts().await.waiting, 1);
}

#[tokio::test]
async fn a_worker_takes_jobs_only_while_its_application_is_ready() {
    let (rig, ready) = (Rig::start().await, Arc::new(AtomicBool::new(false)));
    let flag = ready.clone();
    let app =
        Mock::start(move |_| answer(if flag.load(SeqCst) { 200 } else { 503 }, &[], "")).await;
    let worker = rig.worker(&format!("--ready-url {}/ready", app.url), "cat").started().await;
    for round in 1..=2 {
        let id = rig.xadd(&[("payload", "1")]).await;
        app.wait_seen(app.seen().len() + 3).await;
        assert_eq!(rig.counts().await.waiting, 1);
        ready.store(true, SeqCst);
        rig.success(&id, 1).await;
        ready.store(false, SeqCst);
        crate::support::until("the worker to notice", async || {
            worker.log().matches("until the application is ready").count() > round
        })
        .await;
    }
}
