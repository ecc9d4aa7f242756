//! Acting on all the jobs that match a filter.

use ackline::{BulkAction, Context, Failure, Filter, Handler, Handlers, Policy, State, States};
use serde_json::json;

use crate::api::Api;
use crate::support::every_state::id_of;
use crate::support::{QUEUE, Rig, assert_has, until};

fn typed(count: usize, more: &[(&'static str, &str)]) -> Vec<Vec<(&'static str, String)>> {
    let fields = |number: usize| {
        [("type", ["a", "b"][number % 2])]
            .iter()
            .chain(more)
            .map(|(name, value)| (*name, (*value).to_owned()))
            .collect()
    };
    (0..count).map(fields).collect()
}

#[tokio::test]
async fn an_action_is_counted_and_confirmed_and_touches_only_what_matches() {
    let rig = Rig::start().await;
    rig.xadd_all(typed(1000, &[])).await;
    assert_has(
        rig.run("job cancel q --type a --all --dry-run").await.ok().stdout,
        "500 jobs would be cancelled.",
    );
    rig.run("job cancel q --type a --all").await.failed(2, "500 jobs will be cancelled");
    rig.run("job cancel q --type a").await.failed(2, "required");
    rig.run("job cancel q x --type a").await.failed(2, "cannot be used with");
    rig.run("job cancel q --state dead --all").await.failed(2, "dead jobs cannot be cancelled");
    assert_eq!(rig.counts().await.waiting, 1000);
    assert_has(
        rig.run("job cancel q --type a --all --yes").await.ok().stdout,
        "500 of 500 jobs cancelled.",
    );
    rig.worker("--stop-when-empty", "cat").exit().await.ok();
    assert_eq!((rig.total("cancelled").await, rig.total("succeeded").await), (500, 500));

    assert_eq!(
        rig.run("job delete q --state succeeded --all --yes --json").await.ok().json()["count"],
        500
    );
    assert_eq!(rig.run("job delete q --all --yes --json").await.ok().json()["count"], 500);
    assert_eq!(rig.run("job list q --json").await.ok().json()["items"], json!([]));
}

#[tokio::test]
async fn a_retry_of_all_spares_scheduled_jobs_and_a_delete_spares_running_ones() {
    let rig = Rig::start().await;
    let _worker = rig.fill_every_state().await;
    assert_eq!(rig.run("job retry q --all --yes --json").await.ok().json()["count"], 2);
    let counts = rig.counts().await;
    assert_eq!((counts.scheduled, counts.retrying, counts.dead), (1, 0, 0));
    assert_eq!(rig.run("job run-now q --all --yes --json").await.ok().json()["count"], 1);
    assert_eq!(rig.run("job delete q --all --yes --json").await.ok().json()["count"], 8);
    let left = rig.run("job list q --json").await.ok().json()["items"].take();
    assert_eq!(
        (left.as_array().unwrap().len(), &left[0]["id"]),
        (1, &json!(id_of(State::Running)))
    );
}

#[tokio::test]
async fn a_job_that_fails_again_is_retried_only_once() {
    let rig = Rig::start().await;
    let fail = Handler::raw(async |_: Context| Err(Failure::retry("no")));
    let _worker = rig.embed(Handlers::new().catch_all(fail), |worker| {
        worker.policy(Policy::new().max_attempts(9))
    });
    rig.xadd_all(typed(600, &[("ackline.backoff", "1h"), ("ackline.max_backoff", "1h")])).await;
    until("failures", async || rig.counts().await.retrying == 600).await;
    assert_eq!(rig.run("job retry q --all --yes --json").await.ok().json()["count"], 600);
    until("second failures", async || rig.counts().await.retrying == 600).await;
    assert_eq!(rig.total("retried").await, 1200);
}

#[tokio::test]
async fn jobs_that_come_after_the_count_are_left_alone() {
    let rig = Rig::start().await;
    let api = Api::start(&rig, "").await;
    rig.xadd_all(typed(4, &[("ackline.tags", "x")])).await;
    let counted = api
        .expect(200, "POST actions", r#"{"action": "cancel", "tag": "x", "dry_run": true}"#)
        .await;
    assert_eq!((&counted["count"], &counted["examples"][3]["tags"]), (&json!(4), &json!(["x"])));
    rig.xadd_all(typed(3, &[("ackline.tags", "x")])).await;
    let body = json!({ "action": "cancel", "tag": "x", "cursor": counted["start"] }).to_string();
    assert_eq!(api.expect(200, "POST actions", &body).await["count"], 4);
    assert_eq!(rig.counts().await.waiting, 3);
    for (body, field) in [
        (r#""tag": """#, "tag"),
        (r#""cursor": "x""#, "cursor"),
        (r#""state": "dead""#, "state"),
        (r#""tags": "x""#, "tags"),
    ] {
        assert_eq!(
            api.expect(400, "POST actions", &format!(r#"{{"action": "cancel", {body}}}"#)).await["field"],
            field
        );
    }
    let jobs = (States::All, &Filter::new());
    assert_eq!(
        rig.admin.act_on_matching(QUEUE, BulkAction::Cancel, jobs, None).await.unwrap().count,
        3
    );
}

#[tokio::test]
async fn the_commands_for_dead_jobs_obey_every_filter() {
    let rig = Rig::start().await;
    rig.fill_dead(["order A-1", "order A-2", "order B-1"].map(str::to_owned)).await;
    assert_has(
        rig.run("dead purge q --all --yes --tag nothing").await.ok().stdout,
        "Purged 0 jobs.",
    );
    assert_has(rig.run("dead retry q --all --search a-").await.ok().stdout, "Retried 2 jobs.");
    assert_eq!(rig.counts().await.dead, 1);
}

#[tokio::test]
async fn a_cancel_of_all_lets_no_later_job_of_a_key_and_no_callback_run() {
    let rig = Rig::start().await;
    rig.write("ackline.toml", "queues.q.ordered = true");
    rig.admin.pause_type(QUEUE, "charge").await.unwrap();
    let _worker = rig.worker("", "echo ran >> runs");
    let pair = |key: u32| {
        ["charge", "ship"]
            .map(|job_type| vec![("type", job_type.to_owned()), ("key", key.to_string())])
    };
    rig.xadd_all((0..150).flat_map(pair)).await;
    rig.xadd(&[("batch", "b"), ("delay", "1h")]).await;
    rig.xadd(&[("after_batch", "b")]).await;
    until("held jobs", async || rig.counts().await.held == 151).await;
    rig.run("job run-now q --type charge --all --yes").await.failed(1, "its type is paused");
    assert_has(rig.run("job cancel q --all --yes").await.ok().stdout, "302 of 302 jobs cancelled.");
    rig.success(&rig.xadd(&[("type", "later")]).await, 1).await;
    assert_eq!((rig.lines("runs").len(), rig.total("cancelled").await), (1, 302));
}

#[tokio::test]
async fn jobs_that_come_to_match_after_the_count_are_left_alone() {
    let rig = Rig::start().await;
    let api = Api::start(&rig, "").await;
    rig.xadd_all(typed(2, &[("ackline.backoff", "1h")])).await;
    let mut bodies =
        [json!({ "state": "retrying" }), json!({ "search": "exit" }), json!({ "until": "1h" })];
    for body in &mut bodies {
        (body["action"], body["dry_run"]) = (json!("delete"), json!(true));
        let counted = api.expect(200, "POST actions", &body.to_string()).await;
        (body["cursor"], body["dry_run"]) = (counted["start"].clone(), json!(false));
    }
    // As if that hour had passed.
    bodies[2]["until"] = json!("0s");
    rig.worker("--stop-when-empty", "exit 1").exit().await.ok();
    for body in bodies {
        assert_eq!(api.expect(200, "POST actions", &body.to_string()).await["count"], 0, "{body}");
    }
    assert_eq!(rig.counts().await.retrying, 2);
}
