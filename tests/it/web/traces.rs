//! W3C trace context, and export by OTLP.

use serde_json::{Value, json};

use crate::support::mock::{Mock, answer};
use crate::support::{Rig, assert_has};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const PARENT: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

/// Runs an HTTP job with an exec follow-up, and a job that dies. Gives what the first two handlers
/// were passed, and the worker's log.
async fn run(variables: &[(&str, &str)]) -> ([String; 2], String) {
    let (rig, api) = (Rig::start().await, Mock::start(|_| answer(200, &[], "")).await);
    let config = format!(
        "handlers.call = {{ http.url = '{}', follow_up = [{{ type = 'next' }}] }}
         handlers.next.exec = ['sh', '-c', 'echo $TRACEPARENT $TRACESTATE > passed']
         handlers.die.exec = ['sh', '-c', 'echo \"[$TRACEPARENT]\" > other; exit 65']",
        api.url
    );
    rig.xadd(&[("type", "call"), ("id", "first"), ("traceparent", PARENT), ("tracestate", "a=b")])
        .await;
    rig.xadd(&[("type", "die"), ("traceparent", "broken")]).await;
    let log = rig
        .configured_worker("--stop-when-empty --log warn", &config, variables)
        .exit()
        .await
        .ok()
        .stderr;
    assert!(!rig.lines("other")[0].contains("broken"));
    let seen = &api.seen()[0];
    (
        [
            format!("{} {}", seen.header("traceparent"), seen.header("tracestate")),
            rig.lines("passed").remove(0),
        ],
        log,
    )
}

#[tokio::test]
async fn without_an_exporter_handlers_get_the_producers_own_context() {
    let unusable = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
    ];
    let (passed, log) = run(&unusable).await;
    assert_eq!(passed, [0, 1].map(|_| format!("{PARENT} a=b")));
    assert_has(log, "traces are not exported: the protocol \"grpc\"");
}

#[tokio::test]
async fn a_jobs_span_joins_the_producers_trace_and_is_the_parent_of_what_it_calls() {
    let collector = Mock::start(|_| answer(200, &[], "{}")).await;
    let (passed, _) = run(&[
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "api-key=k"),
        ("OTEL_SERVICE_NAME", "mailer"),
    ])
    .await;
    let mut spans = Vec::new();
    for seen in collector.seen() {
        assert_eq!((seen.uri.path(), seen.header("api-key")), ("/v1/traces", "k"));
        assert_has(seen.text(), "mailer");
        let sent: Value = serde_json::from_slice(&seen.body).unwrap();
        spans
            .extend(sent["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap().clone());
    }
    let child_of = |parent: &Value| {
        spans
            .iter()
            .find(|span| span["parentSpanId"] == *parent)
            .unwrap_or_else(|| panic!("{spans:#?}"))
    };
    let first = child_of(&json!("00f067aa0ba902b7"));
    let (next, dead) = (child_of(&first["spanId"]), child_of(&json!("")));
    assert_eq!(
        passed,
        [first, next].map(|span| format!("00-{TRACE}-{}-01 a=b", span["spanId"].as_str().unwrap()))
    );
    assert_eq!(
        [&first["traceId"], &first["name"], &first["kind"], &dead["status"]["code"]],
        [&json!(TRACE), &json!("process q"), &json!(5), &json!(2)]
    );
    assert_eq!(spans.len(), 3);
}

#[tokio::test]
async fn protobuf_is_the_default_and_a_collector_that_fails_costs_no_job_and_shows_no_key() {
    let collector = Mock::start(|_| answer(400, &[], "")).await;
    let endpoint = format!("{}/traces?key=hunter2", collector.url);
    let (_, log) = run(&[("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &endpoint)]).await;
    let seen = &collector.seen()[0];
    assert_eq!(seen.header("content-type"), "application/x-protobuf");
    assert_has(String::from_utf8_lossy(&seen.body), "process q");
    assert!(log.contains("Export") && !log.contains("hunter2"), "{log}");
}
