//! Adding jobs, and reading them.

use std::collections::BTreeSet;

use ackline::State;
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Api, TOKEN};
use crate::support::every_state::{STATES, id_of};
use crate::support::proxy::Proxy;
use crate::support::web::send;
use crate::support::{QUEUE, Rig, STREAM, assert_has, until, within};

#[tokio::test]
async fn a_payload_arrives_as_it_was_sent_and_the_same_id_adds_no_second_job() {
    let rig = Rig::start().await;
    let api = Api::start(&rig, "").await;
    let payload =
        r#"{"big": 123456789012345678901234567890, "price":1.10,"e":1E400,"s":"\u00e9\ud83d é"}"#;
    let job = format!(
        r#"{{"id":"a/b ?#%é","type":"t","key":9007199254740993,"meta":{{"n":1.0}},"payload":{payload}}}"#
    );
    let response = api.request("POST jobs").body(format!("\u{feff}{job}")).send().await.unwrap();
    assert_eq!(response.status(), 201);
    let path = response.headers()["location"]
        .to_str()
        .unwrap()
        .strip_prefix("/api/v1")
        .unwrap()
        .to_owned();
    let first: serde_json::Value = serde_json::from_str(&response.text().await.unwrap()).unwrap();
    assert_eq!(
        api.expect(200, "POST jobs", &job).await,
        json!({"id": "a/b ?#%é", "entry_id": first["entry_id"], "duplicate": true})
    );

    let (_, shown) = send(api.request(&format!("GET {path}"))).await;
    for part in
        [payload, r#""state":"waiting""#, r#""key":"9007199254740993""#, r#""meta":{"n":"1.0"}"#]
    {
        assert_has(&shown, part);
    }
    let _worker = rig.worker("", "cat >> runs");
    rig.success(&rig.accept("a/b ?#%é"), 1).await;
    assert_eq!(api.expect(200, "POST jobs", &job).await["duplicate"], true);
    rig.drained().await;
    assert_eq!(rig.lines("runs"), [payload]);
}

#[tokio::test]
async fn every_option_is_stored_under_its_xadd_name() {
    let rig = Rig::start().await;
    let api = Api::start(&rig, "").await;
    let parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let options = json!({
        "encoding": "msgpack", "delay": "1h", "run_at": "2099-01-01T00:00:00Z", "expires_in": "99y", "max_attempts": "3",
        "timeout": "5m", "reply_to": "r", "batch": "b", "after_batch": "a", "traceparent": parent, "tracestate": "a=b",
    });
    let mut job = options.clone();
    (job["id"], job["max_attempts"], job["payload_base64"], job["key"]) =
        (json!(7), json!(3), json!("MQ=="), Value::Null);
    let added =
        api.expect(201, "POST jobs?wait_for_replicas=1&max_backlog=1", &job.to_string()).await;
    assert_eq!(added["durability"], "unknown");
    let shown = api.expect(200, "GET jobs/7", "").await;
    assert_eq!((&shown["options"], &shown["payload_base64"]), (&options, &json!("MQ==")));
    assert_has(api.expect(503, "POST jobs?max_backlog=1", "{}").await.to_string(), "max_backlog");

    send(
        api.request("POST jobs")
            .header("traceparent", parent)
            .body(r#"{"id":"traced","payload":null}"#),
    )
    .await;
    let traced = rig.admin.job(QUEUE, "traced").await.unwrap().unwrap();
    assert_eq!(
        [traced.field("traceparent"), traced.field("payload")],
        [Some(parent.as_bytes()), Some(b"null")]
    );
}

#[tokio::test]
async fn bad_input_names_its_field_and_stores_nothing() {
    let rig = Rig::start().await;
    rig.write("ackline.toml", "worker.max_payload = '2KiB'");
    let api = Api::start(&rig, "").await;
    let (large, many) =
        (json!({"payload": "x".repeat(2048)}), json!({"jobs": vec![json!({}); 10_001]}));
    for (line, body, field) in [
        ("POST jobs", "", "body"),
        ("POST jobs", "[{}]", "body"),
        ("POST jobs", "{} {}", "body"),
        ("POST jobs", r#"{"payload": {"a": }"#, "payload"),
        ("POST jobs", r#"{"paylaod": 1}"#, "paylaod"),
        ("POST jobs", r#"{"id": "a", "id": "b"}"#, "id"),
        ("POST jobs", r#"{"id": ""}"#, "id"),
        ("POST jobs", r#"{"id": "a\n"}"#, "id"),
        ("POST jobs", r#"{"key": "\ud83d"}"#, "key"),
        ("POST jobs", r#"{"type": ["a"]}"#, "type"),
        ("POST jobs", r#"{"delay": 30}"#, "delay"),
        ("POST jobs", r#"{"max_attempts": 1.5}"#, "max_attempts"),
        ("POST jobs", r#"{"meta": {"Delay": "1h"}}"#, "meta"),
        ("POST jobs", r#"{"meta": {"_origin": "1-1"}}"#, "meta"),
        ("POST jobs", r#"{"meta": {"ackline.on_dead": "q"}}"#, "meta"),
        ("POST jobs", r#"{"meta": {"a": {}}}"#, "meta.a"),
        ("POST jobs", r#"{"payload": 1, "payload_base64": "MQ=="}"#, "payload_base64"),
        ("POST jobs", &large.to_string(), "payload"),
        ("POST jobs?delay=1h", "{}", "delay"),
        ("POST /queues/a%20b/jobs", "{}", "queue"),
        ("POST bulk", "{}", "jobs"),
        ("POST bulk", r#"{"jobs": [{}, {"run_at": "soon"}]}"#, "jobs[1].run_at"),
        ("POST bulk", r#"{"jobs": [{}, {"at": 1}]}"#, "jobs[1].at"),
        ("POST bulk", &many.to_string(), "jobs"),
        ("GET jobs?state=done", "", "state"),
        ("GET jobs?cursor=x", "", "cursor"),
        ("GET jobs?limit=0", "", "limit"),
        ("GET jobs?key=", "", "key"),
        ("GET jobs/a/outcome?wait=30", "", "wait"),
        ("PATCH limits", r#"{"limit": 0}"#, "limit"),
        ("PATCH limits", r#"{"breaker": {"failures": 3}}"#, "breaker.cooldown"),
        ("PATCH limits", r#"{"rate": "1/s", "burst": 0}"#, "burst"),
        ("POST clear", "", "confirm"),
        ("POST clear?confirm=q", r#"{"cancel_running": true}"#, "body"),
        ("POST jobs/a/token", r#"{"expires_in": "10s"}"#, "body"),
        ("POST dead/purge", r#"{"type": "a"}"#, "ids"),
        ("PUT schedules/s", r#"{"cron": "61 * * * *"}"#, "cron"),
        ("PUT schedules/s", r#"{"every": "1h", "job": {"delay": "x"}}"#, "job.delay"),
    ] {
        let response = api.request(line).body(body.to_owned()).send().await.unwrap();
        assert_eq!(response.headers()["content-type"], "application/problem+json", "{line} {body}");
        let problem: Value = serde_json::from_str(&response.text().await.unwrap()).unwrap();
        assert_eq!(
            (&problem["status"], &problem["field"]),
            (&json!(400), &json!(field)),
            "{line}: {problem}"
        );
    }
    assert_eq!(rig.redis::<Vec<String>>(&["KEYS", "ackline:{*"]).await, [""; 0]);
}

#[tokio::test]
async fn a_body_past_the_limit_is_refused_before_it_is_sent() {
    let rig = Rig::start().await;
    let api = Api::start(&rig, "").await;
    for (token, length, status) in [(TOKEN, (16 << 20) + 1, "413"), ("wrong", 100, "401")] {
        let mut socket =
            tokio::net::TcpStream::connect(&api.web.url["http://".len()..]).await.unwrap();
        let head = format!(
            "POST /api/v1/queues/q/jobs HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {token}\r\nContent-Length: {length}\r\n\r\n"
        );
        socket.write_all(head.as_bytes()).await.unwrap();
        let mut reply = [0; 12];
        within("a reply", socket.read_exact(&mut reply)).await.unwrap();
        assert_eq!(str::from_utf8(&reply).unwrap(), format!("HTTP/1.1 {status}"));
    }
    let payload = "x".repeat(3 << 20);
    api.expect(201, "POST jobs", &json!({"id": "large", "payload": payload}).to_string()).await;
    assert!(api.expect(200, "GET jobs/large", "").await["payload"] == payload);
}

#[tokio::test]
async fn each_of_many_requests_gets_its_own_job_and_a_list_has_them_all_in_order() {
    let rig = Rig::start().await;
    let api = Api::start(&rig, "").await;
    let jobs: Vec<_> = (0..1200)
        .map(|number| json!({"id": format!("b{}", number % 1100), "payload": number}))
        .collect();
    let added = api.expect(200, "POST bulk", &json!({"jobs": jobs}).to_string()).await;
    for (number, job) in added["jobs"].as_array().unwrap().iter().enumerate() {
        assert_eq!(
            *job,
            json!({"id": jobs[number]["id"], "entry_id": added["jobs"][number % 1100]["entry_id"], "duplicate": number >= 1100})
        );
    }
    let (mut listed, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(query) = cursor {
        let page = api.expect(200, &format!("GET jobs?limit=400{query}"), "").await;
        listed.extend(page["items"].as_array().unwrap().iter().map(|job| job["id"].clone()));
        cursor = page["next"].as_str().map(|next| format!("&cursor={next}"));
    }
    assert!(listed.iter().eq(jobs[..1100].iter().map(|job| &job["id"])));

    let add = async |number: usize| {
        api.expect(201, "POST jobs", &json!({"payload": number}).to_string()).await
    };
    for (number, job) in join_all((0..100).map(add)).await.iter().enumerate() {
        assert_eq!(
            api.expect(200, &format!("GET jobs/{}", job["id"].as_str().unwrap()), "").await["payload"],
            number
        );
    }
    let same = join_all((0..50).map(|_| api.call("POST jobs", r#"{"id": "same"}"#))).await;
    assert_eq!(same.iter().filter(|(status, _)| *status == 201).count(), 1);
    assert_eq!(rig.counts().await.waiting, 1201);
}

#[tokio::test]
async fn a_job_is_found_and_listed_in_every_state() {
    let rig = Rig::start().await;
    let api = Api::start(&rig, "").await;
    rig.fill_every_state().await;
    for state in STATES {
        let id = percent_encoding::utf8_percent_encode(
            &id_of(state),
            percent_encoding::NON_ALPHANUMERIC,
        )
        .to_string();
        let job = api.expect(200, &format!("GET jobs/{id}"), "").await;
        assert_eq!(
            (&job["state"], job["outcome"].is_object()),
            (&json!(state), state.is_final()),
            "{job}"
        );
        assert_eq!(job["progress"].is_null(), state != State::Running, "{job}");
        assert_eq!(
            api.expect(200, &format!("GET jobs/{id}/explain"), "").await["state"],
            json!(state)
        );
        let page = api.expect(200, &format!("GET jobs?state={state}"), "").await;
        assert!(
            page["items"].as_array().unwrap().iter().any(|job| job["id"] == id_of(state)),
            "{page}"
        );
    }
    let finished = api.expect(200, "GET jobs?state=finished", "").await;
    let states: BTreeSet<_> = finished["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|job| job["state"].as_str().unwrap())
        .collect();
    assert_eq!(states, ["cancelled", "dead", "expired", "succeeded"].into());
    api.expect(404, "GET jobs/unknown", "").await;
    api.expect(404, "GET jobs/a/b", "").await;
    api.expect(405, "PUT jobs", "").await;
}

#[tokio::test]
async fn a_full_or_unreachable_redis_gives_503_and_a_lost_reply_adds_the_job_once() {
    let rig = Rig::start().await;
    let proxy = Proxy::to(rig.server.port).await;
    let api = Api::start(&rig, &format!("--redis {}", proxy.url())).await;
    let is_refused = async |line: &str, body: &'static str| {
        let response = api.request(line).body(body).send().await.unwrap();
        assert_eq!(
            (response.status().as_u16(), response.headers().get("retry-after")),
            (503, Some(&2.into())),
            "{line}"
        );
        assert!(!response.text().await.unwrap().contains("127.0.0.1"));
    };
    api.expect(201, "POST jobs", "{}").await;
    proxy.drop_reply_to("only-once");
    api.expect(201, "POST jobs", r#"{"payload": "only-once"}"#).await;
    proxy.dropped().await;

    rig.redis::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;
    join_all([is_refused("POST jobs", "{}"), is_refused("POST bulk", r#"{"jobs": [{}]}"#)]).await;
    is_refused("PUT schedules/s", r#"{"every": "1h"}"#).await;
    rig.redis::<()>(&["CONFIG", "SET", "maxmemory", "0"]).await;
    proxy.point_at(None);
    join_all([
        is_refused("POST jobs", "{}"),
        is_refused("POST bulk", r#"{"jobs": [{}]}"#),
        is_refused("GET jobs/a", ""),
        is_refused("POST clear?confirm=q", ""),
    ])
    .await;
    proxy.point_at(Some(rig.server.port));
    until("it to recover", async || api.call("POST jobs", r#"{"id": "later"}"#).await.0 < 300)
        .await;
    assert_eq!(rig.counts().await.waiting, 3);
}

#[tokio::test]
async fn a_delayed_job_is_scheduled_at_once_and_an_idle_worker_starts_it_when_it_is_due() {
    let rig = Rig::start().await;
    let api = Api::start(&rig, "--poll-interval 1m").await;
    api.expect(201, "POST jobs", r#"{"id":"later","delay":"1h"}"#).await;
    assert_eq!(api.expect(200, "GET jobs/later", "").await["state"], "scheduled");
    let plain = rig.xadd(&[("delay", "1h")]).await;
    api.expect(204, &format!("POST jobs/{plain}/schedule"), "").await;
    assert_eq!(rig.counts().await.scheduled, 2);
    let _worker = rig.worker("--poll-interval 1m", "cat");
    rig.success(&rig.xadd(&[("payload", "0")]).await, 1).await;
    api.expect(201, "POST jobs", r#"{"id":"soon","delay":"300ms","payload":1}"#).await;
    assert_eq!(rig.success(&rig.accept("soon"), 1).await, 1);
    api.expect(204, "DELETE jobs/later", "").await;
}

#[tokio::test]
async fn a_delete_can_name_its_entry_and_free_the_id() {
    let rig = Rig::start().await;
    let api = Api::start(&rig, "").await;
    let _worker = rig.worker("", "cat");
    for payload in [1, 2] {
        let job = json!({ "id": "page", "payload": payload }).to_string();
        let entry = api.expect(201, "POST jobs", &job).await["entry_id"].clone();
        assert_eq!(rig.success(&rig.accept("page"), 1).await, payload);
        api.expect(404, "DELETE jobs/page?entry_id=1-1", "").await;
        let delete = format!("DELETE jobs/page?entry_id={}&free_id=true", entry.as_str().unwrap());
        api.expect(204, &delete, "").await;
        api.expect(404, "GET jobs/page", "").await;
    }
    let kept: String = rig.redis(&["HGET", &format!("{STREAM}:runtime"), "kept:results"]).await;
    assert_eq!(kept, "0");
}
