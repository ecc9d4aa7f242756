//! The Redis servers of a run, and the faults of Redis and of the way to it.

use std::time::Duration;

use crate::local::Local;
use crate::proxy::Proxy;
use crate::{cluster, until};

/// How far behind the replica is when the primary dies.
const REPLICATION_LAG: Duration = Duration::from_millis(300);
/// A killed process has written its AOF to the kernel, so only a dying machine needs a sync.
const SERVER: [&str; 12] = [
    "--appendonly",
    "yes",
    "--appendfsync",
    "no",
    "--repl-diskless-sync-delay",
    "0",
    "--auto-aof-rewrite-min-size",
    "64mb",
    "--repl-backlog-size",
    "64mb",
    "--cluster-node-timeout",
    "3000",
];

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Topology {
    /// A primary and its replica. Each client has a proxy, which also stands for a moving address.
    Single,
    /// The same two, and three Sentinels.
    Sentinel,
    /// Three primaries with a replica each.
    Cluster,
}

pub struct Servers {
    pub topology: Topology,
    pub primaries: Vec<Local>,
    replicas: Vec<Local>,
    sentinels: Vec<Local>,
    /// For a single server: one for each client, and then one for the replica.
    proxies: Vec<Proxy>,
}

impl Servers {
    pub async fn start(topology: Topology, clients: usize) -> Self {
        let (primaries, replicas) = match topology {
            Topology::Cluster => start_cluster().await,
            _ => (vec![Local::start(&SERVER).await], vec![Local::start(&SERVER).await]),
        };
        let (port, mut sentinels, mut proxies) = (primaries[0].port, Vec::new(), Vec::new());
        if topology == Topology::Single {
            for _ in 0..=clients {
                proxies.push(Proxy::to(port).await);
            }
            replicas[0].follow(proxies[clients].port()).await;
        } else if topology == Topology::Sentinel {
            replicas[0].follow(port).await;
            let config = format!(
                "sentinel monitor main 127.0.0.1 {port} 2\nsentinel down-after-milliseconds main 6000\nsentinel failover-timeout main 5000"
            );
            for _ in 0..3 {
                sentinels.push(Local::start_with(&config, &["--sentinel"]).await);
            }
        }
        Self { topology, primaries, replicas, sentinels, proxies }
    }

    pub fn url(&self, client: usize) -> String {
        let hosts = |servers: &[Local]| {
            servers
                .iter()
                .map(|server| format!("127.0.0.1:{}", server.port))
                .collect::<Vec<_>>()
                .join(",")
        };
        match self.topology {
            Topology::Single => self.proxies[client].url(),
            Topology::Sentinel => format!("redis+sentinel://{}/main", hosts(&self.sentinels)),
            Topology::Cluster => self.primaries[client % 3].url(),
        }
    }

    /// The index of the primary that has a queue.
    pub async fn place_of(&self, queue: &str) -> usize {
        for (index, primary) in self.primaries.iter().enumerate() {
            if primary.try_call::<u64>(("EXISTS", format!("ackline:{{{queue}}}"))).await.is_ok() {
                return index;
            }
        }
        panic!("no primary has queue {queue}");
    }

    pub fn cut_link(&self, client: usize, is_cut: bool) {
        self.proxies.get(client).inspect(|proxy| proxy.freeze(is_cut));
    }

    /// Without proxies, every client loses its connections, with whatever replies are on their way.
    pub async fn drop_replies(&self, worker: usize, request: &'static str, producer: usize) {
        if self.topology == Topology::Single {
            self.proxies[worker].drop_reply_to(request);
            return self.proxies[producer].drop_reply_to("token_ttl");
        }
        for primary in &self.primaries {
            // A forked child of Redis 7.0 keeps the sockets open. The clients would then hear nothing for
            // seconds, which is a cut link and not a dropped reply.
            let info: String = primary.call(&["INFO", "persistence"]).await;
            if ["rdb_bgsave", "aof_rewrite"]
                .iter()
                .all(|fork| info.contains(&format!("{fork}_in_progress:0")))
            {
                primary.call::<()>(&["CLIENT", "KILL", "TYPE", "normal"]).await;
            }
        }
    }

    pub async fn replicas_in_step(&self) {
        for replica in &self.replicas {
            replica.in_step().await;
        }
    }

    /// Kills the primary of the busiest queue. Sentinel and Cluster find that out for themselves.
    pub async fn fail_over(&mut self) {
        let index = self.place_of("plain").await;
        let (primary, replica) = (&mut self.primaries[index], &mut self.replicas[index]);
        let offset = written(primary, 1).await;
        until("the replica to catch up", async || written(replica, 4).await >= offset).await;
        if let Some(replication) = self.proxies.last() {
            replication.freeze(true);
            tokio::time::sleep(REPLICATION_LAG).await;
            primary.kill();
            replication.point_at(None);
            replica.call::<()>(&["REPLICAOF", "NO", "ONE"]).await;
            *primary = std::mem::replace(replica, Local::start(&SERVER).await);
            self.proxies.iter().for_each(|proxy| proxy.point_at(Some(primary.port)));
            replication.freeze(false);
            return replica.call(("REPLICAOF", "127.0.0.1", replication.port())).await;
        }
        primary.kill();
        // A Sentinel closes the connections of the server that it promotes.
        until("the replica to take over", async || {
            replica
                .try_call::<String>(&["INFO", "replication"])
                .await
                .is_ok_and(|info| info.contains("role:master"))
        })
        .await;
        std::mem::swap(primary, replica);
        replica.restart().await;
    }
}

/// The replication offset, which is at this index of the reply to ROLE.
async fn written(server: &Local, index: usize) -> i64 {
    redis::from_redis_value_ref(&server.call::<Vec<redis::Value>>("ROLE").await[index]).unwrap()
}

async fn start_cluster() -> (Vec<Local>, Vec<Local>) {
    let mut nodes = cluster::three_nodes(&SERVER).await;
    for primary in 0..3 {
        let replica = cluster::join(&nodes, &SERVER).await;
        let id: String = nodes[primary].call(&["CLUSTER", "MYID"]).await;
        until("it to follow", async || {
            replica.try_call::<()>(("CLUSTER", "REPLICATE", &id)).await.is_ok()
        })
        .await;
        replica.in_step().await;
        nodes.push(replica);
    }
    let replicas = nodes.split_off(3);
    (nodes, replicas)
}
