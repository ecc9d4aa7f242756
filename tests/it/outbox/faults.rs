//! Each row is one job, whatever happens between its steps.

use super::{emptied, insert, installed, payloads, relay, wait_entries};
use crate::support::database::Database;
use crate::support::local::Local;
use crate::support::proxy::Proxy;
use crate::support::{Rig, until};

#[tokio::test]
async fn a_lost_reply_and_a_relay_that_dies_before_it_marks_its_rows_add_no_second_job() {
    let rig = Rig::start().await;
    let (database, proxy) = (installed(&rig, "sqlite").await, Proxy::to(rig.server.port).await);
    let mut first = relay(&rig, &database.url(), &format!("--redis {}", proxy.url()));
    proxy.drop_reply_to("unanswered");
    database.execute(&insert("unanswered", "")).await;
    proxy.dropped().await;
    emptied(&rig, &database).await;

    database.execute("CREATE TRIGGER jam BEFORE UPDATE ON ackline_outbox BEGIN SELECT RAISE(FAIL, 'jammed'); END").await;
    database.execute(&insert("unmarked", "")).await;
    wait_entries(&rig, 2).await;
    first.kill();
    database.execute("DROP TRIGGER jam").await;
    let _second = relay(&rig, &database.url(), "");
    emptied(&rig, &database).await;
    assert_eq!(payloads(&rig).await, ["unanswered", "unmarked"]);
}

#[tokio::test]
async fn a_call_that_arrives_after_another_relay_has_finished_its_rows_adds_nothing() {
    let rig = Rig::start().await;
    let (database, proxy) = (installed(&rig, "sqlite").await, Proxy::to(rig.server.port).await);
    let _slow = relay(&rig, &database.url(), &format!("--redis {}", proxy.url()));
    database.execute(&insert("before", "")).await;
    emptied(&rig, &database).await;
    for (payload, is_remembered) in [("contested", true), ("long ago", false)] {
        // It holds back whatever has these bytes, in either direction.
        proxy.delay_replies(Some(payload));
        database.execute(&insert(payload, "")).await;
        proxy.has_delayed().await;
        let quick = relay(&rig, &database.url(), "");
        emptied(&rig, &database).await;
        quick.terminate().await;
        if !is_remembered {
            rig.redis::<()>(&["DEL", "ackline:{q}:receipts:forgotten"]).await;
        }
        proxy.delay_replies(None);
        database.execute(&insert("after", "")).await;
        emptied(&rig, &database).await;
    }
    assert_eq!(payloads(&rig).await, ["before", "contested", "after", "long ago", "after"]);
}

#[tokio::test]
async fn rows_wait_while_redis_is_full_and_a_broken_queue_holds_up_no_other() {
    let rig = Rig::start().await;
    let database = installed(&rig, "sqlite").await;
    rig.redis::<()>(&["SET", "ackline:{broken}", "not a stream"]).await;
    rig.redis::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;
    database
        .execute("INSERT INTO ackline_outbox (queue, payload) VALUES ('broken', 'a'), ('q', 'b')")
        .await;
    let relay = relay(&rig, &database.url(), "");
    relay.logged("maxmemory").await;
    assert_eq!(database.rows().await, 2);
    rig.redis::<()>(&["CONFIG", "SET", "maxmemory", "0"]).await;
    until("the sound queue's row to go", async || database.rows().await == 1).await;
    rig.redis::<()>(&["DEL", "ackline:{broken}"]).await;
    emptied(&rig, &database).await;
    assert_eq!(rig.redis::<u64>(&["XLEN", "ackline:{broken}"]).await, 1);
    assert_eq!(payloads(&rig).await, ["b"]);
}

#[tokio::test]
async fn a_row_stays_until_a_replica_has_its_job() {
    let rig = Rig::on(Local::start(&["--repl-diskless-sync-delay", "0"]).await.into()).await;
    let database = installed(&rig, "sqlite").await;
    database.execute(&insert("precious", "")).await;
    let relay = relay(&rig, &database.url(), "--wait-for-replicas 1");
    relay.logged("has not confirmed").await;
    assert_eq!(database.rows().await, 1);
    let replica = Local::start(&[]).await;
    replica.follow(rig.server.port).await;
    emptied(&rig, &database).await;
    assert_eq!(replica.call::<u64>(&["XLEN", "ackline:{q}"]).await, 1);
}

#[test_with::no_env(ACKLINE_TEST_LACKS_DATABASES)]
#[tokio::test]
async fn it_works_behind_pgbouncer_and_outlasts_a_crash_of_postgres() {
    let rig = Rig::start().await;
    let mut database = Database::start("postgres").await;
    let pooler = Database::start_in("pgbouncer", tempfile::tempdir().unwrap(), database.port).await;
    rig.run(&format!("outbox install --database {}", pooler.url())).await.ok();
    let polling = relay(&rig, &pooler.url(), "");
    polling.logged("behind a pooler").await;
    database.execute(&insert("1", "")).await;
    emptied(&rig, &database).await;
    let notified = relay(&rig, &pooler.url(), &format!("--notify-database {}", database.url()));
    notified.logged("listening for new rows").await;
    database.restart().await;
    until("it to listen again", async || {
        notified.log().matches("INFO listening for new rows").count() == 2
    })
    .await;
    database.execute(&insert("2", "")).await;
    emptied(&rig, &database).await;
    assert_eq!(payloads(&rig).await, ["1", "2"]);
}
