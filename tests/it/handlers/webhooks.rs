//! Delivery to the endpoints in keys' records. Every endpoint is a mock on loopback.

use std::sync::atomic::{AtomicBool, Ordering};

use ackline::{KeyRecord, Reason, State};
use serde_json::{Value, json};
use standardwebhooks::Webhook;

use crate::api::Api;
use crate::support::mock::{Mock, answer};
use crate::support::process::Process;
use crate::support::web::Web;
use crate::support::{QUEUE, Rig, assert_has, eventually};

const OLD: &str = "whsec_b2xkLXNpZ25pbmctc2VjcmV0";
const NEW: &str = "whsec_bmV3LXNpZ25pbmctc2VjcmV0";

/// The example, on the test's queue, with loopback opened and some of its text replaced.
fn worker(rig: &Rig, changes: &[(&str, &str)]) -> Process {
    let example = include_str!("../../../examples/config/webhooks.toml")
        .replace("queues.webhooks", "queues.q");
    let config = changes.iter().fold(example, |config, (from, to)| config.replace(from, to));
    rig.configured_worker("--log debug", &format!("{config}allow = ['127.0.0.0/8']"), &[])
}

async fn endpoint(rig: &Rig, key: &str, url: &str) {
    rig.admin.set_key_record(QUEUE, key, KeyRecord::new().url(url).secret(OLD)).await.unwrap();
}

async fn notice(rig: &Rig) -> Value {
    let (_, fields): (String, Vec<String>) = eventually("the notice", async || {
        rig.redis::<Vec<_>>(&["XRANGE", "ackline:{app}", "-", "+"]).await.pop()
    })
    .await;
    assert_eq!(fields[..2], ["type", "endpoint_disabled"]);
    serde_json::from_str(fields.last().unwrap()).unwrap()
}

#[tokio::test]
async fn the_example_signs_with_each_secret_of_a_rotation_and_shows_none_of_them() {
    let rig = Rig::start().await;
    let echo = |seen: &crate::support::mock::Seen| {
        format!("{} {}", seen.uri, seen.header("authorization"))
    };
    let mock = Mock::start(move |seen| answer(200, &[], echo(seen))).await;
    let (api, worker) = (Api::start(&rig, "").await, worker(&rig, &[]));
    rig.write("secret.txt", format!("\u{feff}{OLD}\r\n"));
    rig.write("headers.txt", "Authorization: Bearer customers-token\r\n\r\n");
    let url = format!("{}/hooks/path-with-a-secret", mock.url);
    let store = format!(
        "key record q acme --url {url} --secret-file secret.txt --headers-file headers.txt"
    );
    let mut shown = vec![rig.run(&store).await.ok().stdout];
    for (change, verifies) in [
        (json!({}), [true, false]),
        (json!({ "add_secret": NEW }), [true, true]),
        (json!({ "keep_secrets": 1 }), [false, true]),
    ] {
        shown
            .push(api.expect(200, "PATCH keys/acme/record", &change.to_string()).await.to_string());
        let id = rig.xadd(&[("key", "acme"), ("payload", r#"{"n":1}"#)]).await;
        assert_eq!(rig.success(&id, 1).await, "[redacted] [redacted]");
        let seen = mock.seen().pop().unwrap();
        let verified = [OLD, NEW]
            .map(|it| Webhook::new(it).unwrap().verify(&seen.body, &seen.headers).is_ok());
        assert_eq!((verified, seen.header("authorization")), (verifies, "Bearer customers-token"));
        shown.push(rig.run(&format!("job show q {id} --json")).await.ok().stdout);
    }
    for (body, field) in [
        (json!({ "secrets": NEW }), "secrets"),
        (json!({ "url": "ftp://x/path-with-a-secret" }), "url"),
        (json!({ "headers": { "Host": "x" } }), "headers"),
    ] {
        let refusal = api.expect(400, "PATCH keys/acme/record", &body.to_string()).await;
        assert_eq!(refusal["field"], field);
        shown.push(refusal.to_string());
    }
    let page = Web::serve(&rig, "").await.get("/key?queue=q&key=acme").await.1;
    assert_has(&page, &mock.url);
    shown.extend([
        page,
        rig.run("key show q acme --json").await.ok().stdout,
        worker.log(),
        api.web.process.log(),
    ]);
    for secret in [&OLD[6..], &NEW[6..], "customers-token", "path-with-a-secret"] {
        assert!(shown.iter().all(|text| !text.contains(secret)), "{secret} is shown");
    }
    rig.write("headers.txt", "");
    rig.run("key record q acme --headers-file headers.txt").await.failed(2, "is empty");
    assert_eq!(
        rig.run("key record q acme --no-headers --json").await.ok().json()["record"]["headers"],
        json!([])
    );
    api.expect(200, "DELETE keys/acme/record", "").await;
    assert_has(rig.death(&rig.xadd(&[("key", "acme")]).await).await, "has no record");
}

#[tokio::test]
async fn an_endpoint_that_is_gone_is_disabled_and_its_jobs_are_kept_in_order() {
    static IS_BACK: AtomicBool = AtomicBool::new(false);
    let rig = Rig::start().await;
    let gone =
        Mock::start(|_| answer(if IS_BACK.load(Ordering::SeqCst) { 200 } else { 410 }, &[], ""))
            .await;
    let (busy, well) =
        (Mock::start(|_| answer(429, &[], "")).await, Mock::start(|_| answer(204, &[], "")).await);
    for (key, mock) in [("gone", &gone), ("busy", &busy), ("well", &well)] {
        endpoint(&rig, key, &mock.url).await;
    }
    let jobs = |key: &'static str| {
        (0..3).map(move |n| vec![("key", key.to_owned()), ("payload", n.to_string())])
    };
    let ids = rig.xadd_all(["gone", "busy", "well"].into_iter().flat_map(jobs)).await;
    let _worker = worker(&rig, &[]);
    rig.success(&ids[8], 1).await;
    assert_eq!(
        notice(&rig).await,
        json!({ "queue": "q", "key": "gone", "reason": "HTTP 410 Gone" })
    );
    rig.wait_state(&ids[0], State::Held).await;
    assert_eq!(rig.admin.explain(QUEUE, &ids[2]).await.unwrap().reason, Reason::KeyDisabled);
    assert_eq!([gone.seen().len(), busy.seen().len()], [1, 1]);

    IS_BACK.store(true, Ordering::SeqCst);
    rig.run("key resume q gone").await.ok();
    rig.success(&ids[2], 1).await;
    rig.success(&ids[0], 1).await;
    assert_eq!(Vec::from_iter(gone.seen().iter().map(|seen| seen.text())), ["0", "0", "1", "2"]);
    assert_eq!(rig.admin.counts("app").await.unwrap().waiting, 1);
}

#[tokio::test]
async fn retries_follow_their_list_and_an_endpoint_that_keeps_failing_is_disabled() {
    static IS_BACK: AtomicBool = AtomicBool::new(false);
    let rig = Rig::start().await;
    let mock =
        Mock::start(|_| answer(if IS_BACK.load(Ordering::SeqCst) { 200 } else { 404 }, &[], ""))
            .await;
    endpoint(&rig, "k", &mock.url).await;
    let delays = (r#""5s", "5m", "30m", "2h", "5h", "10h", "10h""#, r#""1500ms""#);
    let _worker = worker(&rig, &[delays, ("3d", "1500ms")]);
    let first = rig.xadd(&[("key", "k"), ("payload", "0")]).await;
    assert_has(rig.death(&first).await, "HTTP 404");
    assert_has(notice(&rig).await["reason"].as_str().unwrap(), "disable_after");
    let second = rig.xadd(&[("key", "k"), ("payload", "1")]).await;
    rig.wait_state(&second, State::Held).await;

    IS_BACK.store(true, Ordering::SeqCst);
    let api = Api::start(&rig, "").await;
    assert_eq!(api.expect(200, "POST keys/k/replay?since=1h", "").await["count"], 1);
    rig.success(&second, 1).await;
    assert_eq!(Vec::from_iter(mock.seen().iter().map(|seen| seen.text())), ["0", "0", "0", "1"]);
}

#[tokio::test]
async fn a_customers_url_reaches_loopback_only_if_that_is_allowed_and_is_never_redirected() {
    let rig = Rig::start().await;
    let mock = Mock::start(|seen| match seen.uri.path() {
        "/moved" => answer(307, &[("location", "/target")], ""),
        _ => answer(200, &[], "1"),
    })
    .await;
    let config = r#"
        handlers.guarded.http.url = "{{ payload.url }}"
        handlers.open.http = { url = "{{ payload.url }}", allow = ["127.0.0.1"] }
    "#;
    let _worker = rig.configured_worker("", config, &[]);
    let by_name = mock.url.replace("127.0.0.1", "localhost");
    for url in [&mock.url, &by_name, &mock.url.replace("127.0.0.1", "2130706433")] {
        let id = rig.xadd(&[("type", "guarded"), ("url", url)]).await;
        assert_has(rig.death(&id).await, "has no public address");
    }
    assert!(mock.seen().is_empty());
    rig.success(&rig.xadd(&[("type", "open"), ("url", &by_name)]).await, 1).await;
    let moved = rig.xadd(&[("type", "open"), ("url", &format!("{}/moved", mock.url))]).await;
    assert_has(rig.death(&moved).await, "redirects are not followed");
    assert_eq!(mock.seen().len(), 2);
}
