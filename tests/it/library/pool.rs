//! A client on the application's own pool.

use ackline::{Client, Context, Durability, ErrorKind, Handler, Handlers, NewJob};
use deadpool_redis::{Config, Pool, PoolConfig, Runtime};
use futures_util::future::join_all;

use crate::support::cluster::three_nodes;
use crate::support::{QUEUE, Rig, assert_has, within};

fn pool_of_one(url: String) -> Pool {
    let config = Config { pool: Some(PoolConfig::new(1)), ..Config::from_url(url) };
    config.create_pool(Some(Runtime::Tokio1)).unwrap()
}

#[tokio::test]
async fn one_pooled_connection_is_enough_to_enqueue_wait_and_signal() {
    let rig = Rig::start().await;
    let user = ["ACL", "SETUSER", "app", "on", ">secret", "~*", "+@all"];
    rig.redis::<()>(&user).await;
    let pool = pool_of_one(rig.server.url().replace("//", "//app:secret@"));
    let client = Client::from_pool(pool.clone(), "ackline").await.unwrap();
    let add = async |number: u32, context: Context| {
        Ok(number + context.workflow().wait_for_signal::<u32>("more").await?)
    };
    rig.embed(Handlers::new().catch_all(Handler::new(add)), |worker| worker);

    let job = |number: u32| NewJob::raw(number.to_string()).id(format!("job-{number}"));
    let waits = join_all((0..20).map(|number| client.enqueue_and_wait(QUEUE, job(number))));
    let signals = join_all((0..20).map(async |number| {
        client.enqueue(QUEUE, NewJob::signal(&format!("job-{number}"), "more", &100)).await.unwrap()
    }));
    let (outcomes, _) = within("the outcomes", async { tokio::join!(waits, signals) }).await;
    let sums = outcomes.into_iter().map(|outcome| outcome.unwrap().result::<u32>().unwrap());
    assert_eq!(Vec::from_iter(sums), Vec::from_iter(100..120));
    assert_eq!(rig.redis::<String>(&["CLIENT", "LIST"]).await.matches("user=app ").count(), 1);

    // This takes longer than the pool's own timeout for a reply.
    let copied = client.wait_for_replicas(1).enqueue("other", NewJob::raw("1")).await.unwrap();
    assert_eq!(copied.durability, Some(Durability::Unknown));
    assert_eq!(rig.admin.counts("other").await.unwrap().waiting, 1);
}

#[tokio::test]
async fn a_job_in_a_transaction_exists_exactly_if_that_commits() {
    let rig = Rig::start().await;
    let pool = pool_of_one(rig.server.url());
    let client = Client::from_pool(pool.clone(), "ackline").await.unwrap();
    let mut connection = pool.get().await.unwrap();
    for (payload, commits) in [("1", false), ("2", true)] {
        redis::cmd("WATCH").arg("cart").exec_async(&mut connection).await.unwrap();
        if !commits {
            rig.redis::<()>(&["SET", "cart", "changed"]).await;
        }
        let mut transaction = redis::pipe();
        transaction.atomic().del("cart").ignore();
        client.add_to_pipeline(&mut transaction, QUEUE, NewJob::raw(payload)).unwrap();
        let invalid = client.add_to_pipeline(&mut transaction, QUEUE, NewJob::raw("").id("\n"));
        assert_eq!(invalid.unwrap_err().kind(), ErrorKind::Invalid);
        let added: Option<(String,)> = transaction.query_async(&mut connection).await.unwrap();
        assert_eq!(added.map(|(entry,)| rig.accept(&entry)).is_some(), commits);
    }
    let _worker = rig.worker("", "cat");
    assert_eq!(rig.audit().await[0]["output"], 2);
}

#[tokio::test]
async fn a_pool_that_leads_to_a_cluster_or_nowhere_is_refused() {
    let mut nodes = three_nodes(&[]).await;
    let connect = async |url| Client::from_pool(pool_of_one(url), "ackline").await.unwrap_err();
    assert_has(connect(nodes[0].url()).await.to_string(), "one node of a cluster");
    nodes[0].kill();
    assert_eq!(connect(nodes[0].url()).await.kind(), ErrorKind::Unavailable);
}
