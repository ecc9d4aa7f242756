//! Graphs in ackline.toml, run by the stock binary.

use ackline::{Reason, State};
use serde_json::json;

use crate::support::process::Process;
use crate::support::{QUEUE, Rig, assert_has, until};

/// `flaky` dies until the file `mended` is there, and `gated` waits for the file `go`.
const LEAVES: &str = r#"
    [handlers]
    "*".exec = ["sh", "-c", "echo $ACKLINE_JOB_TYPE >> runs; cat"]
    flaky.exec = ["sh", "-c", "[ -e mended ] || { echo out of stock >&2; exit 65; }; cat"]
    gated.exec = ["sh", "-c", "until [ -e go ]; do sleep 0.05; done; echo gated >> runs; cat"]
"#;

fn worker(rig: &Rig, workflows: &str) -> Process {
    rig.configured_worker("--queue io --queue cpu", &format!("{LEAVES}\n{workflows}"), &[])
}

#[tokio::test]
async fn the_manuals_example_passes_outputs_between_queues_with_their_numbers_untouched() {
    let rig = Rig::start().await;
    let manual = include_str!("../../../docs/workflows.md");
    let example = manual.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    let download = r#"download.exec = ["echo", '{"path":12345678901234567890123}']"#;
    let _worker = worker(&rig, &format!("{download}\n{example}"));
    let id = rig.xadd(&[("type", "video"), ("url", "https://example.com/a.mov")]).await;
    let output = rig.success(&id, 1).await;
    assert_eq!(output["publish"]["hd"], output["hd"]);
    assert_eq!([&output["sd"]["height"], &output["hd"]["height"]], [480, 1080]);
    assert_has(rig.result(&id).await.unwrap(), r#""hd":{"from":12345678901234567890123,"#);
    assert_eq!(rig.lines("runs"), ["encode", "encode", "publish"]);
    for (queue, jobs) in [("io", 1), ("cpu", 2), (QUEUE, 2)] {
        assert_eq!(rig.admin.counts(queue).await.unwrap().total("succeeded"), jobs);
    }
    rig.audit_workflows().await;
}

#[tokio::test]
async fn steps_fan_out_in_order_have_conditions_and_can_be_workflows() {
    let rig = Rig::start().await;
    let _worker = worker(
        &rig,
        r#"
        [handlers.outer.workflow]
        split = { payload = "{{ payload.parts }}" }
        each = { type = "inner", queue = "cpu", after = ["split"], for_each = "{{ steps.split }}", payload = { n = "{{ item.n }}", at = "{{ index }}" } }
        none = { for_each = "{{ payload.missing? }}" }
        large = { when = { value = "{{ payload.size }}", equals = 9 }, payload = "large" }
        small = { unless = "{{ payload.size }}", payload = "small" }
        join = { after = ["large", "small", "each"], payload = ["{{ steps.large }}", "{{ steps.small }}", "{{ steps.each.1.copy.n }}", "{{ key }}"] }
        [handlers.inner.workflow]
        copy = {}
        "#,
    );
    let payload = r#"{"size":"9","parts":[{"n":"c"},{"n":"b"},{"n":"a"}]}"#;
    let id = rig.xadd(&[("type", "outer"), ("key", "acme"), ("payload", payload)]).await;
    let output = rig.success(&id, 1).await;
    let copies =
        [("c", 0), ("b", 1), ("a", 2)].map(|(n, at)| json!({ "copy": { "n": n, "at": at } }));
    assert_eq!(output["each"], json!(copies));
    assert_eq!(
        [&output["none"], &output["join"]],
        [&json!([]), &json!(["large", null, "b", "acme"])]
    );

    let id = rig.xadd(&[("type", "outer"), ("payload", r#"{"size":0,"parts":7}"#)]).await;
    assert_has(
        rig.death(&id).await,
        r#"step "each" cannot start: the value of for_each is not a list"#,
    );
    rig.admin.purge_dead(QUEUE, &[&id]).await.unwrap();
    rig.audit_workflows().await;
}

#[tokio::test]
async fn a_dead_step_waits_for_its_retry_and_the_workflow_keeps_its_definition() {
    let rig = Rig::start().await;
    let first = worker(
        &rig,
        r#"[handlers.order.workflow]
        reserve = { type = "flaky", queue = "io" }
        ship = { after = ["reserve"], payload = "as it began" }"#,
    );
    let id = rig.xadd(&[("type", "order"), ("id", "order-1"), ("payload", "7")]).await;
    let step = rig.wait_child(&id, "reserve", State::Dead).await.id.unwrap();
    let why = rig.admin.explain(QUEUE, &id).await.unwrap();
    assert_eq!((why.state, why.reason), (State::Suspended, Reason::DeadStep));
    assert_has(why.text, &format!("`ackline dead retry io {step}`"));
    let shown = rig.run("job show q order-1").await.ok().stdout;
    let tree: Vec<String> = (shown.lines().filter(|line| line.contains("─ ")))
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    assert!(
        tree[0].starts_with("├─ reserve dead 20")
            && tree[0].contains(&format!("Z io {step}, took ")),
        "{tree:?}"
    );
    assert_eq!(tree[1..], ["└─ ship pending after reserve"]);
    let counts = rig.counts().await;
    assert_eq!([counts.suspended, counts.held, counts.waiting, counts.running], [1, 0, 0, 0]);
    assert_has(rig.run("job list q --state suspended").await.ok().stdout, "order-1");

    first.terminate().await;
    let _without_the_workflow = worker(&rig, "");
    rig.write("mended", "");
    rig.run(&format!("dead retry io {step}")).await.ok();
    assert_eq!(rig.success(&id, 1).await, json!({ "reserve": 7, "ship": "as it began" }));
    rig.audit_workflows().await;
}

#[tokio::test]
async fn a_failed_workflow_lets_running_steps_end_then_cleans_up_and_can_be_retried() {
    let rig = Rig::start().await;
    let _worker = worker(
        &rig,
        r#"[handlers.order.workflow]
        charge = { type = "gated" }
        extra = { type = "flaky", on_dead = "continue" }
        reserve = { type = "flaky", after = ["extra"], on_dead = "fail" }
        ship = { after = ["charge", "reserve"] }
        refund = { type = "note", on_failure = true, payload = ["{{ steps.charge }}", "{{ steps.ship }}", "{{ error }}"] }
        [handlers.note]
        exec = ["sh", "-c", "cat > refund; echo refund >> runs"]"#,
    );
    let id = rig.xadd(&[("type", "order"), ("payload", "7")]).await;
    let reserve = rig.wait_child(&id, "reserve", State::Dead).await.id.unwrap();
    let extra = rig.wait_child(&id, "extra", State::Dead).await.id.unwrap();
    rig.write("go", "");
    let error = rig.death(&id).await;
    assert_has(&error, &format!(r#"step "reserve" (job {reserve} of queue q) is dead"#));
    assert_eq!(rig.lines("runs"), ["gated", "refund"]);
    assert_eq!(rig.lines("refund"), [json!([7, null, error]).to_string()]);

    rig.admin.retry(QUEUE, &id).await.unwrap();
    rig.death(&id).await;
    rig.write("mended", "");
    let skipped = rig.run("dead retry q --all").await.stderr;
    assert_has(&skipped, &extra);
    assert_eq!(skipped.matches("its workflow has given up on it").count(), 2);
    assert_has(skipped, "its clean-up steps have run");
    rig.admin.retry(QUEUE, &id).await.unwrap();
    // It had gone on without `extra`, and that stays so.
    assert_eq!(
        rig.success(&id, 1).await,
        json!({ "charge": 7, "extra": null, "reserve": 7, "ship": 7 })
    );
    rig.success(&reserve, 1).await;
    assert_eq!(rig.lines("runs"), ["gated", "refund", "ship"]);
    rig.audit_workflows().await;
}

#[tokio::test]
async fn a_workflow_follows_its_dead_step_through_a_purge_a_retry_and_a_disappearance() {
    let rig = Rig::start().await;
    let _worker = worker(&rig, r#"order.workflow.flaky = { queue = "io" }"#);
    let ids = rig.xadd_all(vec![vec![("type", "order".to_owned())]; 3]).await;
    let mut steps = Vec::new();
    for id in &ids {
        steps.push(rig.wait_child(id, "flaky", State::Dead).await.id.unwrap());
    }
    rig.admin.purge_dead("io", &[&steps[0]]).await.unwrap();
    assert_has(rig.death(&ids[0]).await, "out of stock");

    rig.admin.pause("io").await.unwrap();
    rig.admin.retry("io", &steps[1]).await.unwrap();
    rig.admin.cancel(QUEUE, &ids[1]).await.unwrap();
    until("the cancel", async || rig.admin.counts("io").await.unwrap().total("cancelled") == 1)
        .await;

    let result = format!("ackline:{{io}}:result:{}", steps[2]);
    rig.redis::<()>(("DEL", "ackline:{io}:dead", result)).await;
    rig.check_children_now(&ids[2]).await;
    assert_has(rig.death(&ids[2]).await, "out of stock");
}

#[tokio::test]
async fn a_step_that_is_no_valid_job_fails_the_workflow_with_its_clean_up() {
    let rig = Rig::start().await;
    let _worker = worker(
        &rig,
        r#"[handlers.order.workflow]
        charge = { for_each = "{{ payload.list }}" }
        ship = { after = ["charge"], key = "{{ payload.k }}" }
        refund = { on_failure = true }"#,
    );
    let id = rig.xadd(&[("type", "order"), ("list", "[1]"), ("k", &"k".repeat(300))]).await;
    assert_has(rig.death(&id).await, r#"job 1 of "ship" is refused"#);
    assert_eq!(rig.lines("runs"), ["charge", "refund"]);
}

#[tokio::test]
async fn a_workflow_that_starts_itself_ends_at_the_limit_of_depth() {
    let rig = Rig::start().await;
    let _worker =
        worker(&rig, r#"deep.workflow.deep = { when = "{{ payload }}", on_dead = "fail" }"#);
    let id = rig.xadd(&[("type", "deep"), ("payload", "true")]).await;
    assert_has(rig.death(&id).await, "nested more than the limit of 16 deep");
    assert_eq!(rig.total("dead").await, 17);
}

#[tokio::test]
async fn the_dead_step_of_a_cancelled_or_overtaken_workflow_is_not_retried() {
    let rig = Rig::start().await;
    let _worker = worker(
        &rig,
        r#"cancelled.workflow.charge = { type = "flaky", queue = "io" }
        overtaken.workflow.charge = { type = "flaky", queue = "io", on_dead = "fail" }
        finished.workflow.charge = { type = "flaky", queue = "io", on_dead = "continue" }"#,
    );
    for name in ["cancelled", "overtaken", "finished"] {
        rig.xadd(&[("type", name), ("id", name)]).await;
    }
    rig.wait_child("cancelled", "charge", State::Dead).await;
    rig.death("overtaken").await;
    rig.success("finished", 1).await;
    rig.run("job cancel q cancelled").await.ok();
    rig.write("mended", "");
    rig.run("enqueue q 1 --type overtaken --id overtaken --wait").await.ok();
    let retry = rig.run("dead retry io --all").await;
    assert_has(retry.stdout, "Retried 0 jobs");
    assert_eq!(retry.stderr.matches("its workflow has given up on it").count(), 3);
}

#[tokio::test]
async fn a_step_is_not_retried_during_its_workflows_clean_up() {
    let rig = Rig::start().await;
    let _worker = worker(
        &rig,
        r#"[handlers.order.workflow]
        ship = { type = "flaky", on_dead = "fail" }
        refund = { type = "gated", on_failure = true }"#,
    );
    let id = rig.xadd(&[("type", "order")]).await;
    rig.wait_child(&id, "refund", State::Running).await;
    rig.write("mended", "");
    assert_has(rig.run("dead retry q --all").await.stdout, "Retried 0 jobs");
    rig.write("go", "");
    assert_has(rig.death(&id).await, "out of stock");
    assert_eq!((rig.lines("runs"), rig.total("succeeded").await), (vec!["gated".to_owned()], 1));
}

#[tokio::test]
async fn a_dead_step_that_fails_its_workflow_does_not_block_the_clean_up_on_their_key() {
    let rig = Rig::start().await;
    let _worker = worker(
        &rig,
        r#"[queues.q]
        ordered = true
        block_on_dead = true
        [handlers.each.workflow]
        ship = { type = "flaky", for_each = "{{ payload }}", on_dead = "fail" }
        refund = { on_failure = true }
        [handlers.beside.workflow]
        wait = { type = "flaky" }
        ship = { type = "flaky", queue = "io", on_dead = "fail" }
        refund = { on_failure = true }"#,
    );
    for name in ["each", "beside"] {
        let id = rig.xadd(&[("type", name), ("key", name), ("payload", "[1,2]")]).await;
        assert_has(rig.death(&id).await, "out of stock");
    }
    assert_eq!(rig.lines("runs"), ["refund", "refund"]);
}

#[tokio::test]
async fn retrying_all_dead_jobs_does_not_resume_a_graph_that_has_cleaned_up_inside_another() {
    let rig = Rig::start().await;
    let _worker = worker(
        &rig,
        r#"outer.workflow.order = { on_dead = "fail" }
        order.workflow = { ship = { type = "flaky", on_dead = "fail" }, refund = { on_failure = true } }"#,
    );
    rig.death(&rig.xadd(&[("type", "outer")]).await).await;
    rig.write("mended", "");
    assert_has(rig.run("dead retry q --all").await.stdout, "Retried 0 jobs");
    assert_eq!(rig.lines("runs"), ["refund"]);
}
