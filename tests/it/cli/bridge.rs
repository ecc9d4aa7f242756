//! `ackline bridge`.

use serde_json::{Value, json};

use crate::support::process::Process;
use crate::support::proxy::Proxy;
use crate::support::server::Server;
use crate::support::{Rig, STREAM, eventually, until};

fn bridge(rig: &Rig, flags: &str) -> Process {
    Process::spawn(&mut rig.ackline(&format!("bridge --list jobs --queue q {flags}")))
}

async fn payloads(rig: &Rig) -> Vec<Vec<u8>> {
    until("the list to be empty", async || !rig.redis::<bool>(&["EXISTS", "jobs"]).await).await;
    let entries: Vec<(String, Vec<Vec<u8>>)> = rig.redis(&["XRANGE", STREAM, "-", "+"]).await;
    entries.into_iter().map(|(_, mut fields)| fields.remove(1)).collect()
}

async fn record(rig: &Rig, id: &str) -> String {
    eventually("a record", async || rig.redis(&["HGET", "results", id]).await).await
}

#[tokio::test]
async fn items_arrive_once_and_in_order_through_kills_lost_replies_and_a_second_bridge() {
    let rig = Rig::start().await;
    let proxy = Proxy::to(rig.server.port).await;
    // Runs of equal items, which a repeated step could not tell apart by their bytes.
    let items: Vec<Vec<u8>> = (0..40_000)
        .map(|number| [&[0xff][..], (number / 3).to_string().as_bytes()].concat())
        .collect();
    rig.redis::<()>(("RPUSH", "jobs", &items)).await;
    for round in 1..=8 {
        proxy.drop_reply_to("side");
        let mut both = [bridge(&rig, &format!("--redis {}", proxy.url())), bridge(&rig, "")];
        rig.wait_total("bridged", round * 3000).await;
        both.iter_mut().for_each(Process::kill);
    }
    let _last = bridge(&rig, "");
    assert!(payloads(&rig).await == items);
}

#[tokio::test]
async fn a_list_that_is_pushed_on_the_left_keeps_its_order_too() {
    let rig = Rig::start().await;
    let running = bridge(&rig, "--from right");
    running.logged("bridge started").await;
    rig.redis::<()>(&["LPUSH", "jobs", "a", "b", "c", "d", "e"]).await;
    assert_eq!(payloads(&rig).await, [b"a", b"b", b"c", b"d", b"e"]);
    running.terminate().await;
}

#[tokio::test]
async fn items_with_one_id_both_run_unless_dedup_is_given() {
    for (flags, runs) in [("", 2), ("--dedup", 1)] {
        let rig = Rig::start().await;
        let _running = (
            bridge(&rig, &format!("--type-field kind --results-hash results {flags}")),
            rig.worker("", "echo $ACKLINE_JOB_TYPE >> runs; cat"),
        );
        let item = json!({"id": 7, "kind": "mail"});
        for _ in 0..2 {
            rig.redis::<()>(&["RPUSH", "jobs", &item.to_string()]).await;
            assert_eq!(
                serde_json::from_str::<Value>(&record(&rig, "7").await).unwrap()["output"],
                item
            );
            rig.redis::<()>(&["HDEL", "results", "7"]).await;
        }
        assert_eq!(rig.lines("runs"), vec!["mail"; runs]);
    }
}

#[tokio::test]
async fn the_hash_gets_the_old_shape_even_if_the_bridge_was_away_and_only_its_own_fields_are_pruned()
 {
    let rig = Rig::start().await;
    rig.redis::<()>(&["HSET", "results", "foreign", "1"]).await;
    rig.redis::<()>(&["RPUSH", "jobs", r#"{"id":"good"}"#, r#"{"id":"bad"}"#, "no id"]).await;
    let start = |ttl| {
        let mut command = rig.ackline(&format!(
            "bridge --list jobs --queue q --results-hash results --results-hash-ttl {ttl}"
        ));
        command.args(["--success-template", r#"{"status":"success","token":"{{ output.token }}","duration":"{{duration}}","by":"on {{ worker }}"}"#]);
        Process::spawn(
            command.args([
                "--error-template",
                r#"{"status":"error","error":"{{ id }}: {{ error }}"}"#,
            ]),
        )
    };
    let mut first = start("1h");
    first.logged("1 items are not JSON or have no usable \"id\"").await;
    first.kill();
    let script = r#"grep -q bad && { echo '"no"' >&2; exit 65; }; echo '{"token":1.10}'"#;
    rig.worker("--stop-when-empty --result-ttl 0", script).exit().await.ok();
    let owed: Vec<String> = rig.redis(&["KEYS", "*:bridge:*"]).await;
    assert_eq!(rig.redis::<i64>(&["TTL", &owed[0]]).await, -1);

    let second = start("1h");
    let shape = regex::Regex::new(
        r#"^\{"status":"success","token":1\.10,"duration":"\d+\.\ds","by":"on \S+"\}$"#,
    )
    .unwrap();
    let good = record(&rig, "good").await;
    assert!(shape.is_match(&good), "{good}");
    assert_eq!(
        record(&rig, "bad").await,
        r#"{"status":"error","error":"bad: exit status 65: \"no\""}"#
    );
    second.terminate().await;
    let _third = start("1s");
    until("its fields to be pruned", async || {
        rig.redis::<Vec<String>>(&["HKEYS", "results"]).await == ["foreign"]
    })
    .await;
}

#[tokio::test]
async fn keys_of_the_wrong_type_and_bad_templates_are_refused() {
    let rig = Rig::start().await;
    rig.redis::<()>(&["SET", "text", "1"]).await;
    rig.run("bridge --list text --queue q")
        .await
        .failed(1, "the key text holds a string, and the bridge needs a list");
    bridge(&rig, "--results-hash jobs").exit().await.failed(2, "must be different keys");
    rig.run("bridge --list ackline:{q} --queue q").await.failed(2, "one of the queue's own");
    bridge(&rig, "--results-hash text").exit().await.failed(1, "needs a hash");
    bridge(&rig, "--results-hash r --error-template {{error}}")
        .exit()
        .await
        .failed(2, "inside quotes");
    bridge(&rig, "--results-hash r --error-template \"{{eror}}\"")
        .exit()
        .await
        .failed(2, "is not a placeholder");
}

#[tokio::test]
async fn on_a_cluster_keys_outside_the_queues_slot_are_refused() {
    let (rig, node) = (
        Rig::start().await,
        Server::start(&["--cluster-enabled", "yes", "--cluster-config-file", "nodes.conf"]).await,
    );
    let mut admin =
        redis::Client::open(node.url()).unwrap().get_multiplexed_async_connection().await.unwrap();
    redis::cmd("CLUSTER")
        .arg(&["ADDSLOTSRANGE", "0", "16383"])
        .exec_async(&mut admin)
        .await
        .unwrap();
    let run = |keys: &str| {
        Process::spawn(&mut rig.ackline(&format!("bridge --queue q --redis {} {keys}", node.url())))
    };
    for keys in ["--list jobs", "--list {q}jobs --results-hash results"] {
        run(keys).exit().await.failed(2, "must be in the same slot as ackline:{q}");
    }
    run("--list {q}jobs --results-hash q").logged("bridge started").await;
}
