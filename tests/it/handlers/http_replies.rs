//! Replies as real APIs send them.

use std::io::Write;

use ackline::State;
use axum::body::Body;
use axum::response::IntoResponse;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use crate::support::mock::{Mock, answer};
use crate::support::process::Process;
use crate::support::{Rig, assert_has, ms_of};

fn worker(rig: &Rig, api: &Mock, settings: &str) -> Process {
    let config = format!("[handlers.'*'.http]\nurl = '{}/{{{{ payload }}}}'\n{settings}", api.url);
    rig.configured_worker("--backoff 1ms --max-attempts 5", &config, &[])
}

#[tokio::test]
async fn a_conflict_is_retried_only_if_an_earlier_run_may_have_sent_the_request() {
    let rig = Rig::start().await;
    let api = Mock::start_async(async |seen| match (seen.uri.path(), seen.repeat) {
        ("/slow", 0) => std::future::pending().await,
        ("/slow", 3) => answer(200, &[], "7"),
        _ => answer(409, &[], "in progress"),
    })
    .await;
    let _worker = worker(&rig, &api, "request_timeout = '1s'");
    assert_eq!(rig.success(&rig.xadd(&[("payload", "slow")]).await, 4).await, 7);
    for delay in ["", "50ms"] {
        let id = rig.xadd(&[("payload", "taken"), ("delay", delay)]).await;
        assert_has(rig.death(&id).await, "409");
        assert_eq!(rig.outcome(&id).await["attempts"], 1);
    }
}

#[tokio::test]
async fn a_retry_after_that_is_a_unix_time_waits_until_then() {
    let rig = Rig::start().await;
    let then = rig.now().await / 1000 + 600;
    let api = Mock::start(move |_| answer(429, &[("retry-after", &then.to_string())], "")).await;
    let _worker = worker(&rig, &api, "");
    let job = rig.wait_state(&rig.xadd(&[("payload", "1")]).await, State::Retrying).await;
    assert!((ms_of(&json!(job.due_at)) / 1000).abs_diff(then) < 60, "{job:?}");
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

#[tokio::test]
async fn a_compressed_reply_is_decoded_within_the_limit_and_an_empty_one_goes_by_its_status() {
    let (rig, huge) = (Rig::start().await, gzip(&vec![b' '; 1 << 20]));
    let huge = gzip(&[&b"{\"data\":\""[..], &vec![b'x'; 8 << 20], &huge].concat());
    let api = Mock::start(move |seen| {
        let body = match seen.uri.path() {
            "/empty" => return answer(204, &[("content-encoding", "gzip")], ""),
            "/huge" => huge.clone(),
            "/failed" => gzip(br#"{"error":{"code":7}}"#),
            "/neither" => gzip(b"{}"),
            _ => gzip(br#"{"data":[1],"error":null}"#),
        };
        ([("content-encoding", "gzip")], body).into_response()
    })
    .await;
    let rules = "rules = [{ exists = 'error', then = 'permanent' }, { missing = ['data'], then = 'permanent' }]";
    let _worker = worker(&rig, &api, &format!("output = 'data'\n{rules}"));
    let run = async |payload| rig.xadd(&[("payload", payload)]).await;
    assert_eq!(rig.success(&run("good").await, 1).await, json!([1]));
    assert_eq!(rig.success(&run("empty").await, 1).await, Value::Null);
    assert_has(rig.death(&run("failed").await).await, r#""code":7"#);
    assert_has(rig.death(&run("neither").await).await, "200 OK: {}");
    assert_has(rig.death(&run("huge").await).await, "too large");
}

#[tokio::test]
async fn an_empty_post_says_its_length() {
    let (rig, api) = (Rig::start().await, Mock::start(|_| answer(200, &[], "")).await);
    let _worker = worker(&rig, &api, "body = ''\nmethod = '{{ payload }}'");
    for (method, length) in [("POST", "0"), ("PUT", "0"), ("GET", "")] {
        rig.success(&rig.xadd(&[("payload", method)]).await, 1).await;
        assert_eq!(api.seen().pop().unwrap().header("content-length"), length, "{method}");
    }
}

#[tokio::test]
async fn a_request_that_got_2xx_is_not_sent_again_whatever_becomes_of_its_body() {
    let rig = Rig::start().await;
    let api = Mock::start(|seen| {
        let start = stream::iter([Ok("12")]);
        match seen.uri.path() {
            "/broken" => {
                let cut = stream::once(tokio::time::sleep(std::time::Duration::from_millis(200)));
                Body::from_stream(start.chain(cut.map(|()| Err(std::io::Error::other("cut")))))
                    .into_response()
            }
            "/endless" => Body::from_stream(start.chain(stream::pending())).into_response(),
            "/cut" => answer(200, &[("content-type", "application/json")], r#"{"rows":[{"i"#),
            "/corrupt" => answer(200, &[("content-encoding", "gzip")], "this is not gzip"),
            _ => answer(200, &[("content-encoding", "br")], "12"),
        }
    })
    .await;
    let cases = ["broken", "endless", "cut", "corrupt", "brotli"];
    let chained = "[[handlers.'*'.follow_up]]\ntype = 'next'\nqueue = 'other'";
    for settings in ["", "rules = [{ exists = 'error', then = 'permanent' }]", chained] {
        let _worker = worker(&rig, &api, settings);
        for case in cases {
            let outcome =
                rig.outcome(&rig.xadd(&[("payload", case), ("timeout", "3s")]).await).await;
            let (state, why) =
                if settings.is_empty() { ("succeeded", "output_error") } else { ("dead", "error") };
            assert_eq!(
                json!([outcome["state"], outcome["attempts"], outcome["output"]]),
                json!([state, 1, null]),
                "{case}"
            );
            assert_has(outcome[why].as_str().unwrap(), "body cannot be read");
        }
    }
    assert_eq!(api.seen().len(), 3 * cases.len());
}

#[tokio::test]
async fn a_reply_is_read_whole_across_gzip_members_and_without_a_byte_order_mark() {
    let rig = Rig::start().await;
    let api = Mock::start(|seen| {
        let mut deflated = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        match seen.uri.path() {
            "/members" => ([("content-encoding", "gzip")], [gzip(b"[12,"), gzip(b"34]")].concat()),
            "/deflate" => (
                [("content-encoding", "deflate")],
                deflated.write_all(b"[12,34]").and_then(|()| deflated.finish()).unwrap(),
            ),
            _ => ([("content-encoding", "identity")], "\u{feff}[12,34]".into()),
        }
        .into_response()
    })
    .await;
    let _worker = worker(&rig, &api, "");
    for case in ["members", "deflate", "marked"] {
        assert_eq!(
            rig.success(&rig.xadd(&[("payload", case)]).await, 1).await,
            json!([12, 34]),
            "{case}"
        );
    }
}

#[tokio::test]
async fn a_deploy_hands_back_a_job_whose_reply_is_still_coming() {
    let rig = Rig::start().await;
    let api = Mock::start(|seen| match seen.repeat {
        0 => Body::from_stream(stream::iter([std::io::Result::Ok("1")]).chain(stream::pending()))
            .into_response(),
        _ => answer(200, &[], "12"),
    })
    .await;
    let config = format!("handlers.'*'.http.url = '{}'", api.url);
    let (stopped, id) =
        (rig.configured_worker("--grace 1s", &config, &[]), rig.xadd(&[("payload", "1")]).await);
    crate::support::until("the request", async || !api.seen().is_empty()).await;
    stopped.terminate().await;
    let _next = rig.configured_worker("", &config, &[]);
    assert_eq!(rig.success(&id, 1).await, 12);
}

#[tokio::test]
async fn a_refusal_whose_body_never_ends_is_not_judged_by_its_status_alone() {
    let rig = Rig::start().await;
    let api = Mock::start(|_| {
        let body = stream::iter([std::io::Result::Ok("{")]).chain(stream::pending());
        (axum::http::StatusCode::CONFLICT, Body::from_stream(body)).into_response()
    })
    .await;
    let rules = "rules = [{ status = 409, exists = 'error', then = 'permanent' }, { status = 409, then = 'done' }]";
    let _worker = worker(&rig, &api, rules);
    let id = rig.xadd(&[("payload", "a"), ("timeout", "3s"), ("max_attempts", "1")]).await;
    assert_has(rig.death(&id).await, "body cannot be read");
}
