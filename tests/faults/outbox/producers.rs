//! Transactions that write each order to the table `orders`, and its job to the outbox.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use sqlx::{AnyConnection, Connection as _};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::database::{Database, run};
use crate::wait::within;

pub const QUEUES: u64 = 3;
const PRODUCERS: u64 = 6;
/// An order's number is its producer's times this, plus its place among the commits of that producer's key.
pub const BAND: u64 = 1 << 40;

#[derive(Default)]
pub struct Tally {
    committed: AtomicU64,
    rolled_back: AtomicU64,
    overtaken: AtomicU64,
    cut_off: AtomicU64,
}

impl Tally {
    pub fn committed(&self) -> u64 {
        self.committed.load(Relaxed)
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "rows rolled back            {}", self.rolled_back.load(Relaxed))?;
        writeln!(f, "transactions overtaken      {}", self.overtaken.load(Relaxed))?;
        write!(f, "transactions cut off        {}", self.cut_off.load(Relaxed))
    }
}

struct Producer {
    number: u64,
    url: String,
    kind: &'static str,
    last_order: u64,
    chance: fastrand::Rng,
    tally: Arc<Tally>,
}

pub fn start(
    database: &Database,
    rows: u64,
    allowed: &watch::Sender<u64>,
    tally: &Arc<Tally>,
    chance: &mut fastrand::Rng,
) -> JoinSet<()> {
    let start = |number| {
        let (url, kind, tally) = (database.url(), database.kind, tally.clone());
        Producer { number, url, kind, last_order: number * BAND, chance: chance.fork(), tally }
            .run(rows, allowed.subscribe())
    };
    (0..PRODUCERS).map(start).collect()
}

impl Producer {
    async fn run(mut self, rows: u64, mut allowed: watch::Receiver<u64>) {
        let (mut connection, mut failures) = (None, 0);
        while self.tally.committed() < rows {
            let committed = self.tally.committed();
            allowed.wait_for(|allowed| committed < *allowed).await.map(drop).unwrap();
            let transacted = async {
                let mut own = self.reuse(connection.take()).await?;
                let done = self.transact(&mut own).await;
                self.tally.cut_off.fetch_add(done.is_err().into(), Relaxed);
                done.map(|()| own)
            };
            match within("the database", transacted).await {
                Ok(own) => (connection, failures) = (Some(own), 0),
                Err(error) => {
                    failures += 1;
                    assert!(failures < 1000, "the database keeps failing: {error}");
                    sleep(Duration::from_millis(50)).await;
                }
            }
        }
    }

    async fn reuse(&self, connection: Option<AnyConnection>) -> sqlx::Result<AnyConnection> {
        match connection {
            Some(connection) => Ok(connection),
            None => AnyConnection::connect(&self.url).await,
        }
    }

    async fn transact(&mut self, connection: &mut AnyConnection) -> sqlx::Result<()> {
        let size = self.chance.u64(1..=20);
        let mut committed = size;
        match self.chance.u8(..50) {
            0..5 => {
                run(connection, &self.orders(size, true)).await?;
                sleep(Duration::from_millis(5)).await;
                self.tally.rolled_back.fetch_add(size, Relaxed);
                return run(connection, "ROLLBACK").await;
            }
            // It stays open while a later one commits. Only Postgres can tell the order of those commits.
            5 if self.kind != "sqlite" => {
                let (later, long) =
                    (self.orders(size, true), self.orders(size, self.kind == "postgres"));
                run(connection, &long).await?;
                run(&mut self.reuse(None).await?, &format!("{later} COMMIT")).await?;
                sleep(Duration::from_millis(self.chance.u64(..400))).await;
                self.tally.overtaken.fetch_add(1, Relaxed);
                committed += size;
            }
            _ => run(connection, &self.orders(size, true)).await?,
        }
        run(connection, "COMMIT").await?;
        self.tally.committed.fetch_add(committed, Relaxed);
        Ok(())
    }

    /// The start of a transaction. The jobs have no ids, which would hide a second copy.
    fn orders(&mut self, size: u64, has_key: bool) -> String {
        let numbers = self.last_order + 1..=self.last_order + size;
        self.last_order += size;
        let (queue, key) = (self.number % QUEUES, self.number);
        let fields = if has_key { format!(r#"'{{"key": {key}}}'"#) } else { "NULL".to_owned() };
        let orders = Vec::from_iter(numbers.clone().map(|number| format!("({number})"))).join(",");
        let jobs = Vec::from_iter(
            numbers.map(|number| format!("('q{queue}', 'order:{number}', {fields})")),
        )
        .join(",");
        format!(
            "BEGIN; INSERT INTO orders VALUES {orders}; INSERT INTO ackline_outbox (queue, payload, fields) VALUES {jobs};"
        )
    }
}
