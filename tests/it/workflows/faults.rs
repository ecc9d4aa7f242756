//! Workflows on a cluster, and with children that vanish or cannot be added.

use ackline::{Admin, Client, Context, Failure, Handler, Handlers, Running, State, Worker};
use serde_json::json;

use super::{job, with_leaves};
use crate::support::cluster::three_nodes;
use crate::support::process::Process;
use crate::support::{QUEUE, Rig, assert_has, eventually, until, within};

async fn fan_out((job_type, count): (String, u32), context: Context) -> Result<Vec<u32>, Failure> {
    let jobs = (0..count).map(|number| job(&job_type, number));
    context.workflow().call_all("parts", "b", jobs).await.into_iter().collect()
}

fn handlers() -> Handlers {
    with_leaves(Handler::new(fan_out))
}

#[tokio::test]
async fn children_outcomes_and_cancels_cross_the_nodes_of_a_cluster() {
    let nodes = three_nodes(&[]).await;
    for queue in [QUEUE, QUEUE, "b", "b"] {
        tokio::spawn(Worker::new(nodes[1].url(), handlers()).queue(queue).run());
    }
    let client = Client::connect(nodes[1].url()).await.unwrap();
    let admin = Admin::from(&client);
    let start = async |job_type, count| {
        client.enqueue(QUEUE, job("workflow", json!([job_type, count]))).await.unwrap().id
    };
    let id = start("echo", 1200).await;
    let outcome = within("the outcome", client.wait(QUEUE, &id)).await.unwrap();
    assert_eq!(outcome.output::<Vec<u32>>().unwrap(), Vec::from_iter(0..1200));
    assert_eq!(admin.counts("b").await.unwrap().total("succeeded"), 1200);

    let id = start("hang", 40).await;
    until("running children", async || admin.counts("b").await.unwrap().running == 32).await;
    admin.cancel(QUEUE, &id).await.unwrap();
    until("the cancels", async || admin.counts("b").await.unwrap().total("cancelled") == 40).await;

    // An operator's script does not know that it runs on a cluster.
    admin.pause("b").await.unwrap();
    let id = start("echo", 1).await;
    let child = eventually("the child", async || {
        admin.workflow(QUEUE, &id).await.unwrap()?.steps.pop()?.children.pop()?.id
    });
    admin.cancel("b", &child.await).await.unwrap();
    assert_eq!(within("the outcome", client.wait(QUEUE, &id)).await.unwrap().state, State::Dead);
    admin.delete(QUEUE, &id).await.unwrap();
    for node in &nodes {
        for pattern in ["*:journal*", "*:children:*", "*:in:suspended"] {
            for key in node.call::<Vec<String>>(("KEYS", pattern)).await {
                until(&key, async || node.call::<i64>(("PTTL", &key)).await != -1).await;
            }
        }
    }
}

#[tokio::test]
async fn a_lost_child_is_added_again_and_a_lost_report_is_fetched() {
    let rig = Rig::start().await;
    rig.embed(handlers(), |worker| worker);
    let id = rig.xadd(&[("payload", r#"["echo",3]"#)]).await;
    rig.wait_state(&id, State::Suspended).await;
    let children = rig.admin.workflow(QUEUE, &id).await.unwrap().unwrap().steps.remove(0).children;
    let [lost, unreported] = [0, 1].map(|index| children[index].id.clone().unwrap());
    // As after a failover of the children's node, and one of the parent's.
    rig.redis::<()>(("XDEL", "ackline:{b}", &lost, &unreported)).await;
    let outcome = json!({ "id": unreported, "state": "succeeded", "output": 41, "attempts": 1, "duration_ms": 0, "finished_at": "" });
    rig.redis::<()>(("SET", format!("ackline:{{b}}:result:{unreported}"), outcome.to_string()))
        .await;
    tokio::spawn(Worker::new(rig.server.url(), handlers()).queue("b").run());
    rig.check_children_now(&id).await;
    assert_eq!(rig.success(&id, 1).await, json!([0, 41, 2]));
    assert_eq!(rig.admin.counts("b").await.unwrap().total("succeeded"), 2);
    assert_eq!(rig.total("children_lost").await, 1);
}

#[tokio::test]
async fn children_wait_for_a_broken_queue_and_a_producers_copy_of_one_does_not_report() {
    let rig = Rig::start().await;
    rig.redis::<()>(("SET", "ackline:{b}", "not a stream")).await;
    rig.embed(handlers(), |worker| worker);
    let id = rig.xadd(&[("payload", r#"["echo",1]"#)]).await;
    rig.wait_state(&id, State::Suspended).await;
    let parent = format!("q {id} 0.0 1");
    let copy = rig.xadd(&[("type", "echo"), ("payload", "666"), ("ackline.parent", &parent)]).await;
    rig.success(&copy, 1).await;
    rig.redis::<()>(("DEL", "ackline:{b}")).await;
    tokio::spawn(Worker::new(rig.server.url(), handlers()).queue("b").run());
    assert_eq!(rig.success(&id, 1).await, json!([0]));
    rig.audit_workflows().await;
}

#[tokio::test]
async fn a_full_redis_takes_a_large_fan_out_only_as_its_children_drain() {
    let rig = Rig::start().await;
    let id = rig.xadd(&[("payload", r#"["echo",2500]"#)]).await;
    rig.redis::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;
    rig.embed(handlers(), |worker| worker);
    assert_has(&rig.wait_state(&id, State::Retrying).await.history[0].error, "waits for room");
    assert_eq!(rig.admin.counts("b").await.unwrap().waiting, 1000);
    tokio::spawn(Worker::new(rig.server.url(), handlers()).queue("b").run());
    until("the end", async || rig.total("succeeded").await == 1).await;
    assert_eq!(rig.admin.counts("b").await.unwrap().total("succeeded"), 2500);
}

#[tokio::test]
async fn deleting_a_queue_that_has_no_worker_cancels_all_its_workflows_children() {
    let rig = Rig::start().await;
    let worker = Worker::new(rig.server.url(), handlers()).queue(QUEUE).stop_when_empty(true);
    rig.xadd_all(vec![vec![("payload", r#"["echo",1]"#.to_owned())]; 9]).await;
    rig.xadd(&[("payload", r#"["echo",5000]"#)]).await;
    within("the worker", worker.run()).await.unwrap();
    rig.admin.delete_queue(QUEUE, Running::Leave, drop).await.unwrap();
    assert_eq!(rig.admin.counts("b").await.unwrap().total("cancelled"), 5009);
}

#[tokio::test]
async fn a_parent_fails_when_the_queue_of_its_dead_step_is_deleted_on_another_node() {
    let nodes = three_nodes(&[]).await;
    let rig = Rig::start().await;
    rig.write("ackline.toml", r#"handlers.order.workflow.doomed = { queue = "b" }"#);
    let mut command = rig.program(env!("CARGO_BIN_EXE_ackline"));
    command.args([
        "worker",
        "--queue",
        QUEUE,
        "--config",
        "ackline.toml",
        "--redis",
        &nodes[0].url(),
    ]);
    let _worker = Process::spawn(&mut command);
    let client = Client::connect(nodes[0].url()).await.unwrap();
    let (admin, id) =
        (Admin::from(&client), client.enqueue(QUEUE, job("order", 1)).await.unwrap().id);
    until("the step", async || admin.counts("b").await.unwrap().waiting == 1).await;
    let worker = Worker::new(nodes[0].url(), handlers()).queue("b").stop_when_empty(true);
    within("the step's worker", worker.run()).await.unwrap();
    admin.delete_queue("b", Running::Leave, drop).await.unwrap();
    let outcome = within("the outcome", client.wait(QUEUE, &id)).await.unwrap();
    assert_has(outcome.error.unwrap(), "out of stock");
}

#[tokio::test]
async fn messages_that_are_stuck_for_one_queue_are_not_read_again_for_another() {
    async fn call(queue: String, context: Context) -> Result<u32, Failure> {
        context.workflow().call("child", &queue, job("echo", 1)).await
    }
    let rig = Rig::start().await;
    rig.redis::<()>(("SET", "ackline:{broken}", "not a stream")).await;
    rig.embed(with_leaves(Handler::new(call)), |worker| worker);
    let stuck = rig.xadd_all(vec![vec![("payload", r#""broken""#.to_owned())]; 1000]).await;
    until("the messages", async || rig.counts().await.suspended == 1000).await;
    let mut reads = Vec::new();
    // A cancel always goes through the relay.
    for _ in 0..4 {
        let id = rig.xadd(&[("payload", r#""unserved""#), ("expires_in", "300ms")]).await;
        assert_eq!(rig.outcome(&id).await["state"], "expired");
        until("the cancel", async || rig.admin.counts("unserved").await.unwrap().waiting == 0)
            .await;
        reads.push(rig.calls("xrange").await);
    }
    assert!(reads[3] - reads[0] < 250, "one pass takes 250 reads, and there were {reads:?}");
    rig.redis::<()>(("DEL", "ackline:{broken}")).await;
    tokio::spawn(Worker::new(rig.server.url(), handlers()).queue("broken").run());
    rig.success(&stuck[999], 1).await;
    rig.drained().await;
    assert_eq!(rig.admin.counts("broken").await.unwrap().total("succeeded"), 1000);
}

#[tokio::test]
async fn a_cancel_reaches_every_child_although_the_workflows_queue_has_no_worker() {
    let rig = Rig::start().await;
    let id = rig.xadd(&[("payload", r#"["echo",3500]"#)]).await;
    let worker = Worker::new(rig.server.url(), handlers()).queue(QUEUE).stop_when_empty(true);
    within("the worker", worker.run()).await.unwrap();
    rig.admin.cancel(QUEUE, &id).await.unwrap();
    assert_eq!(rig.admin.counts("b").await.unwrap().total("cancelled"), 3500);
}
