//! An output is stored whole and as what it is, or the outcome says that it is not.

use serde_json::json;

use crate::handlers::pool::pool;
use crate::support::mock::{Mock, answer};
use crate::support::process::Process;
use crate::support::{QUEUE, Rig, assert_has, eventually};

#[tokio::test]
async fn an_output_that_cannot_be_stored_whole_is_left_out_and_nobody_takes_it_for_the_answer() {
    let rig = Rig::start().await;
    let config = "handlers.alone.exec = ['cat']\nhandlers.first = { exec = ['cat'], follow_up = [{ type = 'alone' }] }";
    let worker = rig.configured_worker("--log warn", config, &[]);
    let large = json!({ "rows": vec!["x".repeat(1000); 2000] }).to_string();
    let deep = "[".repeat(101) + &"]".repeat(101);
    for (payload, why) in [(&large, "larger than max_output"), (&deep, "nested more than 100")] {
        let id = rig.xadd(&[("type", "alone"), ("payload", payload)]).await;
        let outcome = rig.outcome(&id).await;
        assert_eq!(
            json!([outcome["state"], outcome["output"], outcome["output_truncated"]]),
            json!(["succeeded", null, true])
        );
        assert_has(outcome["output_error"].as_str().unwrap(), why);
        worker.logged(why).await;
        let read = rig.client.wait(QUEUE, &id).await.unwrap().output::<serde_json::Value>();
        assert_has(read.unwrap_err().to_string(), why);
        assert_has(rig.run(&format!("job show q {id}")).await.ok().stdout, why);
        assert_has(
            rig.death(&rig.xadd(&[("type", "first"), ("payload", payload)]).await).await,
            why,
        );
    }
    assert_eq!((rig.audit().await.len(), rig.total("succeeded").await), (4, 2));
}

#[tokio::test]
async fn json_that_starts_with_a_byte_order_mark_is_json_and_other_text_keeps_its_mark() {
    let rig = Rig::start().await;
    let _worker = rig.worker("", "cat");
    for (printed, output) in
        [("\u{feff}{\"a\":1}\r\n", json!({ "a": 1 })), ("\u{feff}a,b", json!("\u{feff}a,b"))]
    {
        assert_eq!(rig.success(&rig.xadd(&[("payload", printed)]).await, 1).await, output);
    }
}

#[tokio::test]
async fn a_pools_bytes_stay_bytes_and_its_work_is_done_even_without_an_output() {
    let rig = Rig::start().await;
    rig.write("hello", r#"{"raw": ["describe"]}"#);
    let _worker = pool(&rig, "", 100);
    let end = async |done: serde_json::Value| {
        rig.outcome(&rig.xadd(&[("type", "send"), ("payload", &done.to_string())]).await).await
    };
    let lost = end(json!({ "op": "done", "output_error": "total is NaN" })).await;
    assert_eq!(
        json!([lost["state"], lost["output_truncated"], lost["output_error"]]),
        json!(["succeeded", true, "total is NaN"])
    );
    let follow_up =
        json!({ "fields": { "type": "describe", "id": "next" }, "payload_base64": "WyAxLjBd" });
    let bytes =
        end(json!({ "op": "done", "output_base64": "MTI=", "follow_ups": [follow_up] })).await;
    assert_eq!(json!([bytes["output"], bytes["output_base64"]]), json!([null, "MTI="]));
    assert_eq!(rig.success("next", 1).await["payload_base64"], "WyAxLjBd");
}

#[tokio::test]
async fn the_bridge_writes_no_success_in_place_of_an_output_that_is_not_stored_or_binary() {
    let rig = Rig::start().await;
    let _worker = rig.worker("--max-output 4B", r"grep -q long && echo too long || printf '\377'");
    let mut bridge = rig.ackline("bridge --list jobs --queue q --results-hash results");
    bridge.args([
        "--success-template",
        r#"{"token":"{{ output }}"}"#,
        "--error-template",
        r#"{"error":"{{ error }}"}"#,
    ]);
    let _bridge = Process::spawn(&mut bridge);
    for (id, why) in [("long", "larger than max_output"), ("bytes", "binary")] {
        rig.redis::<()>(&["RPUSH", "jobs", &json!({ "id": id }).to_string()]).await;
        let record = eventually("the record", async || {
            rig.redis::<Option<String>>(&["HGET", "results", id]).await
        })
        .await;
        assert_has(record, &format!(r#"{{"error":"the output cannot be passed on: it is {why}"#));
    }
}

#[tokio::test]
async fn a_long_trace_keeps_its_inner_errors_while_the_job_retries_and_once_it_is_dead() {
    let rig = Rig::start().await;
    let _worker = pool(&rig, "--max-attempts 2", 100);
    let frames = "  at a frame\n".repeat(400);
    let error = json!({ "message": "x".repeat(9000), "trace": format!("{frames}Caused by: inner\n{frames}") });
    let fail = json!({ "op": "fail", "error": error, "retry_in": "1h" }).to_string();
    let id = rig.xadd(&[("type", "send"), ("payload", &fail)]).await;
    let job = rig.wait_state(&id, ackline::State::Retrying).await;
    assert_has(&job.history[0].error, "Caused by: inner");
    rig.run(&format!("job retry q {id}")).await.ok();
    assert_has(rig.death(&id).await, "Caused by: inner");
    let job = rig.wait_state(&id, ackline::State::Dead).await;
    assert!(job.history.iter().all(|run| run.error.len() <= 1024));
}

#[tokio::test]
async fn no_follow_up_or_step_runs_on_an_output_that_is_missing_or_redacted() {
    let rig = Rig::start().await;
    let api =
        Mock::start(|seen| answer(200, &[], json!({ "link": seen.uri.path() }).to_string())).await;
    let config = r#"
        [handlers]
        next.exec = ["sh", "-c", "echo ran >> runs"]
        large = { exec = ["echo", "too long"], max_output = "4B" }
        redacted.http.url = "{{ var.API }}/{{ env.BUCKET }}"
        chain = { http.url = "{{ var.API }}/{{ env.BUCKET }}", follow_up = [{ type = "next" }] }
        unused.workflow = { large = {}, next = { on_failure = true } }
        lenient.workflow = { large.on_dead = "continue", next = { after = ["large"], payload = "{{ steps.large }}" } }
        linked.workflow = { redacted = {}, next = { after = ["redacted"], payload = "{{ steps.redacted.link }}" } }
        undone.workflow = { large = {}, last = { after = ["large"], payload = "{{ steps.large }}" }, next = { on_failure = true, when = "{{ steps.large }}" } }
    "#;
    let variables = [("API", &*api.url), ("BUCKET", "acme-production-invoices")];
    let _worker = rig.configured_worker("", config, &variables);
    for (job_type, why) in [
        ("chain", "var.NAME"),
        ("linked", "var.NAME"),
        ("lenient", "larger than max_output"),
        ("undone", "Also, step"),
    ] {
        assert_has(rig.death(&rig.xadd(&[("type", job_type)]).await).await, why);
    }
    let unused = rig.outcome(&rig.xadd(&[("type", "unused")]).await).await;
    assert_eq!(json!([unused["state"], unused["output_truncated"]]), json!(["succeeded", true]));
    assert_eq!(rig.lines("runs"), [""; 0]);
}
