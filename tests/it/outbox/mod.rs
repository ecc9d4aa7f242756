//! The outbox, on real databases.

mod faults;
mod logins;
mod monitoring;
mod rows;

use crate::support::database::Database;
use crate::support::process::Process;
use crate::support::{Rig, STREAM, until};

async fn installed(rig: &Rig, kind: &'static str) -> Database {
    let database = Database::start(kind).await;
    rig.run(&format!("outbox install --database {}", database.url())).await.ok();
    database
}

fn relay(rig: &Rig, url: &str, flags: &str) -> Process {
    Process::spawn(&mut rig.ackline(&format!("outbox run --database {url} {flags}")))
}

fn insert(payload: &str, fields: &str) -> String {
    format!(
        "INSERT INTO ackline_outbox (queue, payload, fields) VALUES ('q', '{payload}', '{fields}');"
    )
}

/// The payloads in the queue's stream, in its order.
async fn payloads(rig: &Rig) -> Vec<String> {
    let entries: Vec<(String, Vec<String>)> = rig.redis(&["XRANGE", STREAM, "-", "+"]).await;
    entries.into_iter().map(|(_, fields)| fields[1].clone()).collect()
}

async fn wait_entries(rig: &Rig, count: usize) {
    until(&format!("{count} entries"), async || {
        rig.redis::<usize>(&["XLEN", STREAM]).await >= count
    })
    .await;
}

/// Waits until the table is empty, and checks that no receipt is left.
async fn emptied(rig: &Rig, database: &Database) {
    until("the outbox to be empty", async || database.rows().await == 0).await;
    assert!(!rig.redis::<bool>(&["EXISTS", &format!("{STREAM}:receipts")]).await);
}
