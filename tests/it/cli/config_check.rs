//! `ackline config check` and `ackline config schema`.

use serde_json::{Value, json};

use crate::support::process::{Exit, Process};
use crate::support::{Rig, assert_has};

const CONFIG: &str = r#"redis = "rediss://:hunter2-a@127.0.0.1:1/2"
[worker]
queues = ["mail"]
concurrency = 3
lease = "4s"
grace = "5s"
[handlers.welcome.http]
url = "https://me:hunter2-b@mail.example/{{ payload.user }}?api_key=hunter2-c"
headers = { Authorization = "Bearer {{ env.TOKEN }}", X-Tenant = "hunter2-e" }
json = { to = "{{ payload.to }}", client_secret = "hunter2-f" }
[handlers.report]
exec = ["echo", "--token", "hunter2-g", "postgres://app:hunter2-h@db/app"]
[handlers.convert.poll]
submit.url = "https://convert.example/tasks"
submit.oauth = { token_url = "https://login.example", client_id = "app", client_secret = "hunter2-i" }
cancel = {}
"#;

/// No Redis is at the file's address.
async fn check(rig: &Rig, args: &str, variables: &[(&str, &str)]) -> Exit {
    let mut command = rig.ackline(&format!("config check {args}"));
    let exit = Process::spawn(command.env_remove("REDIS_URL").envs(variables.iter().copied()))
        .exit()
        .await;
    assert!(!format!("{exit:?}").contains("hunter2"), "{exit:#?}");
    exit
}

const TOKEN: (&str, &str) = ("TOKEN", "hunter2-d");

#[tokio::test]
async fn each_setting_is_shown_with_its_source_and_no_secret() {
    let rig = Rig::start().await;
    rig.write("ackline.toml", CONFIG);
    let variables = [
        TOKEN,
        ("ACKLINE_LEASE", "6s"),
        ("ACKLINE_CONCURRENCY", "7"),
        ("ACKLINE_API_TOKEN", "hunter2-j"),
    ];
    let report = check(&rig, "--json --concurrency 9", &variables).await.ok().json();
    for (name, value, source) in [
        ("redis", "127.0.0.1:1, database 2, with TLS", "ackline.toml, line 1"),
        ("worker.concurrency", "9", "--concurrency"),
        ("worker.lease", "6s", "ACKLINE_LEASE"),
        ("worker.grace", "5s", "ackline.toml, line 6"),
        ("worker.timeout", "5m", "default"),
        ("api_token", "[redacted]", "ACKLINE_API_TOKEN"),
        (
            "handlers.welcome.http.headers.Authorization",
            "Bearer {{ env.TOKEN }}",
            "ackline.toml, line 9",
        ),
    ] {
        let setting = json!({"name": name, "value": value, "source": source});
        assert!(
            report["settings"].as_array().unwrap().contains(&setting),
            "{setting} in {report:#}"
        );
    }
    assert_has(check(&rig, "", &[TOKEN]).await.ok().stdout, "ackline.toml is valid.");
    check(&rig, "", &[]).await.failed(
        2,
        "line 9: handlers.welcome.http.headers.Authorization: the variable TOKEN is not set",
    );
    check(&rig, "--syntax", &[]).await.ok();
}

#[tokio::test]
async fn a_sample_payload_shows_the_requests_that_would_be_sent() {
    let rig = Rig::start().await;
    rig.write("ackline.toml", CONFIG);
    let shown = check(&rig, r#"--type welcome --payload {"user":"a/b","to":["x"]}"#, &[TOKEN])
        .await
        .ok()
        .stdout;
    for part in [
        "POST https://mail.example/a%2Fb?api_key=[redacted]\n",
        "\nauthorization: Bearer [redacted]\n",
        r#""to":["x"]}"#,
    ] {
        assert_has(&shown, part);
    }
    let shown = check(&rig, "--type convert --payload 1", &[TOKEN]).await.ok().stdout;
    for part in [
        "# submit\nPOST https://convert.example/tasks",
        "# cancel\nDELETE https://convert.example/TICKET",
    ] {
        assert_has(&shown, part);
    }
    check(&rig, "--type welcome --payload {}", &[TOKEN])
        .await
        .failed(2, "no value for {{ payload.user }}");
    check(&rig, "--type report --payload {}", &[TOKEN]).await.failed(2, "neither http nor poll");
}

#[tokio::test]
async fn start_finds_a_worker_that_could_not_run() {
    let rig = Rig::start().await;
    check(&rig, "", &[]).await.ok();
    check(&rig, "--start --queue q", &[]).await.failed(2, "no handler");
    check(&rig, "--start --queue q --pool -- python3 -m absent", &[])
        .await
        .failed(2, "No module named absent");
    let pool = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/pool.py");
    check(&rig, &format!("--start --queue q --pool -- python3 {pool} 1"), &[]).await.ok();
}

#[tokio::test]
async fn the_published_schema_is_the_codes_and_judges_files_as_the_code_does() {
    let rig = Rig::start().await;
    let schema = rig.run("config schema").await.ok().json();
    let published: Value = include_str!("../../../docs/ackline.schema.json").parse().unwrap();
    assert!(schema == published, "run: ackline config schema > docs/ackline.schema.json");
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    compiler.add_resource("urn:ackline", schema).unwrap();
    let index = compiler.compile("urn:ackline", &mut schemas).unwrap();
    let judge = |text: &str| {
        schemas
            .validate(&toml::from_str(text).unwrap(), index)
            .map_err(|error| format!("{error:#}"))
    };

    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let texts = |folder| {
        root.join(folder)
            .read_dir()
            .unwrap()
            .filter_map(|file| std::fs::read_to_string(file.unwrap().path()).ok())
    };
    let block = regex::Regex::new(r"(?s)```toml\n(.*?)```").unwrap();
    let in_manual = texts("docs").flat_map(|page| {
        Vec::from_iter(block.captures_iter(&page).map(|found| found[1].to_owned()))
    });
    let files = Vec::from_iter(
        texts("examples/config")
            .chain(in_manual)
            .chain([CONFIG.to_owned(), "worker.grace = 0".to_owned()]),
    );
    assert!(files.len() > 20);
    for text in files {
        assert_eq!(judge(&text), Ok(()), "{text}");
    }
    for text in [
        "worker.concurency = 1",
        "worker.lease = 8",
        "queues.q.hold = 'tenant'",
        "handlers.a.http.rules = [{ then = 'skip' }]",
        "handlers.a.poll.check.url = 'http://a'",
        "handlers.a.workflow.b.aftr = []",
    ] {
        rig.write("ackline.toml", text);
        assert!(judge(text).is_err(), "{text}");
        check(&rig, "--syntax", &[]).await.failed(2, "ackline.toml, line 1");
    }
}

#[tokio::test]
async fn secrets_inside_urls_bodies_and_arguments_are_hidden() {
    let rig = Rig::start().await;
    let config = r#"
        worker.queues = ["q"]
        handlers.a.http = { url = "http://SECRET-one:@127.0.0.1/", json.passwd = "SECRET-two" }
        handlers.b.http = { url = "http://127.0.0.1/", body = '{"password": "SECRET-three", "n": 1}' }
        handlers.c.exec = ["true", "-H", "Authorization: Bearer SECRET-four", "-u", "me:SECRET-five"]
    "#;
    rig.write("ackline.toml", config);
    for job_type in ["a", "b"] {
        let shown =
            rig.run(&format!("config check --payload 1 --type {job_type}")).await.ok().stdout;
        assert!(shown.contains("[redacted]") && !shown.contains("SECRET"), "{shown}");
    }
}

#[tokio::test]
async fn a_guessed_variable_gets_a_warning_and_one_from_kubernetes_does_not() {
    let rig = Rig::start().await;
    let mut check = rig.ackline("config check");
    check.env("ACKLINE_JOB_TIMEOUT", "5s").env("ACKLINE_REDIS_PORT", "1");
    let checked = Process::spawn(check.env("ACKLINE_SERVE_PORT", "tcp://x:1")).exit().await;
    let said = format!("{}{}", checked.stdout, checked.stderr);
    let names = ["ACKLINE_JOB_TIMEOUT is", "ACKLINE_REDIS_PORT is", "ACKLINE_SERVE_PORT"];
    assert_eq!(names.map(|name| said.contains(name)), [true, true, false], "{said}");
}
