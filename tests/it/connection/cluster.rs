//! Redis Cluster.

use ackline::{Admin, Client, NewJob};

use crate::support::cluster::{join, knows_all_slots, move_slot, three_nodes};
use crate::support::web::Web;
use crate::support::{GATED, Rig, until, within};

#[tokio::test]
async fn two_queues_with_retries_keys_and_chains_between_them_survive_a_moving_slot() {
    let (rig, nodes) = (Rig::start().await, three_nodes(&[]).await);
    let (slot, other_slot): (u16, u16) = (
        nodes[0].call(&["CLUSTER", "KEYSLOT", "q"]).await,
        nodes[0].call(&["CLUSTER", "KEYSLOT", "b"]).await,
    );
    assert!(
        slot > 11_000 && other_slot <= 5000,
        "the queues are on the third and the first node: {slot} {other_slot}"
    );
    let redis = format!("--redis {}", nodes[1].url());
    let config = r#"
        queues.q.per_key = 4
        handlers.first = { exec = ["sh", "-c", "[ $ACKLINE_JOB_ATTEMPT = 2 ] && cat"], follow_up = [{ type = "second", queue = "b" }] }
        handlers.second.exec = ["sh", "-c", "echo $(cat) >> runs"]
    "#;
    let workers = [(); 2].map(|()| {
        rig.configured_worker(&format!("{redis} --queue b --backoff 100ms"), config, &[])
    });
    let client = Client::connect(nodes[1].url()).await.unwrap();
    let jobs = client
        .enqueue_all(
            "q",
            (0..400).map(|number| {
                NewJob::raw(number.to_string()).job_type("first").key((number % 3).to_string())
            }),
        )
        .await
        .unwrap();
    until("some retries", async || {
        Admin::from(&client).counts("q").await.unwrap().totals.get("retried") > Some(&50)
    })
    .await;
    move_slot(slot, &nodes[2], &nodes[1]).await;
    rig.wait_lines("runs", 100).await;
    move_slot(other_slot, &nodes[0], &nodes[2]).await;

    for job in &jobs {
        assert_eq!(within("an outcome", client.wait("q", &job.id)).await.unwrap().attempts, 2);
    }
    let mut followed: Vec<u32> =
        rig.wait_lines("runs", 400).await.iter().map(|line| line.parse().unwrap()).collect();
    followed.sort_unstable();
    assert_eq!(followed, Vec::from_iter(0..400));
    for worker in workers {
        let log = worker.terminate().await.stderr;
        assert!(!log.contains("CROSSSLOT") && !log.contains("answered with an error"), "{log}");
    }
    let queues = rig.run(&format!("queue list --json {redis}")).await.ok().json();
    assert!(
        queues["items"]
            .as_array()
            .unwrap()
            .iter()
            .all(|queue| queue["counts"]["totals"]["succeeded"] == 400),
        "{queues}"
    );
}

#[tokio::test]
async fn serve_finds_queues_on_every_node_and_a_shared_limit_is_refused() {
    let (rig, nodes) = (Rig::start().await, three_nodes(&[]).await);
    let redis = format!("--redis {}", nodes[1].url());
    nodes[0].call::<()>(&["XADD", "ackline:{b}", "*", "a", "1"]).await;
    nodes[2].call::<()>(&["XADD", "ackline:{q}", "*", "a", "1"]).await;
    let serve = Web::serve(&rig, &redis).await;
    serve.wait_metric("ackline_queues", 2.0).await;
    assert_eq!((serve.demand("b").await, serve.demand("q").await), (1, 1));
    let refused = rig.configured_worker(
        &format!("{redis} -- cat"),
        "shared_limits.api = { limit = 1, queues = ['q', 'b'] }",
        &[],
    );
    refused.exit().await.failed(2, "those are in different slots");
}

#[tokio::test]
async fn a_follow_up_for_a_broken_queue_is_dead_and_a_user_without_the_clusters_right_is_refused() {
    let (rig, nodes) = (Rig::start().await, three_nodes(&[]).await);
    let redis = format!("--redis {}", nodes[2].url());
    nodes[0].call::<()>(&["SET", "ackline:{b}", "text"]).await;
    let config = "handlers.a = { exec = ['cat'], follow_up = [{ type = 'x', queue = 'b' }, { type = 'x', queue = 'c' }] }";
    let _worker = rig.configured_worker(&redis, config, &[]);
    rig.run(&format!("enqueue q 1 --wait {redis}")).await.ok();
    let admin = Admin::connect(nodes[2].url()).await.unwrap();
    until("both to be carried", async || {
        admin.counts("q").await.unwrap().dead == 1 && admin.counts("c").await.unwrap().waiting == 1
    })
    .await;

    nodes[2].call::<()>(super::access::least_acl()).await;
    rig.run(&format!("migrate {}", redis.replace("//", "//ackline:PASSWORD@")))
        .await
        .failed(2, "cluster|slots");
}

#[tokio::test]
async fn a_running_job_ends_once_when_its_node_dies_and_a_replica_takes_over() {
    let (rig, mut nodes) = (Rig::start().await, three_nodes(&[]).await);
    let (replica, primary): (_, String) =
        (join(&nodes, &[]).await, nodes[2].call(&["CLUSTER", "MYID"]).await);
    knows_all_slots(&replica).await;
    until("it to replicate", async || {
        replica.try_call::<()>(("CLUSTER", "REPLICATE", &primary)).await.is_ok()
    })
    .await;
    replica.in_step().await;
    let _worker = rig.worker(&format!("--redis {}", nodes[2].url()), GATED);
    let client = Client::connect(nodes[2].url()).await.unwrap();
    let before = client.enqueue("q", NewJob::raw("1")).await.unwrap();
    rig.wait_lines("runs", 1).await;
    let confirming = client.clone().wait_for_replicas(1);
    until("the replica to have it", async || {
        let again = confirming.enqueue("q", NewJob::raw("2").id("second")).await.unwrap();
        again.durability == Some(ackline::Durability::Confirmed)
    })
    .await;

    nodes[2].kill();
    replica.call::<()>(&["CLUSTER", "FAILOVER", "TAKEOVER"]).await;
    rig.write("go", "");
    for (id, output) in [(&*before.id, "1"), ("second", "2")] {
        assert_eq!(within("an outcome", client.wait("q", id)).await.unwrap().output_json(), output);
    }
    assert_eq!(Admin::from(&client).counts("q").await.unwrap().totals["succeeded"], 2);
}

#[tokio::test]
async fn a_worker_whose_connections_are_cut_does_not_go_round_by_another_node() {
    let (rig, nodes) = (Rig::start().await, three_nodes(&[]).await);
    let _worker = rig.worker(&format!("--redis {}", nodes[0].url()), "cat");
    let client = Client::connect(nodes[2].url()).await.unwrap();
    let run =
        async || within("a job", client.enqueue_and_wait("q", NewJob::raw("1"))).await.unwrap();
    let detours = async || nodes[0].call::<String>(&["INFO", "commandstats"]).await;
    run().await;
    nodes[0].call::<()>(&["CONFIG", "RESETSTAT"]).await;
    for _ in 0..10 {
        until("a blocking read to cut", async || {
            nodes[2].call::<String>(&["CLIENT", "LIST"]).await.contains("flags=b")
        })
        .await;
        nodes[2].call::<()>(&["CLIENT", "KILL", "TYPE", "normal"]).await;
    }
    run().await;
    assert!(!detours().await.contains("cmdstat_xread"), "{}", detours().await);
}

#[tokio::test]
async fn nodes_that_announce_no_name_or_a_stale_one_are_reached_by_their_address() {
    let (rig, nodes) =
        (Rig::start().await, three_nodes(&["--cluster-preferred-endpoint-type", "hostname"]).await);
    let redis = format!("--redis {}", nodes[1].url());
    let runs_a_job = async || {
        let _worker = rig.worker(&redis, "cat");
        assert_eq!(
            rig.run(&format!("enqueue q 7 --wait --json {redis}")).await.ok().json()["output"],
            7
        );
    };
    let redirection =
        async || nodes[1].try_call::<()>(&["XLEN", "ackline:{q}"]).await.unwrap_err().to_string();
    assert!(redirection().await.contains("?:"));
    runs_a_job().await;
    nodes[2].call::<()>(&["CONFIG", "SET", "cluster-announce-hostname", "gone.invalid"]).await;
    until("the name to spread", async || redirection().await.contains("gone.invalid")).await;
    runs_a_job().await;
}
