//! The http handler.

use std::time::{Duration, SystemTime};

use ackline::{SetbackKind, State};
use axum::http::Version;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::mock::{Mock, answer, listen};
use crate::support::process::Process;
use crate::support::{Rig, assert_has};

/// A worker whose catch-all has these http settings. `{{ var.API }}` is `url`.
fn worker(rig: &Rig, url: &str, settings: &str) -> Process {
    rig.configured_worker(
        "--backoff 1h --max-backoff 1h --hold-queue false",
        &format!("[handlers.'*'.http]\n{settings}"),
        &[("API", url)],
    )
}

/// Answers with the status that the body names.
async fn obliging() -> Mock {
    Mock::start(|seen| answer(seen.text().parse().unwrap(), &[], "why")).await
}

async fn fate(rig: &Rig, payload: &str) -> &'static str {
    let id = rig.xadd(&[("payload", payload)]).await;
    crate::support::eventually("a verdict", async || {
        let job = rig.admin.job("q", &id).await.unwrap()?;
        match (job.state, job.attempts) {
            (State::Retrying, 0) => Some("snooze"),
            (State::Retrying, _) => Some("retry"),
            (state, _) => state.is_final().then(|| state.as_str()),
        }
    })
    .await
}

#[tokio::test]
async fn a_bare_url_gets_the_payload_and_the_jobs_headers() {
    let (rig, api) =
        (Rig::start().await, Mock::start(|_| answer(201, &[], r#"{"n": 1.10}"#)).await);
    let mut command = rig.ackline(&format!("worker --queue q --http {}/send", api.url));
    let _worker = Process::spawn(command.env("http_proxy", "http://127.0.0.1:1"));
    for (id, payload, content_type) in
        [("é", "[1.10]", "application/json"), ("b", "plain", "application/octet-stream")]
    {
        rig.success(&rig.xadd(&[("id", id), ("payload", payload)]).await, 1).await;
        let seen = api.seen().pop().unwrap();
        assert_eq!(
            (seen.method.as_str(), seen.text(), seen.header("content-type")),
            ("POST", payload, content_type)
        );
        assert_eq!(
            (seen.header("ackline-job-id"), seen.header("ackline-attempt")),
            (&*id.replace('é', "%C3%A9"), "1")
        );
        assert_has(seen.header("idempotency-key"), "ackline:q:");
    }
    assert_has(rig.result("b").await.unwrap(), r#""output":{"n":1.10}"#);
}

#[tokio::test]
async fn the_status_decides() {
    let (rig, api) = (Rig::start().await, obliging().await);
    let worker = worker(&rig, &api.url, "url = '{{ var.API }}'");
    for (statuses, expected) in [
        ("200 202 204", "succeeded"),
        ("408 425 500 503", "retry"),
        ("401 429", "snooze"),
        ("304 400 403 404 422", "dead"),
    ] {
        for status in statuses.split(' ') {
            assert_eq!(fate(&rig, status).await, expected, "{status}");
        }
    }
    assert_has(worker.log(), "refused the handler's credentials");
}

#[tokio::test]
async fn rules_go_before_the_defaults() {
    let (rig, api) = (Rig::start().await, obliging().await);
    let rules = "[{ status = 409, then = 'done' }, { status = [500], then = 'permanent' }, { status = '4xx', then = 'retry' }]";
    let _worker = worker(&rig, &api.url, &format!("url = '{{{{ var.API }}}}'\nrules = {rules}"));
    for (status, expected) in [
        ("409", "succeeded"),
        ("500", "dead"),
        ("404", "retry"),
        ("502", "retry"),
        ("200", "succeeded"),
    ] {
        assert_eq!(fate(&rig, status).await, expected, "{status}");
    }
}

#[tokio::test]
async fn retry_after_snoozes_for_seconds_or_until_a_date_on_the_servers_clock() {
    let rig = Rig::start().await;
    let api = Mock::start(|seen| {
        let date = |ahead: u64| {
            httpdate::fmt_http_date(
                SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000 + ahead),
            )
        };
        match seen.text() {
            "seconds" => answer(429, &[("retry-after", "600")], ""),
            _ => answer(503, &[("date", &date(0)), ("retry-after", &date(600))], ""),
        }
    })
    .await;
    let _worker = worker(&rig, &api.url, "url = '{{ var.API }}'");
    for payload in ["seconds", "date"] {
        let job = rig
            .wait_state(
                &rig.xadd(&[("payload", payload), ("max_attempts", "1")]).await,
                State::Retrying,
            )
            .await;
        let due = job.due_at.unwrap().parse::<jiff::Timestamp>().unwrap().as_millisecond() as u64;
        assert!((500_000..=600_000).contains(&(due - rig.now().await)));
        assert_eq!((job.attempts, job.history[0].kind), (0, SetbackKind::Snoozed));
    }
}

#[tokio::test]
async fn a_redirect_is_no_success() {
    let rig = Rig::start().await;
    let api = Mock::start(|seen| {
        answer(
            if seen.uri.path() == "/login" { 200 } else { 302 },
            &[("location", "/login?next=1")],
            "",
        )
    })
    .await;
    let _worker = worker(&rig, &api.url, "url = '{{ var.API }}/send'");
    assert_has(
        rig.death(&rig.xadd(&[("payload", "1")]).await).await,
        "302 Found: a redirect to /login,",
    );
    assert_eq!(api.seen().len(), 1);
}

#[tokio::test]
async fn silence_times_out_and_an_endless_body_is_given_up() {
    let rig = Rig::start().await;
    let api = Mock::start_async(async |seen| {
        let chunks = futures_util::stream::repeat_with(|| std::io::Result::Ok(vec![b'x'; 8192]));
        match seen.text() {
            "silent" => std::future::pending().await,
            _ => axum::response::Response::new(axum::body::Body::from_stream(chunks)),
        }
    })
    .await;
    let _worker = worker(&rig, &api.url, "url = '{{ var.API }}'");
    let silent =
        rig.xadd(&[("payload", "silent"), ("timeout", "200ms"), ("max_attempts", "1")]).await;
    assert_has(rig.death(&silent).await, "timed out after 200ms");
    let endless = rig.outcome(&rig.xadd(&[("payload", "endless")]).await).await;
    assert!(endless["output_truncated"] == true && endless["output"].is_null());
}

#[tokio::test]
async fn a_connection_is_kept_alive_and_one_that_closes_on_reuse_is_a_retry() {
    let (rig, listener) = (Rig::start().await, listen().await);
    let flags =
        format!("worker --queue q --backoff 1ms --http http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            let mut request = Vec::new();
            while !request.ends_with(b"body") {
                assert!(socket.read_buf(&mut request).await.unwrap() > 0);
            }
            socket.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").await.unwrap();
            _ = socket.read_u8().await;
        }
    });
    let _worker = Process::spawn(&mut rig.ackline(&flags));
    for attempt in [1, 2] {
        rig.success(&rig.xadd(&[("payload", "body")]).await, attempt).await;
    }
}

#[tokio::test]
async fn a_jobs_values_stay_data_in_the_path_the_query_a_header_and_a_form() {
    let (rig, api) = (Rig::start().await, Mock::start(|_| answer(200, &[], "")).await);
    let settings = r#"
        url = "{{ var.API }}/users/{{ payload.v }}/mail?a={{ payload.v }}"
        query.b = "{{ payload.v }}"
        query.absent = "{{ payload.none? }}"
        headers.X-Name = "{{ payload.v }}"
        form = { c = "{{ payload.v }}", d = 1 }
    "#;
    let _worker = worker(&rig, &api.url, settings);
    let send = async |value: &str| rig.xadd(&[("payload", &json!({"v": value}).to_string())]).await;
    for value in [
        "a\r\nX-Evil: 1",
        "../../admin",
        "x&admin=1#",
        "@127.0.0.1:1/",
        "%2e%2e",
        "\\..\\",
        "{{ var.API }}",
        "é +",
    ] {
        rig.success(&send(value).await, 1).await;
        let seen = api.seen().pop().unwrap();
        let decoded = |text: &str| {
            percent_encoding::percent_decode_str(text).decode_utf8().unwrap().into_owned()
        };
        assert_eq!(
            seen.uri.path().split('/').map(decoded).collect::<Vec<_>>(),
            ["", "users", value, "mail"]
        );
        let pairs = |pairs: [(&str, &str); 2]| {
            pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).to_vec()
        };
        assert_eq!(
            (seen.query(), seen.form()),
            (pairs([("a", value), ("b", value)]), pairs([("c", value), ("d", "1")]))
        );
        assert_eq!((decoded(seen.header("x-name")), seen.header("x-evil")), (decoded(value), ""));
    }
    let sent = api.seen().len();
    for value in ["..", ".", ""] {
        assert_has(rig.death(&send(value).await).await, "would name another resource");
    }
    assert_has(
        rig.death(&rig.xadd(&[("other", "1")]).await).await,
        "the job has no value for {{ payload.v }}",
    );
    assert_eq!(api.seen().len(), sent);
}

#[tokio::test]
async fn json_and_text_bodies_escape_their_values_and_keep_the_payloads_types() {
    let (rig, api) =
        (Rig::start().await, Mock::start(|_| answer(200, &[], r#"{"data":{"ids":[7]}}"#)).await);
    let config = r#"
        [handlers.json.http]
        url = "{{ var.API }}"
        method = "put"
        output = "data.ids.0"
        json = { n = "{{ payload.n }}", text = "Hi {{ payload.s }}", list = [true, "{{ meta.m }}", "{{ key? }}"] }
        [handlers.text.http]
        url = "{{ var.API }}"
        headers.Content-Type = "application/json"
        body = '{"s":"{{ payload.s }}"}'
        [handlers.xml.http]
        url = "{{ var.API }}"
        headers.Content-Type = "text/xml"
        body = '<s>{{ payload.s }}</s>'
    "#;
    let _worker = rig.configured_worker("", config, &[("API", &api.url)]);
    let payload = r#"{"n":9007199254740993,"s":"\"<a>\""}"#;
    for (kind, body) in [
        ("json", r#"{"list":[true,"x",null],"n":9007199254740993,"text":"Hi \"<a>\""}"#),
        ("text", r#"{"s":"\"<a>\""}"#),
        ("xml", "<s>&quot;&lt;a&gt;&quot;</s>"),
    ] {
        let output = rig
            .success(&rig.xadd(&[("type", kind), ("payload", payload), ("m", "x")]).await, 1)
            .await;
        let seen = api.seen().pop().unwrap();
        let parsed = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| Value::from(text));
        assert_eq!(
            (parsed(seen.text()), output == 7, seen.method == "PUT"),
            (parsed(body), kind == "json", kind == "json")
        );
    }
}

#[tokio::test]
async fn the_standard_webhooks_verifier_accepts_the_signature() {
    let (rig, api) = (Rig::start().await, Mock::start(|_| answer(200, &[], "")).await);
    let secret = "whsec_YWNrbGluZS10ZXN0LXNpZ25pbmcta2V5";
    let config = "[handlers.'*'.http]\nurl = '{{ var.API }}'\nsign = '{{ env.SECRET }}'";
    let _worker = rig.configured_worker("", config, &[("API", &api.url), ("SECRET", secret)]);
    rig.success(&rig.xadd(&[("to", "é")]).await, 1).await;
    let (seen, verifier) = (api.seen().remove(0), standardwebhooks::Webhook::new(secret).unwrap());
    verifier.verify(&seen.body, &seen.headers).unwrap();
    assert!(verifier.verify(b"{}", &seen.headers).is_err());
}

#[tokio::test]
async fn https_needs_the_private_ca_and_speaks_http2() {
    let rig = Rig::start().await;
    let ((secure, authority), plain) = (
        Mock::start_tls(|_| answer(200, &[], "1")).await,
        Mock::start(|_| answer(200, &[], "2")).await,
    );
    rig.write("ca.pem", authority);
    rig.write("other.pem", Mock::start_tls(|_| answer(500, &[], "")).await.1);
    let config = format!(
        "handlers.trusting.http = {{ url = '{0}', ca_file = 'ca.pem' }}\n\
         handlers.wary.http = {{ url = '{0}', ca_file = 'other.pem' }}\n\
         handlers.plain.http = {{ url = '{1}', http2 = true }}",
        secure.url, plain.url
    );
    let _worker = rig.configured_worker("--max-attempts 1", &config, &[]);
    assert_has(rig.death(&rig.xadd(&[("type", "wary")]).await).await, "certificate");
    for (kind, api) in [("trusting", secure), ("plain", plain)] {
        rig.success(&rig.xadd(&[("type", kind)]).await, 1).await;
        assert_eq!(
            api.seen().iter().map(|seen| seen.version).collect::<Vec<_>>(),
            [Version::HTTP_2]
        );
    }
}
