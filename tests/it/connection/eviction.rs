//! A Redis that deletes keys when it is full.

use crate::support::server::Server;
use crate::support::{Rig, assert_has};

#[tokio::test]
async fn a_worker_refuses_a_redis_that_would_evict_jobs_unless_it_is_told_to_accept_that() {
    let rig =
        Rig::on(Server::start(&["--maxmemory", "64mb", "--maxmemory-policy", "allkeys-lru"]).await)
            .await;
    rig.worker("", "cat").exit().await.failed(2, "Set maxmemory-policy to noeviction");
    assert_eq!(rig.redis::<u64>("DBSIZE").await, 0);
    assert_has(rig.run("doctor").await.stdout, "--allow-eviction");
    rig.worker("--allow-eviction", "cat").started().await.terminate().await;
    for (name, value) in [
        ("maxmemory-policy", "volatile-lru"),
        ("maxmemory", "0"),
        ("maxmemory-policy", "allkeys-lfu"),
    ] {
        rig.redis::<()>(&["CONFIG", "SET", name, value]).await;
        rig.worker("", "cat").started().await.terminate().await;
    }
}
