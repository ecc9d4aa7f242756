//! What becomes of rows.

use ackline::{Filter, NewJob, OutboxRow, State};
use serde_json::json;
use sqlx::Connection as _;

use super::{emptied, insert, installed, payloads, relay, wait_entries};
use crate::support::database::run;
use crate::support::{QUEUE, Rig, assert_has, within};

#[test_with::no_env(ACKLINE_TEST_LACKS_DATABASES)]
#[tokio::test]
async fn committed_rows_become_jobs_on_postgres() {
    committed_rows_become_jobs("postgres").await;
}

#[test_with::no_env(ACKLINE_TEST_LACKS_DATABASES)]
#[tokio::test]
async fn committed_rows_become_jobs_on_mysql() {
    committed_rows_become_jobs("mysql").await;
}

#[tokio::test]
async fn committed_rows_become_jobs_on_sqlite() {
    committed_rows_become_jobs("sqlite").await;
}

async fn committed_rows_become_jobs(kind: &'static str) {
    let rig = Rig::start().await;
    let database = installed(&rig, kind).await;
    assert_has(
        rig.run(&format!("outbox install --database {}", database.url())).await.ok().stdout,
        "already",
    );
    let (_relay, _worker) = (relay(&rig, &database.url(), ""), rig.worker("", "cat"));
    database.execute(&format!("BEGIN; {} ROLLBACK", insert("0", r#"{"id": "undone"}"#))).await;
    let fields =
        r#"{"id": "é", "key": 9007199254740993, "ackline.at_most_once": true, "delay": null}"#;
    database.execute(&insert(r#"{"n": 1.5, "s": "😀"}"#, fields)).await;
    assert_eq!(rig.success("é", 1).await, json!({ "n": 1.5, "s": "😀" }));
    assert_eq!(rig.outcome("é").await["key"], "9007199254740993");

    // Large rows go in several batches, and the small one behind them keeps its place.
    let values =
        [vec![0xff, 0, b'\\', b'\''], b"a\0b".to_vec(), vec![b'x'; 900 << 10], b"\\x41".to_vec()];
    let rows = Vec::from_iter(
        values
            .iter()
            .cycle()
            .take(24)
            .map(|it| OutboxRow::new(QUEUE, NewJob::raw(it.clone())).unwrap()),
    );
    let url = database.url();
    macro_rules! insert_with {
        ($connection:ty) => {{
            let mut connection = <$connection>::connect(&url).await.unwrap();
            let mut transaction = connection.begin().await.unwrap();
            for row in &rows {
                row.insert(&mut *transaction).await.unwrap();
            }
            transaction.commit().await.unwrap();
        }};
    }
    match kind {
        "postgres" => insert_with!(sqlx::PgConnection),
        "mysql" => insert_with!(sqlx::MySqlConnection),
        _ => insert_with!(sqlx::SqliteConnection),
    }
    for (row, value) in rows.iter().zip(values.iter().cycle()) {
        let outcome = within("a row's outcome", rig.client.wait_for_row(row)).await.unwrap();
        let expected =
            rig.client.enqueue_and_wait(QUEUE, NewJob::raw(value.clone())).await.unwrap();
        assert!(json!(outcome)["output"] == json!(expected)["output"]);
        assert_eq!(json!(outcome)["output_base64"], json!(expected)["output_base64"]);
    }

    database.execute(&format!(
        "INSERT INTO ackline_outbox (queue, payload) VALUES ('q ', 'lost'), ('it''s', 'lost'); {}{}{}{}",
        insert("1", "{oops"),
        insert("2", r#"{"tags": ["a"]}"#),
        insert("3", r#"{"id": "late", "delay": "30"}"#),
        insert("4", r#"{"id": "sound"}"#),
    )).await;
    assert_eq!(rig.success("sound", 1).await, 4);
    assert_has(rig.death("late").await, "delay");
    emptied(&rig, &database).await;
    let dead = async |queue| {
        rig.admin.jobs(queue, State::Dead, &Filter::new(), None, 10).await.unwrap().items
    };
    let errors = json!([dead(QUEUE).await, dead("ackline.outbox").await]).to_string();
    for part in
        ["outbox: fields: key must be a string", "is not text, a number", "not a valid queue name"]
    {
        assert_has(&errors, part);
    }
    assert_eq!((dead(QUEUE).await.len(), dead("ackline.outbox").await.len()), (3, 2));
    rig.admin.retry_all_dead(QUEUE, &Filter::new(), drop).await.unwrap();
    rig.drained().await;
    assert_eq!((dead(QUEUE).await.len(), rig.result("undone").await), (3, None));
}

#[tokio::test]
async fn a_trigger_adds_a_job_and_a_row_over_the_limit_is_refused() {
    let rig = Rig::start().await;
    let database = installed(&rig, "sqlite").await;
    let _relay = relay(&rig, &database.url(), "");
    database.execute(
        "CREATE TABLE orders (id INTEGER); CREATE TRIGGER ship AFTER INSERT ON orders BEGIN \
         INSERT INTO ackline_outbox (queue, payload) VALUES ('q', NEW.id); END; INSERT INTO orders VALUES (7), (8)",
    ).await;
    wait_entries(&rig, 2).await;
    assert_eq!(payloads(&rig).await, ["7", "8"]);
    let large =
        "INSERT INTO ackline_outbox (queue, payload_bytes) VALUES ('q', zeroblob(70000000))";
    assert_has(
        run(&mut database.connect().await, large).await.unwrap_err().to_string(),
        "at_most_64_mib",
    );
}

#[tokio::test]
async fn a_delay_and_an_expiry_count_from_the_row() {
    let rig = Rig::start().await;
    let database = installed(&rig, "sqlite").await;
    let rows = [
        r#"{"id": "due", "delay": "1h"}"#,
        r#"{"id": "stale", "expires_in": "1h", "delay": "121m"}"#,
        r#"{"id": "later", "delay": "3h"}"#,
    ];
    database.execute(&rows.map(|fields| insert("1", fields)).concat()).await;
    database.execute("UPDATE ackline_outbox SET created_at = datetime('now', '-2 hours')").await;
    let (_relay, _worker) = (relay(&rig, &database.url(), ""), rig.worker("", "cat"));
    rig.success("due", 1).await;
    assert_eq!(rig.outcome("stale").await["state"], "expired");
    let due_at = rig.wait_state("later", State::Scheduled).await.due_at.unwrap();
    let due_in = crate::support::ms_of(&json!(due_at)) - rig.now().await;
    assert!((3_000_000..=3_600_000).contains(&due_in), "{due_in}");

    // The worker is idle, and could start each within a millisecond.
    for id in 0..20 {
        database.execute(&format!(
            r#"INSERT INTO ackline_outbox (queue, fields, created_at) VALUES ('{QUEUE}', '{{"id": "{id}", "expires_in": "200ms"}}',
               strftime('%Y-%m-%d %H:%M:%f', 'now', '-0.3 seconds'))"#
        )).await;
        assert_eq!(rig.outcome(&id.to_string()).await["state"], "expired");
    }
}

#[tokio::test]
async fn a_wait_for_a_row_never_gives_the_outcome_of_an_earlier_job_with_its_id() {
    let rig = Rig::start().await;
    let database = installed(&rig, "sqlite").await;
    let (_relay, _worker) = (relay(&rig, &database.url(), ""), rig.worker("--dedup-ttl 0s", "cat"));
    for (payload, key) in [("1", "a"), ("2", "a"), ("3", "b")] {
        let row =
            OutboxRow::new(QUEUE, NewJob::raw(payload).id("report").key(key).replace()).unwrap();
        row.insert(&mut sqlx::SqliteConnection::connect(&database.url()).await.unwrap())
            .await
            .unwrap();
        let outcome = within("the outcome", rig.client.wait_for_row(&row)).await.unwrap();
        assert_eq!(outcome.output_json(), payload);
    }
}

#[test_with::no_env(ACKLINE_TEST_LACKS_DATABASES)]
#[tokio::test]
async fn on_postgres_a_keys_jobs_are_in_the_order_of_their_commits_and_a_notification_wakes_the_relay()
 {
    let rig = Rig::start().await;
    let database = installed(&rig, "postgres").await;
    let (mut slow, key) = (database.connect().await, r#"{"key": "acme"}"#);
    run(&mut slow, &format!("BEGIN; {}{}", insert("second", key), insert("third", key)))
        .await
        .unwrap();
    database.execute(&insert("first", key)).await;
    run(&mut slow, "COMMIT").await.unwrap();
    let relay = relay(&rig, &database.url(), "--poll-interval 1m");
    relay.logged("listening for new rows").await;
    wait_entries(&rig, 3).await;
    // Without notifications, these three polls would take longer than the deadline.
    within("the notifications", async {
        for count in 4..=6 {
            database.execute(&insert("more", "")).await;
            wait_entries(&rig, count).await;
        }
    })
    .await;
    assert_eq!(payloads(&rig).await[..3], ["first", "second", "third"]);
}

#[test_with::no_env(ACKLINE_TEST_LACKS_DATABASES)]
#[tokio::test]
async fn an_open_transaction_on_mysql_holds_up_no_other_row() {
    let rig = Rig::start().await;
    let database = installed(&rig, "mysql").await;
    database.execute("SET GLOBAL TRANSACTION ISOLATION LEVEL READ UNCOMMITTED").await;
    let _relay = relay(&rig, &database.url(), "");
    let mut open = database.connect().await;
    run(&mut open, &format!("BEGIN; {}", insert("undone", ""))).await.unwrap();
    for count in 1..=3 {
        database.execute(&insert("kept", "").repeat(2)).await;
        wait_entries(&rig, 2 * count).await;
    }
    crate::support::until("the others to be deleted", async || database.rows().await == 1).await;
    run(&mut open, "ROLLBACK").await.unwrap();
    emptied(&rig, &database).await;
    assert_eq!(payloads(&rig).await, ["kept"; 6]);
}

#[test_with::no_env(ACKLINE_TEST_LACKS_DATABASES)]
#[tokio::test]
async fn on_postgres_producers_and_locks_harm_no_other_rows() {
    let rig = Rig::start().await;
    let database = installed(&rig, "postgres").await;
    let (mut first, mut second) = (database.connect().await, database.connect().await);
    let begin = format!("BEGIN ISOLATION LEVEL SERIALIZABLE; {}", insert("1", r#"{"key": "a"}"#));
    for sql in [&begin, "SET CONSTRAINTS ALL IMMEDIATE", "COMMIT"] {
        run(&mut first, sql).await.unwrap();
        run(&mut second, sql).await.unwrap();
    }
    let as_bytes = "INSERT INTO ackline_outbox (queue, payload) VALUES ('q', '{}'::bytea)";
    assert!(
        run(&mut first, as_bytes).await.is_err_and(|it| it.to_string().contains("payload_bytes"))
    );

    database
        .execute("INSERT INTO ackline_outbox (queue) SELECT 'locked-' || generate_series(1, 4)")
        .await;
    run(&mut first, "BEGIN; DELETE FROM ackline_outbox WHERE queue LIKE 'locked-%'").await.unwrap();
    let relay = relay(&rig, &database.url(), "");
    relay.logged("lock timeout").await;
    database.execute(&insert("3", "{}")).await;
    wait_entries(&rig, 3).await;
}
