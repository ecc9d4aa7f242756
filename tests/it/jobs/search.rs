//! Tags, searches, and groups of failures.

use std::time::Duration;

use ackline::{Context, Failure, Filter, Handler, Handlers, NewJob, Policy, State};
use serde_json::{Value, json};

use crate::api::Api;
use crate::support::every_state::{STATES, id_of};
use crate::support::web::Web;
use crate::support::{QUEUE, Rig, assert_has, ms_of};

fn ids(page: &Value) -> Vec<&str> {
    let mut ids = Vec::from_iter(
        page["items"].as_array().unwrap().iter().map(|job| job["id"].as_str().unwrap()),
    );
    ids.sort_unstable();
    ids
}

#[tokio::test]
async fn tags_stay_with_the_outcome_however_the_job_ends() {
    let rig = Rig::start().await;
    let tags = ("ackline.tags", " order:77, é\"\\ ,,order:77,");
    rig.xadd(&[("id", "cancelled"), tags]).await;
    rig.admin.cancel(QUEUE, "cancelled").await.unwrap();
    rig.xadd(&[("id", "succeeded"), tags]).await;
    rig.xadd(&[("id", "many"), ("ackline.tags", "1,2,3,4,5,6,7,8,9,10,11")]).await;
    rig.run("enqueue q --id other --tag order:7 --tag user:5").await.ok();
    let _worker = rig.worker("", "cat");
    for id in ["cancelled", "succeeded"] {
        assert_eq!(rig.outcome(id).await["tags"], json!(["order:77", "é\"\\"]));
    }
    assert_has(rig.death("many").await, "ackline.tags: there are more than 10");
    assert_eq!(rig.outcome("other").await["tags"], json!(["order:7", "user:5"]));
    for (flags, found) in [
        ("order:77", &["cancelled", "succeeded"][..]),
        ("order:7,user:5", &["other"]),
        ("order:77,user:5", &[]),
    ] {
        assert_eq!(
            ids(&rig.run(&format!("job list q --json --tag {flags}")).await.ok().json()),
            found
        );
    }
    let refused = rig.client.enqueue(QUEUE, NewJob::raw("").tag("a,b")).await.unwrap_err();
    assert_has(refused.to_string(), "cannot hold a comma");
}

#[tokio::test]
async fn a_text_is_found_as_a_person_reads_it_and_a_search_says_what_it_could_not_read() {
    let rig = Rig::start().await;
    rig.xadd(&[("id", "gone"), ("payload", "José/7")]).await;
    rig.worker("--stop-when-empty", "cat").exit().await.ok();
    rig.xadd(&[("id", "kept"), ("payload", "José/7")]).await;
    rig.worker("--stop-when-empty --keep-payloads", "cat").exit().await.ok();
    rig.xadd(&[("id", "error")]).await;
    rig.worker("--stop-when-empty", "echo no José/7 >&2; exit 65").exit().await.ok();
    rig.xadd_numbered(1500).await;
    rig.xadd(&[("id", "escaped"), ("payload", r#"{"to": ["Jos\u00e9\/7"]}"#)]).await;
    rig.xadd(&[("id", "fields"), ("to", "JOSÉ/7")]).await;
    rig.xadd(&[("id", "far"), ("payload", &("x".repeat(50_000) + "josé/7"))]).await;
    let packed = rmp_serde::to_vec(&json!({ "order": 4_242_424, "to": "José/7" })).unwrap();
    rig.redis::<String>((
        ("XADD", "ackline:{other}", "*", "id", "packed"),
        ("encoding", "msgpack", "payload", packed),
    ))
    .await;
    rig.admin.pause("other").await.unwrap();

    let found = rig.run("job list q --search josé/7 --json").await.ok();
    assert_eq!(ids(&found.json()), ["error", "escaped", "far", "fields", "kept"]);
    assert_eq!(found.json()["without_payload"], 1);
    assert_eq!(found.json()["searched"], 1506);
    assert_has(found.stderr, "For 1 job that had finished, no payload is kept");
    assert_eq!(ids(&rig.run("job list --search 4242424 --json").await.ok().json()), ["packed"]);
    assert_has(
        rig.run("job list --search José/7").await.ok().stdout,
        r#"{"order":4242424,"to":"José/7"}"#,
    );
    assert_eq!(
        ids(&rig.run("job list q --search josé/7 --since 1h --until 1m --json").await.ok().json()),
        [""; 0]
    );

    let api = Api::start(&rig, "").await;
    let (mut all, mut cursor) = (Vec::new(), String::new());
    loop {
        let page =
            api.expect(200, &format!("GET /jobs?search=Jos%C3%A9/7&limit=2{cursor}"), "").await;
        all.extend(page["items"].as_array().unwrap().clone());
        let Some(next) = page["next"].as_str() else { break };
        cursor = format!("&cursor={next}");
    }
    assert_eq!(
        ids(&json!({ "items": all })),
        ["error", "escaped", "far", "fields", "kept", "packed"]
    );

    let hiding = Web::serve(&rig, "--hide-payloads").await;
    let (_, page) = hiding.get("/jobs?queue=other&state=all&search=4242424").await;
    assert!(page.contains("they were not searched") && !page.contains("packed"), "{page}");
    let (_, page) = hiding.get("/jobs?queue=other&state=all").await;
    assert!(page.contains("packed") && !page.contains("4242424"), "{page}");
}

#[tokio::test]
async fn without_a_state_each_job_is_listed_once() {
    let rig = Rig::start().await;
    let _worker = rig.fill_every_state().await;
    let mut expected = STATES.map(id_of);
    expected.sort();
    assert_eq!(ids(&rig.run("job list q --json").await.ok().json()), expected);
    rig.let_pass(5).await;
    let now = rig.now().await;
    assert_eq!(
        ids(&rig.run(&format!("job list q --json --until {now}")).await.ok().json()),
        expected
    );
    rig.admin.cancel(QUEUE, &id_of(State::Scheduled)).await.unwrap();
    assert_eq!(
        ids(&rig.run(&format!("job list q --json --since {now}")).await.ok().json()),
        [id_of(State::Scheduled)]
    );
    rig.run("job list q --since 1m --until 1h").await.failed(2, "since is later than until");
}

#[tokio::test]
async fn failures_are_grouped_across_retrying_and_dead_jobs_and_shown_by_their_first_line() {
    let rig = Rig::start().await;
    let fail = Handler::raw(async |context: Context| match context.payload() {
        b"snooze" => Err(Failure::snooze(Duration::from_hours(1), "later")),
        error => {
            Err(Failure::retry(format!("{} {}\n\nat line 1", error.escape_ascii(), context.id())))
        }
    });
    let policy =
        Policy::new().backoff(Duration::from_hours(1)).max_backoff(Duration::from_hours(1));
    let _worker = rig.embed(Handlers::new().catch_all(fail), |worker| worker.policy(policy));
    let jobs = [
        ("1", "a", "no order", "9"),
        ("2", "b", "no order", "1"),
        ("3", "a", "no order", "9"),
        ("4", "c", "refused", "9"),
        ("5", "c", "snooze", "9"),
    ];
    for (id, job_type, error, attempts) in jobs {
        rig.xadd(&[("id", id), ("type", job_type), ("payload", error), ("max_attempts", attempts)])
            .await;
        rig.wait_state(id, if attempts == "1" { State::Dead } else { State::Retrying }).await;
        rig.let_pass(5).await;
    }
    let groups = rig.run("failures q --json").await.ok().json()["items"].take();
    let figures =
        |group: &Value| json!([group["error"], group["retrying"], group["dead"], group["types"]]);
    assert_eq!(
        Vec::from_iter(groups.as_array().unwrap().iter().map(figures)),
        [json!(["no order 3", 2, 1, ["a", "b"]]), json!(["refused 4", 1, 0, ["c"]])]
    );
    assert!(ms_of(&groups[0]["first_seen_at"]) < ms_of(&groups[0]["last_seen_at"]));
    let group = groups[0]["id"].as_str().unwrap();
    assert_eq!(
        ids(&rig.run(&format!("job list q --json --group {group}")).await.ok().json()),
        ["1", "2", "3"]
    );
    let of_b =
        rig.admin.failures(QUEUE, &Filter::new().job_type("b"), Duration::MAX, drop).await.unwrap();
    assert_eq!((of_b.items.len(), of_b.items[0].dead, of_b.complete), (1, 1, true));
    for command in ["job list q", "job explain q 1", "job explain q 2", "failures q"] {
        let shown = rig.run(command).await.ok().stdout;
        assert!(shown.contains("no order") && !shown.contains("at line"), "{shown}");
    }
}
