//! No key reaches a log, an error, a result or a dead job.

use serde_json::json;

use crate::support::mock::{Mock, answer};
use crate::support::proxy::Proxy;
use crate::support::{Rig, assert_has, until};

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
            // The key straddles the place where an error, or an output, is cut.
            "cut-error" => answer(400, &[], "x".repeat(485) + &seen.param("key")),
            "cut-output" => {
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
    for payload in ["200", "302", "400", "401", "500", "cut-error", "cut-output"] {
        rig.xadd(&[("payload", payload)]).await;
    }
    rig.xadd(&[("type", "down")]).await;
    let outcomes = rig.audit().await;
    assert_eq!(outcomes[0]["output"], "/?key=[redacted] [redacted] \"[redacted]\"");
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
    rig.write("token", "first-key\n");
    let config =
        r#"handlers."*".http = { url = "{{ var.API }}", headers.X-Key = '{{ file "token" }}' }"#;
    let _worker = rig.configured_worker("", config, &[("API", &api.url)]);
    for key in ["first-key", "second-key"] {
        until("the key to be sent", async || {
            assert_eq!(rig.success(&rig.xadd(&[("payload", "1")]).await, 1).await, "[redacted]");
            api.seen().pop().unwrap().header("x-key") == key
        })
        .await;
        rig.write("token", "second-key\r\n");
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
    let flags = format!("--http {}/?format=markdown&api_key=in-the-url", api.url);
    let _worker = rig.configured_worker(
        &flags,
        config,
        &[("API", &api.url), ("AUTH", "Bearer in-the-header")],
    );
    for kind in ["bearer", "other"] {
        assert_eq!(rig.success(&rig.xadd(&[("type", kind)]).await, 1).await, "markdown [redacted]");
    }
    assert_eq!(
        rig.death(&rig.xadd(&[("type", "program")]).await).await,
        "exit status 65: [redacted]"
    );
}
