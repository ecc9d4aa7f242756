//! A Redis Cluster of processes on loopback.

use super::local::Local;
use super::until;

/// A node that has met all of `others`.
pub async fn join(others: &[Local], options: &[&str]) -> Local {
    let cluster =
        ["--cluster-enabled", "yes", "--cluster-port", "SPARE", "--repl-diskless-sync-delay", "0"];
    let node = Local::start(&[&cluster, options].concat()).await;
    node.call::<()>(("CLUSTER", "SET-CONFIG-EPOCH", others.len() + 1)).await;
    let (_, bus): (String, u16) = node.call(&["CONFIG", "GET", "cluster-port"]).await;
    for other in others {
        other.call::<()>(("CLUSTER", "MEET", "127.0.0.1", node.port, bus)).await;
    }
    node
}

pub async fn three_nodes(options: &[&str]) -> Vec<Local> {
    let mut nodes: Vec<Local> = Vec::new();
    for (first, last) in [(0, 5000), (5001, 11_000), (11_001, 16_383)] {
        let node = join(&nodes, options).await;
        node.call::<()>(("CLUSTER", "ADDSLOTSRANGE", first, last)).await;
        nodes.push(node);
    }
    for node in &nodes {
        knows_all_slots(node).await;
    }
    nodes
}

pub async fn knows_all_slots(node: &Local) {
    until("the cluster to form", async || {
        node.call::<String>(&["CLUSTER", "INFO"]).await.contains("cluster_state:ok")
    })
    .await;
}

/// Starts moving a slot. Its keys are out of the scripts' reach until [`move_slot`] has ended.
pub async fn begin_move(slot: u16, from: &Local, to: &Local) {
    let (from_id, to_id): (String, String) =
        (from.call(&["CLUSTER", "MYID"]).await, to.call(&["CLUSTER", "MYID"]).await);
    to.call::<()>(("CLUSTER", "SETSLOT", slot, "IMPORTING", &from_id)).await;
    from.call::<()>(("CLUSTER", "SETSLOT", slot, "MIGRATING", &to_id)).await;
}

/// A few keys at a time, so that workers see the queue half moved.
pub async fn move_slot(slot: u16, from: &Local, to: &Local) {
    begin_move(slot, from, to).await;
    let to_id: String = to.call(&["CLUSTER", "MYID"]).await;
    until("the keys to move", async || {
        let keys: Vec<String> = from.call(("CLUSTER", "GETKEYSINSLOT", slot, 5)).await;
        keys.is_empty()
            || from
                .call::<String>(("MIGRATE", "127.0.0.1", to.port, "", 0, 10_000, "KEYS", keys))
                .await
                .is_empty()
    })
    .await;
    for node in [to, from] {
        node.call::<()>(("CLUSTER", "SETSLOT", slot, "NODE", &to_id)).await;
    }
}
