//! Pausing one type of a queue.

use ackline::{Reason, State};

use crate::support::{QUEUE, Rig, assert_has, until};

#[tokio::test]
async fn a_paused_type_waits_while_others_run_and_then_runs_in_order() {
    let rig = Rig::start().await;
    let _worker =
        rig.worker("--concurrency 1", r#"echo "$ACKLINE_JOB_ID" >> runs"#).started().await;
    rig.run("queue pause q --type other").await.ok();
    assert_has(
        rig.run("queue pause q --type digest").await.ok().stdout,
        "types paused: digest other",
    );
    let digests = rig.xadd_all(vec![vec![("type", "digest".to_owned())]; 450]).await;
    rig.xadd(&[("id", "other"), ("type", "other")]).await;
    rig.xadd(&[("id", "brief"), ("type", "digest"), ("expires_in", "300ms")]).await;
    rig.xadd(&[("id", "mail"), ("type", "mail")]).await;
    rig.success("mail", 1).await;
    assert_eq!(rig.outcome("brief").await["state"], "expired");
    assert_eq!(rig.wait_state("other", State::Scheduled).await.due_at, None);
    assert_eq!(rig.admin.explain(QUEUE, &digests[0]).await.unwrap().reason, Reason::TypePaused);
    rig.admin.run_now(QUEUE, "other").await.unwrap();
    until("all to be set aside", async || rig.counts().await.scheduled == 451).await;
    assert_eq!((rig.lines("runs").len(), rig.counts().await.due), (1, 0));

    rig.run("queue resume q --type digest").await.ok();
    assert_eq!(rig.wait_lines("runs", 451).await[1..], digests);
    assert_eq!(rig.counts().await.scheduled, 1);
    rig.admin.resume_type(QUEUE, "other").await.unwrap();
    rig.success("other", 1).await;
}

#[tokio::test]
async fn an_ordered_key_waits_for_its_paused_job() {
    let rig = Rig::start().await;
    rig.write("ackline.toml", "queues.q.ordered = true");
    rig.admin.pause_type(QUEUE, "digest").await.unwrap();
    let _worker = rig.worker("", r#"echo "$ACKLINE_JOB_ID" >> runs"#);
    for (id, job_type, key) in [("1", "digest", "a"), ("2", "mail", "a"), ("3", "mail", "b")] {
        rig.xadd(&[("id", id), ("type", job_type), ("key", key)]).await;
    }
    rig.success("3", 1).await;
    rig.wait_state("1", State::Scheduled).await;
    rig.admin.resume_type(QUEUE, "digest").await.unwrap();
    assert_eq!(rig.wait_lines("runs", 3).await, ["3", "1", "2"]);
}
