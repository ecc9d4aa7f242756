//! No secret reaches a log or an error, and no output is changed for one that its request did not carry.

use ackline::{Failure, Handler, Handlers, Worker};
use serde_json::json;

use crate::support::mock::{Mock, answer};
use crate::support::proxy::Proxy;
use crate::support::{QUEUE, Rig, assert_has, until};

/// Every spelling of the key holds this.
const CORE: &str = "s3cr3t";
const KEY: &str = "s3cr3t/+ &\"s3cr3t";

#[tokio::test]
async fn a_key_in_the_query_that_the_api_echoes_is_stored_and_logged_nowhere() {
    let rig = Rig::start().await;
    let api = Mock::start(|seen| {
        let echo = format!(
            "{} {} {}",
            seen.uri,
            seen.param("key"),
            json!(seen.param("key")).to_string().replace('/', "\\/")
        );
        match seen.text() {
            // The key straddles the place where an error is cut, or the limit of an output.
            "cut-error" => answer(400, &[], "x".repeat(485) + &seen.param("key")),
            "too-large" => {
                answer(200, &[], "x".repeat((1 << 20) - 8) + &seen.param("key").repeat(5))
            }
            status => answer(
                status.parse().unwrap(),
                &[("location", &format!("/to{}", seen.uri.to_string().replace('?', "/")))],
                echo,
            ),
        }
    })
    .await;
    let closed = Proxy::to(rig.server.port).await;
    closed.point_at(None);
    let config = r#"
        handlers."*".http.url = "{{ var.API }}/?key={{ env.KEY }}"
        handlers.down.http.url = "{{ env.DOWN }}"
    "#;
    let down = format!("{}/?key={CORE}{CORE}", closed.url().replace("redis:", "http:"));
    let flags = "--log trace --max-attempts 2 --backoff 1ms --max-snooze 1ms --hold-queue false";
    let worker =
        rig.configured_worker(flags, config, &[("API", &api.url), ("KEY", KEY), ("DOWN", &down)]);
    for payload in ["200", "302", "400", "401", "500", "cut-error", "too-large"] {
        rig.xadd(&[("payload", payload)]).await;
    }
    rig.xadd(&[("type", "down")]).await;
    let outcomes = rig.audit().await;
    assert_eq!(outcomes[0]["output"], "/?key=[redacted] [redacted] \"[redacted]\"");
    assert_eq!(outcomes[0]["output_redacted"], true);
    assert_has(outcomes[7]["error"].to_string(), "the request failed");
    assert_eq!(
        (api.seen()[0].param("key"), &outcomes[6]["output_truncated"]),
        (KEY.to_owned(), &json!(true))
    );
    let dead = rig.run("dead list q --json").await.ok().stdout;
    for text in [json!(outcomes).to_string(), dead, worker.terminate().await.stderr] {
        assert!(!text.contains(CORE), "{}", text.replace("xxxxxxxx", ""));
    }
}

#[tokio::test]
async fn a_secret_file_is_read_again_when_it_changes() {
    let (rig, api) =
        (Rig::start().await, Mock::start(|seen| answer(200, &[], seen.header("x-key"))).await);
    rig.write("token", "first-key-of-the-api\n");
    let config =
        r#"handlers."*".http = { url = "{{ var.API }}", headers.X-Key = '{{ file "token" }}' }"#;
    let _worker = rig.configured_worker("", config, &[("API", &api.url)]);
    for key in ["first-key-of-the-api", "second-key-of-the-api"] {
        until("the key to be sent", async || {
            assert_eq!(rig.success(&rig.xadd(&[("payload", "1")]).await, 1).await, "[redacted]");
            api.seen().pop().unwrap().header("x-key") == key
        })
        .await;
        rig.write("token", "second-key-of-the-api\r\n");
    }
}

#[tokio::test]
async fn an_error_in_the_config_file_does_not_quote_its_line() {
    let rig = Rig::start().await;
    for config in [
        format!("redis = \"redis://:{CORE}@host"),
        format!("handlers.a.http.headers = 'Bearer {CORE}'"),
        format!("handlers.a.http.url = 'ftp://x/?key={CORE}'"),
    ] {
        let exit = rig.configured_worker("", &config, &[]).exit().await;
        exit.failed(2, "line 1");
        assert!(!exit.stderr.contains(CORE));
    }
}

#[tokio::test]
async fn a_key_is_hidden_in_a_flags_url_behind_a_scheme_word_and_from_programs() {
    let rig = Rig::start().await;
    let api = Mock::start(|seen| {
        answer(
            200,
            &[],
            format!(
                "markdown {}{}",
                seen.param("api_key"),
                seen.header("authorization").replace("Bearer ", "")
            ),
        )
    })
    .await;
    let config = r#"
        handlers.bearer.http = { url = "{{ var.API }}", headers.Authorization = "{{ env.AUTH }}" }
        handlers.program.exec = ["sh", "-c", "echo $AUTH >&2; exit 65"]
    "#;
    let flags = format!("--http {}/?format=markdown&api_key=a-key-in-the-url", api.url);
    let _worker = rig.configured_worker(
        &flags,
        config,
        &[("API", &api.url), ("AUTH", "Bearer a-key-in-the-header")],
    );
    for kind in ["bearer", "other"] {
        assert_eq!(rig.success(&rig.xadd(&[("type", kind)]).await, 1).await, "markdown [redacted]");
    }
    assert_eq!(
        rig.death(&rig.xadd(&[("type", "program")]).await).await,
        "exit status 65: [redacted]"
    );
}

#[tokio::test]
async fn an_output_keeps_whatever_only_looks_like_a_secret() {
    const LONG: &str = "the-key-of-another-handler";
    let rig = Rig::start().await;
    let api = Mock::start(|seen| match seen.uri.path() {
        "/number" => answer(200, &[], format!(r#"{{"card":{}}}"#, seen.header("x-card"))),
        _ => answer(
            200,
            &[],
            json!({ "invoice": 912345, "note": LONG, "from": seen.header("x-source") }).to_string(),
        ),
    })
    .await;
    let config = r#"
        handlers.short.http = { url = "{{ var.API }}/{{ env.ACCOUNT }}", headers.X-Source = "billing-service-eu-west", form.product_code = "billing-service-eu-west" }
        handlers.long.http = { url = "{{ var.API }}", headers.X-Key = "{{ env.LONG }}" }
        handlers.number.http = { url = "{{ var.API }}/number", headers.X-Card = "{{ env.CARD }}" }
        handlers.program = { exec = ["cat"], follow_up = [{ type = "next" }] }
        handlers.next.exec = ["tee", "next"]
    "#;
    let variables =
        [("API", &*api.url), ("ACCOUNT", "1234"), ("LONG", LONG), ("CARD", "4242424242424242")];
    let _worker = rig.configured_worker("", config, &variables);
    let whole = json!({ "invoice": 912345, "note": LONG, "from": "billing-service-eu-west" });
    let run = async |job_type| {
        let payload = if job_type == "program" { whole.to_string() } else { "{}".to_owned() };
        rig.outcome(&rig.xadd(&[("type", job_type), ("payload", &payload)]).await).await
    };
    for job_type in ["short", "program"] {
        let outcome = run(job_type).await;
        assert_eq!((&outcome["output"], &outcome["output_redacted"]), (&whole, &json!(null)));
    }
    assert_eq!(rig.wait_lines("next", 1).await, [whole.to_string()]);

    let echoed = run("long").await;
    assert_eq!(
        json!([echoed["output"]["invoice"], echoed["output"]["note"], echoed["output_redacted"]]),
        json!([912345, "[redacted]", true])
    );
    let broken = run("number").await;
    assert_eq!(
        json!([broken["state"], broken["output"], broken["output_truncated"]]),
        json!(["succeeded", null, true])
    );
}

#[tokio::test]
async fn the_workers_own_secrets_and_those_written_into_the_file_reach_no_log_or_error() {
    let rig = Rig::start().await;
    rig.redis::<()>(&["ACL", "SETUSER", "jobs", "on", ">s3cr3t/redis", "~*", "+@all"]).await;
    let api = Mock::start(|seen| {
        answer(400, &[], format!("{:?} {} {}", seen.headers, seen.uri, seen.text()))
    })
    .await;
    let config = r#"
        [handlers.echo.http]
        url = "{{ var.API }}"
        headers = { Authorization = "Bearer s3cr3t-bearer", X-Tenant = "s3cr3t-custom", Cookie = "a={{ id }}; b=s3cr3t-cookie" }
        query.api_key = "s3cr3t-query"
        json.password = "s3cr3t-member"
        json.key = "s3cr3t-json-key"
        [handlers.text.http]
        url = "{{ var.API }}"
        body = "user=ada&password=s3cr3t-body"
        [handlers.theirs.http]
        url = "{{ payload.callback }}"
        allow = ["127.0.0.1"]
        headers.Authorization = "Bearer {{ payload.token }}"
        body = "done"
        [handlers.traced]
        exec = ["sh", "-xc", ": -H 'Authorization: Bearer s3cr3t-script' --token s3cr3t-flag ; exit 65"]
        [handlers.env]
        exec = ["sh", "-c", "env | grep -E '^(ACKLINE|REDIS)' | tee inherited >&2; echo $1 >&2; exit 65", "--token", "s3cr3t-argument"]
    "#;
    let url = rig.server.url().replace("//", "//jobs:s3cr3t%2Fredis@");
    let variables = [
        ("API", &*api.url),
        ("REDIS_URL", &url),
        ("ACKLINE_REDIS_PASSWORD", "s3cr3t/redis"),
        ("ACKLINE_API_TOKEN", "s3cr3t-token"),
        ("ACKLINE_DASHBOARD_PASSWORD", "s3cr3t-dashboard"),
    ];
    let worker = rig.configured_worker("--log trace", config, &variables);
    let mut texts = Vec::new();
    for job_type in ["echo", "text", "traced", "env"] {
        let id = rig.xadd(&[("type", job_type)]).await;
        assert_has(rig.death(&id).await, "[redacted]");
        texts.push(rig.run(&format!("job show q {id} --json")).await.ok().stdout);
    }
    let callback = format!("{}/?token=s3cr3t-callback", api.url);
    let fields = [("type", "theirs"), ("callback", &callback), ("token", "s3cr3t-of-the-job")];
    texts.push(rig.death(&rig.xadd(&fields).await).await);
    texts.push(worker.terminate().await.stderr);
    for text in texts {
        assert!(!text.contains(CORE), "{text}");
    }
    let inherited = rig.lines("inherited").join("\n");
    assert_has(&inherited, "ACKLINE_REDIS_PASSWORD=s3cr3t/redis");
    assert!(!inherited.contains("TOKEN") && !inherited.contains("DASHBOARD"), "{inherited}");
}

#[tokio::test]
async fn a_rust_handlers_error_and_panic_do_not_quote_the_password_of_redis() {
    let rig = Rig::start().await;
    rig.redis::<()>(&["ACL", "SETUSER", "jobs", "on", ">s3cr3t-embedded", "~*", "+@all"]).await;
    let url = rig.server.url().replace("//", "//jobs:s3cr3t-embedded@");
    let handler = Handler::new(async |panics: bool, _| match panics {
        true => panic!("cannot use s3cr3t-embedded"),
        false => Err::<(), _>(Failure::retry("cannot use s3cr3t-embedded")),
    });
    tokio::spawn(Worker::new(url, Handlers::new().catch_all(handler)).queue(QUEUE).run());
    for panics in ["false", "true"] {
        let id = rig.xadd(&[("payload", panics), ("max_attempts", "1")]).await;
        assert_has(rig.death(&id).await, "cannot use [redacted]");
    }
}
