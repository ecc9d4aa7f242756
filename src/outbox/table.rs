//! The queries on the table `ackline_outbox`.

use std::time::Duration;

use super::address::Address;
use super::connection::{Cells, Database};
use super::dialect::Dialect;
use crate::error::{Error, Result};

/// Bounds on one read. Half of its rows are usually those that the last one has relayed.
const BATCH_ROWS: usize = 1000;
const BATCH_BYTES: u64 = 4 << 20;
/// Counting costs the database time, so it stops here.
const MAX_COUNTED: u64 = 1_000_000;

/// A number can come again, after a restore or in another database. Together with the nonce it does not.
#[derive(Clone, Copy)]
pub(super) struct RowId {
    seq: i64,
    nonce: i64,
}

impl RowId {
    pub fn receipt(self) -> String {
        format!("{}:{}", self.seq, self.nonce)
    }
}

pub(super) struct Row {
    pub id: RowId,
    pub age: Duration,
    size: u64,
    pub job_type: Option<Vec<u8>>,
    pub payload: Option<Vec<u8>>,
    pub payload_bytes: Option<Vec<u8>>,
    pub fields: Option<Vec<u8>>,
}

#[derive(Default)]
pub(super) struct Batch {
    pub waiting: Vec<Row>,
    /// Their jobs have been added, and only their receipts are left.
    pub relayed: Vec<RowId>,
    pub has_more: bool,
}

#[derive(Clone)]
pub(crate) struct Table {
    database: Database,
    dialect: Dialect,
}

impl Table {
    pub fn new(address: Address) -> Self {
        Self { dialect: address.dialect(), database: Database::new(address) }
    }

    pub fn address(&self) -> &Address {
        self.database.address()
    }

    async fn query(&self, sql: &str) -> Result<Vec<Cells>> {
        self.database.query(format!("{}{sql}", self.dialect.preamble())).await
    }

    async fn exists(&self) -> Result<bool> {
        if let Some(sql) = self.dialect.finds_other_encoding()
            && !self.query(sql).await?.is_empty()
        {
            return Err(Error::invalid("the outbox needs a database in UTF-8"));
        }
        Ok(!self.query(self.dialect.finds_table()).await?.is_empty())
    }

    /// Gives false if the table is there already.
    pub async fn install(&self) -> Result<bool> {
        let is_new = !self.exists().await?;
        if is_new {
            self.query(&self.dialect.transaction(self.dialect.schema())).await?;
        }
        self.check().await.map(|()| is_new)
    }

    /// Fails unless the table is there, and this user may do to it all that a relay does.
    pub async fn check(&self) -> Result<()> {
        if !self.exists().await? {
            return Err(Error::invalid(format!(
                "the database {} has no table ackline_outbox. Run `ackline outbox install`, or add the output of `ackline outbox schema` to your migrations",
                self.address().name()
            )));
        }
        let none = [RowId { seq: -1, nonce: -1 }];
        self.select(b"", "", 0).await?;
        self.settle(b"", &none, &none).await
    }

    pub(super) async fn queues(&self, most: usize) -> Result<Vec<Vec<u8>>> {
        Ok(self.query(&self.dialect.queues(most)).await?.into_iter().flatten().flatten().collect())
    }

    /// How many rows wait, and for how long the oldest of those has.
    pub(super) async fn backlog(&self) -> Result<(u64, Duration)> {
        let age = self.dialect.age("MIN(created_at)");
        let sql = format!(
            "SELECT COUNT(*), {age} FROM (SELECT created_at FROM ackline_outbox WHERE relayed = 0 LIMIT {MAX_COUNTED}) AS waiting"
        );
        let cells = self.query(&sql).await?.concat();
        Ok((amount(cells.first()), Duration::from_millis(amount(cells.get(1)))))
    }

    /// A queue's first rows.
    pub(super) async fn read(&self, queue: &[u8]) -> Result<Batch> {
        let mut batch = self.fetch(queue).await?;
        if self.dialect == Dialect::Mysql && !self.are_durable(queue, &batch.waiting).await? {
            (batch.waiting, batch.has_more) = (Vec::new(), true);
        }
        Ok(batch)
    }

    /// InnoDB shows a commit before its log is on disk, so a crash can undo rows that have been read. A write of our
    /// own flushes the log up to there. The rows are then counted, since the crash may have come first.
    async fn are_durable(&self, queue: &[u8], rows: &[Row]) -> Result<bool> {
        let Some(last) = rows.last() else { return Ok(true) };
        let (table, all) = (self.dialect.table(), Vec::from_iter(rows.iter().map(|row| row.id)));
        let shift = |sign| {
            format!(
                "UPDATE {table} SET created_at = created_at {sign} INTERVAL 1 SECOND {}; ",
                self.among(queue, &[last.id])
            )
        };
        let write = self.dialect.transaction(&(shift('+') + &shift('-')));
        let counted = self
            .query(&format!("{write}; SELECT COUNT(*) FROM {table} {}", self.among(queue, &all)))
            .await?;
        Ok(amount(counted.concat().first()) == rows.len() as u64)
    }

    fn among(&self, queue: &[u8], ids: &[RowId]) -> String {
        let list = |part: fn(&RowId) -> i64| {
            Vec::from_iter(ids.iter().map(|id| part(id).to_string())).join(",")
        };
        let (queue, seqs, nonces) =
            (self.dialect.literal(queue), list(|id| id.seq), list(|id| id.nonce));
        format!("WHERE queue = {queue} AND seq IN ({seqs}) AND nonce IN ({nonces})")
    }

    /// Large rows are measured before they are fetched.
    async fn fetch(&self, queue: &[u8]) -> Result<Batch> {
        let small = BATCH_BYTES / BATCH_ROWS as u64;
        let batch = self.select(queue, "", small).await?;
        if batch.waiting.iter().all(|row| row.size <= small) {
            return Ok(batch);
        }
        let mut bytes = 0;
        let fits = |row: &&Row| {
            bytes += row.size;
            bytes - row.size < BATCH_BYTES
        };
        let last = batch.waiting.iter().take_while(fits).last().map_or(0, |row| row.id.seq);
        let batch = self.select(queue, &format!("AND seq <= {last}"), u32::MAX.into()).await?;
        Ok(Batch { has_more: true, ..batch })
    }

    /// A row of more than `largest` bytes comes without its job.
    async fn select(&self, queue: &[u8], condition: &str, largest: u64) -> Result<Batch> {
        let (size, age) = (self.dialect.size(), self.dialect.age("created_at"));
        let if_wanted =
            |name| format!("CASE WHEN relayed = 0 AND {size} <= {largest} THEN {name} END");
        let job = ["type", "payload", "payload_bytes", "fields"].map(if_wanted).join(", ");
        let (table, queue) = (self.dialect.table(), self.dialect.literal(queue));
        let rows = self.query(&format!(
            "SELECT seq, nonce, relayed, {age}, {size}, {job} FROM {table} WHERE queue = {queue} {condition} ORDER BY seq LIMIT {BATCH_ROWS}"
        )).await?;
        let mut batch = Batch { has_more: rows.len() == BATCH_ROWS, ..Batch::default() };
        for cells in rows {
            let odd = || {
                Error::invalid("a row of ackline_outbox has a seq or a nonce that is not a number")
            };
            let [seq, nonce, relayed, age, size, job_type, payload, payload_bytes, fields] =
                cells.try_into().map_err(|_| odd())?;
            let id = RowId {
                seq: number(&seq).ok_or_else(odd)?,
                nonce: number(&nonce).ok_or_else(odd)?,
            };
            let (age, size) = (Duration::from_millis(amount(Some(&age))), amount(Some(&size)));
            match number(&relayed) {
                Some(0) => batch.waiting.push(Row {
                    id,
                    age,
                    size,
                    job_type,
                    payload,
                    payload_bytes,
                    fields,
                }),
                _ => batch.relayed.push(id),
            }
        }
        Ok(batch)
    }

    /// Marks the rows whose jobs Redis has, and deletes those whose receipts it has forgotten.
    pub(super) async fn settle(
        &self,
        queue: &[u8],
        added: &[RowId],
        forgotten: &[RowId],
    ) -> Result<()> {
        let statement = |verb: &str, ids: &[RowId]| {
            (!ids.is_empty()).then(|| format!("{verb} {}; ", self.among(queue, ids)))
        };
        let mark = format!("UPDATE {} SET relayed = 1", self.dialect.table());
        let statements = [statement(self.dialect.delete(), forgotten), statement(&mark, added)];
        self.query(&self.dialect.transaction(&String::from_iter(statements.into_iter().flatten())))
            .await
            .map(drop)
    }
}

fn number(cell: &Option<Vec<u8>>) -> Option<i64> {
    str::from_utf8(cell.as_ref()?).ok()?.parse().ok()
}

/// It is 0 for NULL, and for a time that is still to come.
fn amount(cell: Option<&Option<Vec<u8>>>) -> u64 {
    cell.and_then(number).and_then(|number| number.try_into().ok()).unwrap_or(0)
}
