//! The example files for Azure's, Google's and the plain style of polling, against mocks of each.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use ackline::State;
use axum::http::Method;
use axum::response::Response;
use serde_json::{Value, json};

use crate::support::mock::{Mock, Seen, answer};
use crate::support::process::Process;
use crate::support::{QUEUE, Rig, assert_has, until};

const AZURE: &str = include_str!("../../../examples/config/poll-azure.toml");
const GOOGLE: &str = include_str!("../../../examples/config/poll-google.toml");
const PLAIN: &str = include_str!("../../../examples/config/poll-location.toml");

fn worker(rig: &Rig, example: &str, api: &Mock) -> Process {
    rig.write("google-token", "the-token\n");
    let urls =
        ["AZURE_API", "AZURE_LOGIN", "GOOGLE_API", "EXPORT_API"].map(|name| (name, &*api.url));
    let secrets = [
        ("AZURE_CLIENT_ID", "app"),
        ("AZURE_CLIENT_SECRET", "s3cr~t+"),
        ("EXPORT_TOKEN", "the-token"),
    ];
    let config = example.replace("interval = \"5s\"", "interval = \"10ms\"");
    rig.configured_worker("--lease 1s --max-attempts 1", &config, &[&urls[..], &secrets].concat())
}

fn ok(body: Value) -> Response {
    answer(200, &[], body.to_string())
}

async fn run(rig: &Rig, payload: &str) -> String {
    rig.xadd(&[("payload", payload)]).await
}

/// Cancels a job whose task never ends, and gives the request that this causes.
async fn cancel(rig: &Rig, api: &Mock) -> Seen {
    let id = run(rig, "endless").await;
    until("a check", async || api.seen().iter().any(|seen| seen.uri.path().contains("endless")))
        .await;
    rig.admin.cancel(QUEUE, &id).await.unwrap();
    rig.wait_state(&id, State::Cancelled).await;
    api.seen().pop().unwrap()
}

fn azure(seen: &Seen) -> Response {
    let (home, path) = (format!("http://{}", seen.header("host")), seen.uri.path());
    let operation = format!("{home}/operations/{}?api-version=1", seen.text());
    match (path, seen.text()) {
        ("/oauth2/v2.0/token", _) if seen.param("client_secret") == "s3cr~t+" => {
            ok(json!({"token_type": "Bearer", "expires_in": 3599, "access_token": "entra-token"}))
        }
        _ if seen.header("authorization") != "Bearer entra-token" => answer(403, &[], ""),
        ("/translator/document/batches", "small") => ok(json!("at once")),
        ("/translator/document/batches", "arm") => {
            answer(202, &[("azure-asyncoperation", &operation), ("location", "/results/arm")], "")
        }
        ("/translator/document/batches", _) => {
            answer(202, &[("operation-location", &operation), ("retry-after", "0")], "")
        }
        ("/results/arm" | "/results/linked", _) if seen.repeat == 0 => answer(503, &[], ""),
        ("/results/arm" | "/results/linked", _) => ok(json!(path)),
        _ if seen.repeat == 0 || path.ends_with("endless") => ok(json!({"status": "Running"})),
        ("/operations/linked", _) => {
            ok(json!({"status": "Succeeded", "resourceLocation": format!("{home}/results/linked")}))
        }
        ("/operations/bad", _) => {
            ok(json!({"status": "ValidationFailed", "error": {"code": "InvalidRequest"}}))
        }
        _ => ok(json!({"status": "Succeeded"})),
    }
}

#[tokio::test]
async fn azure_style_finds_the_result_wherever_it_is_and_cancels_by_delete() {
    let (rig, api) = (Rig::start().await, Mock::start(azure).await);
    let _worker = worker(&rig, AZURE, &api);
    for (payload, output) in [
        ("small", json!("at once")),
        ("arm", json!("/results/arm")),
        ("linked", json!("/results/linked")),
        ("inline", json!({"status": "Succeeded"})),
    ] {
        assert_eq!(rig.success(&run(&rig, payload).await, 1).await, output);
    }
    assert_has(rig.death(&run(&rig, "bad").await).await, "InvalidRequest");
    let last = cancel(&rig, &api).await;
    assert_eq!(
        (&last.method, last.uri.to_string()),
        (&Method::DELETE, "/operations/endless?api-version=1".into())
    );
    assert_eq!(last.header("authorization"), "Bearer entra-token");
    // One token, and one submit for each job.
    assert_eq!(api.count(Method::POST), 1 + 6);
    rig.audit().await;
}

fn google(seen: &Seen) -> Response {
    let (done, name) = (
        json!({"done": true, "response": {"labels": 2}}),
        format!("projects/7/operations/{}", seen.text()),
    );
    match seen.uri.path().trim_start_matches("/v1/projects/7/operations/") {
        _ if seen.header("authorization") != "Bearer the-token" => answer(403, &[], ""),
        "/v1/videos:annotate" if seen.text() == "small" => ok(done),
        "/v1/videos:annotate" => ok(json!({ "name": name })),
        "good%20one" if seen.repeat > 0 => ok(done),
        "empty" => ok(json!({"done": true})),
        "bad" if seen.repeat > 0 => {
            ok(json!({"done": true, "error": {"code": 3, "message": "no such video"}}))
        }
        _ => ok(json!({"metadata": {}})),
    }
}

#[tokio::test]
async fn google_style_keeps_the_names_slashes_and_takes_a_done_error_for_a_failure() {
    let (rig, api) = (Rig::start().await, Mock::start(google).await);
    let _worker = worker(&rig, GOOGLE, &api);
    for payload in ["small", "good one"] {
        assert_eq!(rig.success(&run(&rig, payload).await, 1).await, json!({"labels": 2}));
    }
    assert_eq!(rig.success(&run(&rig, "empty").await, 1).await, json!(null));
    assert_has(rig.death(&run(&rig, "bad").await).await, "no such video");
    assert_has(rig.death(&run(&rig, "../../8").await).await, "a segment of . or ..");
    let last = cancel(&rig, &api).await;
    assert_eq!(
        (&last.method, last.uri.path()),
        (&Method::POST, "/v1/projects/7/operations/endless:cancel")
    );
    assert_eq!(
        (last.header("content-length"), last.header("authorization")),
        ("0", "Bearer the-token")
    );
    rig.audit().await;
}

/// A payload that is a URL says where the result is.
fn plain() -> impl Fn(&Seen) -> Response {
    move |seen| match seen.uri.path() {
        _ if seen.header("authorization") != "Bearer the-token" => answer(403, &[], ""),
        "/exports" if seen.text() == "cached" => answer(303, &[("location", "/files/1")], ""),
        "/exports" if seen.text().contains('/') => {
            answer(202, &[("location", &format!("/tasks/moved?to={}", seen.text()))], "")
        }
        "/exports" => answer(202, &[("location", &format!("/tasks/{}", seen.text()))], ""),
        "/files/1" => ok(json!("the file")),
        "/tasks/moved" => answer(303, &[("location", &seen.param("to"))], ""),
        "/tasks/direct" if seen.repeat > 0 => ok(json!("the answer")),
        _ => answer(202, &[], ""),
    }
}

#[tokio::test]
async fn plain_style_follows_a_303_and_sends_nothing_of_its_own_to_another_origin() {
    let (rig, api) = (Rig::start().await, Mock::start(plain()).await);
    let storage = Mock::start(|_| ok(json!("the stored file"))).await;
    let stored = format!("{}/blob", storage.url);
    let guarded = worker(&rig, PLAIN, &api);
    for (payload, output) in
        [("direct", "the answer"), ("cached", "the file"), ("/files/1", "the file")]
    {
        assert_eq!(rig.success(&run(&rig, payload).await, 1).await, output);
    }
    assert_has(rig.death(&run(&rig, &stored).await).await, "no public address");
    assert_eq!(cancel(&rig, &api).await.method, Method::DELETE);
    guarded.terminate().await;

    let _worker =
        worker(&rig, &format!("{PLAIN}[handlers.'*'.poll.result]\nallow = ['127.0.0.1']"), &api);
    assert_eq!(rig.success(&run(&rig, &stored).await, 1).await, "the stored file");
    let [seen] = &storage.seen()[..] else { panic!("{:?}", storage.seen()) };
    let mut headers = Vec::from_iter(seen.headers.keys().map(|name| name.as_str()));
    headers.sort_unstable();
    assert_eq!(headers, ["accept", "accept-encoding", "host", "user-agent"]);
}

#[tokio::test]
async fn a_check_that_gets_401_keeps_its_ticket_and_has_no_idempotency_key() {
    let (rig, is_valid) = (Rig::start().await, Arc::new(AtomicBool::new(false)));
    let flag = is_valid.clone();
    let api = Mock::start(move |seen| match seen.uri.path() {
        "/exports" => answer(202, &[("location", "/tasks/1")], ""),
        _ if flag.load(SeqCst) => ok(json!(7)),
        _ => answer(401, &[("retry-after", "0")], ""),
    })
    .await;
    let _worker = worker(&rig, &PLAIN.replace("resume = true", ""), &api);
    let id = run(&rig, "1").await;
    rig.wait_total("snoozed", 2).await;
    is_valid.store(true, SeqCst);
    assert_eq!(rig.success(&id, 1).await, 7);
    let with_key = api.seen().into_iter().filter(|seen| !seen.header("idempotency-key").is_empty());
    assert_eq!(Vec::from_iter(with_key.map(|seen| seen.method)), [Method::POST]);
    rig.audit().await;
}

#[tokio::test]
async fn a_job_that_is_cancelled_during_its_submit_still_cancels_the_task() {
    let (rig, gate) = (Rig::start().await, Arc::new(tokio::sync::Notify::new()));
    let opened = gate.clone();
    let api = Mock::start_async(move |seen| {
        let opened = opened.clone();
        async move {
            if seen.method == Method::POST {
                opened.notified().await;
            }
            answer(202, &[("location", "/tasks/1")], "")
        }
    })
    .await;
    let _worker = worker(&rig, PLAIN, &api);
    let id = run(&rig, "1").await;
    api.wait_seen(1).await;
    rig.admin.cancel(QUEUE, &id).await.unwrap();
    // The first heartbeat brings the news, and the second shows that it has arrived.
    rig.wait_heartbeats(2).await;
    gate.notify_one();
    rig.wait_state(&id, State::Cancelled).await;
    assert_eq!(api.count(Method::DELETE), 1);
}
