//! The job that is added when another dies.

use std::collections::BTreeSet;

use ackline::{Admin, Client, NewJob};
use serde_json::{Value, json};

use crate::support::cluster::three_nodes;
use crate::support::proxy::Proxy;
use crate::support::{QUEUE, Rig, until};

const CONFIG: &str = r#"
    queues.q.on_dead = { queue = "b", type = "died" }
    handlers.bad.exec = ["sh", "-c", "echo broken >&2; exit 65"]
    handlers.good.exec = ["true"]
    handlers.died.exec = ["sh", "-c", "printf '%s\n' \"$(cat)\" >> runs"]
"#;

#[tokio::test]
async fn each_death_adds_one_job_with_the_outcome_and_payload_even_if_a_reply_is_lost() {
    let rig = Rig::start().await;
    let proxy = Proxy::to(rig.server.port).await;
    proxy.drop_reply_to("broken");
    let _worker = rig.configured_worker(&format!("--queue b --redis {}", proxy.url()), CONFIG, &[]);
    let entry =
        rig.xadd(&[("type", "bad"), ("id", "a"), ("key", "k"), ("payload", r#"{"n":1}"#)]).await;
    proxy.dropped().await;
    let report: Value = serde_json::from_str(&rig.wait_lines("runs", 1).await[0]).unwrap();
    let expected = json!({"id": entry, "queue": "q", "state": "dead", "type": "bad", "key": "k", "payload": {"n": 1}, "attempts": 1});
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(name, value)| assert_eq!(report[name], *value, "{report}"));

    rig.xadd(&[("type", "good")]).await;
    rig.xadd(&[("type", "good"), ("delay", "1h"), ("expires_in", "1ms")]).await;
    let invalid = rig.xadd(&[("delay", "soon")]).await;
    rig.drained().await;
    until("the reports to run", async || {
        rig.admin.counts("b").await.unwrap().totals.get("succeeded") >= Some(&2)
    })
    .await;
    let counts = rig.admin.counts("b").await.unwrap();
    assert_eq!((counts.waiting, counts.running, rig.lines("runs").len()), (0, 0, 2));
    assert!(rig.lines("runs")[1].contains(&invalid));
}

#[tokio::test]
async fn it_cannot_loop_through_its_own_queue_another_or_a_follow_up() {
    for config in [
        r#"queues.q.on_dead.type = "bad""#,
        r#"queues = { q.on_dead = { queue = "b", type = "bad" }, b.on_dead = { queue = "q", type = "bad" } }"#,
        "queues.q.on_dead.type = 'again'\nhandlers.again = { exec = ['true'], follow_up = [{ type = 'bad' }] }",
    ] {
        let rig = Rig::start().await;
        let _worker = rig.configured_worker(
            "--queue b",
            &format!("{config}\nhandlers.bad.exec = ['sh', '-c', 'exit 65']"),
            &[],
        );
        rig.xadd(&[("type", "bad")]).await;
        let both = async || {
            let (q, b) = (rig.counts().await, rig.admin.counts("b").await.unwrap());
            (q.dead + b.dead, q.waiting + q.running + b.waiting + b.running)
        };
        until("two deaths", async || both().await.0 >= 2).await;
        assert_eq!(both().await, (2, 0), "{config}");
    }
}

#[tokio::test]
async fn a_broken_target_queue_holds_up_nothing_and_gets_the_job_once_it_is_mended() {
    let rig = Rig::start().await;
    rig.redis::<()>(&["SET", "ackline:{b}", "x"]).await;
    let _worker = rig.configured_worker("", CONFIG, &[]);
    rig.death(&rig.xadd(&[("type", "bad")]).await).await;
    rig.success(&rig.xadd(&[("type", "good")]).await, 1).await;
    rig.redis::<()>(&["DEL", "ackline:{b}"]).await;
    until("the report", async || rig.redis::<u64>(&["XLEN", "ackline:{b}"]).await == 1).await;
}

#[tokio::test]
async fn it_reaches_a_queue_on_another_cluster_node_once_although_workers_are_killed() {
    let (rig, nodes) = (Rig::start().await, three_nodes(&[]).await);
    let flags = format!("--redis {} --lease 2s", nodes[1].url());
    let client = Client::connect(nodes[1].url()).await.unwrap();
    let admin = Admin::from(&client);
    client.enqueue_all(QUEUE, (0..200).map(|_| NewJob::raw("1").job_type("bad"))).await.unwrap();
    for dead in [30, 90] {
        let mut worker = rig.configured_worker(&flags, CONFIG, &[]);
        until("some deaths", async || admin.counts(QUEUE).await.unwrap().dead >= dead).await;
        worker.kill();
    }
    let _worker = rig.configured_worker(&format!("{flags} --queue b"), CONFIG, &[]);
    let id = |line: &String| serde_json::from_str::<Value>(line).unwrap()["id"].to_string();
    until("all reports", async || {
        rig.lines("runs").iter().map(id).collect::<BTreeSet<_>>().len() == 200
    })
    .await;
    until("the queue to empty", async || {
        admin.counts("b").await.is_ok_and(|counts| counts.waiting + counts.running == 0)
    })
    .await;
    assert_eq!(rig.lines("runs").len(), 200);
}
