//! Dead jobs: listing, replaying and purging.

use ackline::State;
use serde_json::json;

use crate::support::{QUEUE, Rig, assert_has};

#[tokio::test]
async fn a_dead_job_keeps_its_history_and_outlives_its_result() {
    let rig = Rig::start().await;
    let id = rig.xadd(&[("type", "report"), ("max_attempts", "2")]).await;
    let _worker =
        rig.worker("--backoff 1ms --result-ttl 0", "echo try $ACKLINE_JOB_ATTEMPT >&2; exit 3");
    rig.audit_totals().await;
    let job = rig.run(&format!("job show q {id} --json")).await.ok().json();
    assert_eq!(
        (&job["state"], &job["fields"]),
        (&json!("dead"), &json!([["type", "report"], ["max_attempts", "2"]]))
    );
    assert_eq!(
        [&job["history"][0]["error"], &job["history"][1]["error"]],
        ["exit status 3: try 1", "exit status 3: try 2"]
    );
    let listed = rig.run("dead list q").await.ok().stdout;
    assert!(
        [&id, "report", "exit status 3: try 2"].iter().all(|part| listed.contains(part)),
        "{listed}"
    );
    assert_eq!(rig.run(&format!("job wait q {id}")).await.code, Some(1));
}

#[tokio::test]
async fn a_replay_deletes_the_old_outcome_and_resets_attempts_and_expiry() {
    let rig = Rig::start().await;
    let id = rig.xadd(&[("expires_in", "4s")]).await;
    rig.worker("--stop-when-empty", "exit 65").exit().await.ok();
    rig.death(&id).await;
    rig.let_pass(4000).await;
    assert_has(rig.run(&format!("dead retry q {id}")).await.ok().stdout, "Retried 1 job.");
    let job = rig.wait_state(&id, State::Waiting).await;
    assert_eq!(
        (job.attempts, job.history.len(), rig.result(&id).await, rig.counts().await.dead),
        (0, 0, None, 0)
    );
    let _worker = rig.worker("", "cat");
    rig.audit_first_attempts().await;
}

#[tokio::test]
async fn lists_page_and_retry_all_takes_each_job_once_even_if_it_dies_again() {
    let rig = Rig::start().await;
    let ids = rig.xadd_all((0..450).map(|_| vec![("delay", "bad".to_owned())])).await;
    let _worker = rig.worker("", "cat");
    rig.audit().await;
    let (mut listed, mut cursor) = (Vec::new(), None);
    loop {
        let page = rig
            .admin
            .jobs(QUEUE, ackline::State::Dead, &ackline::Filter::new(), cursor.as_deref(), 70)
            .await
            .unwrap();
        listed.extend(page.items.into_iter().map(|job| job.id));
        let Some(next) = page.next else { break };
        cursor = Some(next);
    }
    listed.reverse();
    assert_eq!(listed, ids);
    assert_eq!(rig.run("dead retry q --all --json").await.ok().json()["count"], 450);
    rig.audit().await;
    assert_eq!(rig.counts().await.dead, 450);

    rig.run(&format!("dead purge q {} missing --yes", ids[0]))
        .await
        .failed(1, "skipped missing: there is no such dead job");
    rig.run("dead purge q --all").await.failed(2, "449 jobs");
    assert_has(rig.run("dead purge q --all --yes").await.ok().stdout, "Purged 449 jobs.");
    assert_eq!(rig.counts().await.dead, 0);
    assert_eq!(rig.redis::<Vec<String>>(&["KEYS", "ackline:{q}:dead:*"]).await, [""; 0]);
}

#[tokio::test]
async fn a_dead_job_stays_dead_while_another_job_has_its_id() {
    let rig = Rig::start().await;
    rig.xadd(&[("id", "a")]).await;
    rig.worker("--stop-when-empty", "exit 65").exit().await.ok();
    rig.run("enqueue q --id a --type other").await.ok();
    rig.run("dead retry q a").await.failed(1, "a job with the same id is unfinished");
    assert_eq!((rig.counts().await.dead, rig.counts().await.waiting), (1, 1));
}
