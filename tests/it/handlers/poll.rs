//! The poll handler, with the example files.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use ackline::{SetbackKind, State};
use axum::http::Method;
use serde_json::json;

use crate::support::mock::{Mock, Seen, answer};
use crate::support::process::Process;
use crate::support::{Rig, assert_has};

const REST: &str = include_str!("../../../examples/config/poll-rest.toml");
const FORM: &str = include_str!("../../../examples/config/poll-form.toml");
const KEY: &str = "k3y/+&=secret";

/// A worker on an example file, with some of its text replaced and its waits made short.
fn worker(rig: &Rig, example: &str, changes: &[(&str, &str)], api: &Mock) -> Process {
    let hurry = [
        ("delay = \"1s\"", "delay = \"1ms\""),
        ("interval = \"2s\"", "interval = \"10ms\""),
        ("interval = \"5s\"", "interval = \"10ms\""),
        ("interval = \"30s\"", "interval = \"50ms\""),
    ];
    let changed = changes.iter().fold(example.to_owned(), |text, (from, to)| {
        assert_has(&text, from);
        text.replace(from, to)
    });
    let config = hurry.iter().fold(changed, |text, (from, to)| text.replace(from, to));
    let variables = [
        ("CONVERT_API", &*api.url),
        ("OCR_API", &api.url),
        ("CONVERT_TOKEN", KEY),
        ("OCR_KEY", KEY),
    ];
    rig.configured_worker("--backoff 1ms --lease 1s", &config, &variables)
}

/// The form API. A task's `method` says how it fares: `submit:CODE`, `check:CODE`, or anything else.
fn form_api(seen: &Seen) -> axum::response::Response {
    let (method, ticket) = (seen.param("method"), seen.param("id"));
    let (status, request) = match seen.uri.path() {
        _ if seen.param("key") != KEY => (0, "ERROR_BAD_KEY"),
        "/submit" => method.strip_prefix("submit:").map_or((1, &*method), |code| (0, code)),
        _ if seen.repeat % 3 < 2 => (0, "NOT_READY"),
        _ => ticket.strip_prefix("check:").map_or((1, "the text"), |code| (0, code)),
    };
    answer(200, &[], json!({"status": status, "request": request}).to_string())
}

#[tokio::test]
async fn rest_style_submits_once_and_checks_until_the_status_word_through_failed_checks() {
    let rig = Rig::start().await;
    let api = Mock::start(|seen| match (seen.uri.path(), seen.repeat) {
        _ if seen.header("authorization") != format!("Bearer {KEY}") => answer(403, &[], ""),
        ("/conversions", _) => answer(202, &[], format!(r#"{{"id":{}}}"#, seen.text())),
        (_, 0) => answer(200, &[], r#"{"status":"queued"}"#),
        (_, 1) => answer(502, &[], "bad gateway"),
        (_, 2) => answer(200, &[], "<html>maintenance</html>"),
        (_, 3) => answer(429, &[("retry-after", "0")], ""),
        ("/conversions/a%2Fb", _) => {
            answer(200, &[], r#"{"status":"succeeded","result":{"pages":3}}"#)
        }
        _ => answer(200, &[], r#"{"status":"failed","error":"not a document"}"#),
    })
    .await;
    let _worker = worker(&rig, REST, &[], &api);
    assert_eq!(
        rig.success(&rig.xadd(&[("payload", r#""a/b""#)]).await, 1).await,
        json!({"pages": 3})
    );
    assert_has(rig.death(&rig.xadd(&[("payload", "77")]).await).await, "not a document");
    assert_eq!((api.count(Method::POST), api.count(Method::GET)), (2, 10));
    assert_has(rig.death(&rig.xadd(&[("payload", "null")]).await).await, "has no ticket in \"id\"");
    rig.audit().await;
}

#[tokio::test]
async fn rest_style_follows_a_location_only_on_its_own_origin() {
    let (rig, elsewhere) = (Rig::start().await, Mock::start(|_| answer(200, &[], "")).await);
    let api = Mock::start(|seen| match seen.uri.path() {
        "/conversions" => answer(202, &[("location", seen.text())], ""),
        _ if seen.repeat == 0 => answer(202, &[], ""),
        _ => answer(
            200,
            &[],
            json!({"status": "succeeded", "result": seen.uri.to_string()}).to_string(),
        ),
    })
    .await;
    let changes =
        [("ticket = \"id\"", ""), ("url = \"{{ var.CONVERT_API }}/conversions/{{ ticket }}\"", "")];
    let _worker = worker(&rig, REST, &changes, &api);
    for (location, path) in
        [("/tasks/1?v=2".to_owned(), "/tasks/1?v=2"), (format!("{}/tasks/2", api.url), "/tasks/2")]
    {
        assert_eq!(rig.success(&rig.xadd(&[("payload", &location)]).await, 1).await, path);
    }
    for location in [elsewhere.url.as_str(), elsewhere.url.trim_start_matches("http:")] {
        assert_has(
            rig.death(&rig.xadd(&[("payload", location)]).await).await,
            "own scheme, host and port",
        );
    }
    assert_eq!(elsewhere.seen().len(), 0);
}

#[tokio::test]
async fn form_style_sends_every_param_and_refuses_one_that_would_replace_a_configured_field() {
    let (rig, api) = (Rig::start().await, Mock::start(form_api).await);
    let _worker = worker(&rig, FORM, &[("/submit\"", "/submit?action=read\"")], &api);
    let add = async |params: serde_json::Value| {
        rig.xadd(&[("payload", &json!({"method": "invoice", "params": params}).to_string())]).await
    };
    for name in ["action", "key", "KEY", "key[]", " method", "json"] {
        assert_has(rig.death(&add(json!({ name: "x" })).await).await, "would replace");
    }
    let id = add(json!({"url": "a&key=1", "pages": 2})).await;
    assert_eq!(rig.success(&id, 1).await, "the text");
    let (seen, joined) = (api.seen(), |pairs: Vec<(String, String)>| {
        pairs.iter().map(|(name, value)| format!("{name}:{value}")).collect::<Vec<_>>()
    });
    assert_eq!(
        joined(seen[0].form()),
        ["pages:2", "url:a&key=1", "json:1", &format!("key:{KEY}"), "method:invoice"]
    );
    assert_eq!(joined(seen[1].query()), ["id:invoice", "json:1", &format!("key:{KEY}")]);
    assert_eq!((api.count(Method::POST), api.count(Method::GET)), (1, 3));
}

#[tokio::test]
async fn form_style_retries_or_snoozes_on_the_listed_codes_and_gives_up_on_the_rest() {
    let (rig, api) = (Rig::start().await, Mock::start(form_api).await);
    let _worker = worker(&rig, FORM, &[], &api);
    let send = async |method: &str| rig.xadd(&[("method", method), ("max_attempts", "2")]).await;
    for (method, attempts) in [
        ("submit:ERROR_ODD", 1),
        ("check:ERROR_ODD", 1),
        ("submit:ERROR_INTERNAL", 2),
        ("check:ERROR_INTERNAL", 2),
    ] {
        let (before, id) = (api.count(Method::POST), send(method).await);
        assert_has(rig.death(&id).await, method.split(':').nth(1).unwrap());
        assert_eq!(
            (&rig.outcome(&id).await["attempts"], api.count(Method::POST) - before),
            (&json!(attempts), attempts)
        );
    }
    let job = rig.wait_state(&send("submit:ERROR_NO_BALANCE").await, State::Retrying).await;
    assert_eq!((job.attempts, job.history[0].kind), (0, SetbackKind::Snoozed));
}

#[tokio::test]
async fn reaching_the_deadline_is_a_retry_that_submits_afresh_even_with_resume() {
    let rig = Rig::start().await;
    let api = Mock::start(|_| answer(200, &[], r#"{"id":1,"status":"queued"}"#)).await;
    let _worker = worker(&rig, REST, &[("\"10m\"", "\"1s\"")], &api);
    let error = rig.death(&rig.xadd(&[("max_attempts", "2")]).await).await;
    assert_has(error, "no answer within the deadline of 1s: the task is still pending");
    assert_eq!(api.count(Method::POST), 2);
    rig.audit().await;
}

#[tokio::test]
async fn after_a_crash_and_a_deploy_only_resume_goes_on_with_the_same_ticket() {
    for (resume, submits) in [("resume = true", 1), ("resume = false", 3)] {
        let (rig, ready) = (Rig::start().await, Arc::new(AtomicBool::new(false)));
        let flag = ready.clone();
        let api = Mock::start(move |_| {
            answer(200, &[], json!({"id": 1, "result": 5, "status": if flag.load(SeqCst) { "succeeded" } else { "queued" }}).to_string())
        })
        .await;
        let start = || {
            worker(
                &rig,
                REST,
                &[("resume = true", resume), ("[worker]", "[worker]\ngrace = 0")],
                &api,
            )
        };
        rig.xadd(&[("payload", "1")]).await;
        let mut crashing = start();
        api.wait_seen(3).await;
        crashing.kill();
        let deployed = start();
        api.wait_seen(api.seen().len() + 4).await;
        deployed.terminate().await;
        ready.store(true, SeqCst);
        let _last = start();
        assert_eq!(rig.audit_first_attempts().await[0]["output"], 5);
        assert_eq!(api.count(Method::POST), submits, "{resume}");
    }
}
