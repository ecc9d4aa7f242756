//! Compares the orders that the database has kept with the jobs that Redis has been given.

use std::collections::{HashMap, HashSet};

use super::producers::{BAND, QUEUES};
use crate::database::Database;
use crate::local::Local;

pub async fn audit(database: &Database, redis: &Local) -> bool {
    crate::until("the outbox to be empty", async || database.rows().await == 0).await;
    let orders = sqlx::query_scalar("SELECT number FROM orders");
    let orders: Vec<i64> = orders.fetch_all(&mut database.connect().await).await.unwrap();
    let orders: HashSet<u64> = orders.into_iter().map(i64::unsigned_abs).collect();

    let (mut seen, mut last_of_key) = (HashSet::new(), HashMap::new());
    let (mut doubled, mut out_of_order, mut receipts) = (0, 0, 0);
    for queue in 0..QUEUES {
        let stream = format!("ackline:{{q{queue}}}");
        let entries: Vec<(String, HashMap<String, String>)> =
            redis.call(("XRANGE", &stream, "-", "+")).await;
        for (_, fields) in entries {
            let number: u64 = fields["payload"].strip_prefix("order:").unwrap().parse().unwrap();
            doubled += usize::from(!seen.insert(number));
            if fields.contains_key("key") {
                out_of_order +=
                    usize::from(last_of_key.insert(number / BAND, number) > Some(number));
            }
        }
        receipts += redis.call::<usize>(("HLEN", format!("{stream}:receipts"))).await;
    }
    let faults = [
        ("lost", orders.difference(&seen).count()),
        ("doubled", doubled),
        ("never committed", seen.difference(&orders).count()),
        ("out of their key's order", out_of_order),
        ("receipts left", receipts),
    ];
    println!("rows committed              {}", orders.len());
    faults.iter().for_each(|(name, count)| println!("{name:<28}{count}"));
    faults.iter().all(|(_, count)| *count == 0)
}
