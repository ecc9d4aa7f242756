//! Adding a job in the application's own database transaction.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Client;
use crate::error::{Error, Result};
use crate::job::entry::{DEFAULT_MAX_PAYLOAD, Field};
use crate::job::name::{EntryId, Queue};
use crate::job::new::NewJob;
use crate::job::outcome::Outcome;
use crate::job::signal;

const POLL: Duration = Duration::from_millis(25);

/// A job as a row of the table `ackline_outbox`. It becomes a job when its transaction commits, and needs no Redis
/// until then. With the feature `sqlx`, `OutboxRow::insert` writes it. With any other driver, insert its
/// members into the columns of their names.
///
/// ```
/// let row = ackline::OutboxRow::new("emails", ackline::NewJob::raw("{}").job_type("digest").id("monday"))?;
/// assert_eq!((&*row.id, row.payload.as_deref()), ("monday", Some("{}")));
/// # Ok::<(), ackline::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OutboxRow {
    /// The id that the job has, or a new one. It is in `fields`, and has no column.
    pub id: String,
    /// The job's queue.
    pub queue: String,
    /// For the column `type`.
    pub job_type: Option<String>,
    /// The payload, if it is text.
    pub payload: Option<String>,
    /// Any other payload.
    pub payload_bytes: Option<Vec<u8>>,
    /// The job's other fields, as JSON.
    pub fields: String,
    /// Its id could also be another job's.
    is_ambiguous: bool,
    /// The reply stream that it then gets, unless it has one.
    ticket: Option<String>,
}

impl OutboxRow {
    /// Checks the job as an enqueue does.
    pub fn new(queue: &str, job: impl Into<NewJob>) -> Result<Self> {
        let (queue, job) = (Queue::new(queue)?, job.into());
        #[cfg(feature = "otel")]
        let job = job.or_trace(crate::trace::context_of(&tracing::Span::current()));
        let unique = format!("{:032x}", fastrand::u128(..));
        let is_ambiguous = job.field("id").or(job.field(signal::JOB)).is_some();
        let ticket = (is_ambiguous && job.field("reply_to").is_none()).then(|| unique.clone());
        let job = if job.field("id").is_some() { job } else { job.id(unique) };
        let job = ticket.iter().fold(job, NewJob::reply_to);
        let (payloads, others): (Vec<Field>, Vec<Field>) = job
            .into_fields(DEFAULT_MAX_PAYLOAD)?
            .into_iter()
            .partition(|(name, _)| name == b"payload");
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let mut fields =
            BTreeMap::from_iter(others.iter().map(|(name, value)| (text(name), text(value))));
        let bytes = payloads.into_iter().next().map(|(_, bytes)| bytes);
        // Postgres has no place for a NUL in a text.
        let payload =
            bytes.as_deref().and_then(|it| str::from_utf8(it).ok()).filter(|it| !it.contains('\0'));
        let payload = payload.map(str::to_owned);
        Ok(Self {
            id: fields.get("id").cloned().unwrap_or_default(),
            queue: queue.to_string(),
            job_type: fields.remove("type"),
            payload_bytes: bytes.filter(|_| payload.is_none()),
            payload,
            is_ambiguous,
            ticket,
            fields: serde_json::json!(fields).to_string(),
        })
    }

    /// Writes the row, usually in a transaction.
    ///
    /// ```no_run
    /// # async fn example(pool: sqlx::SqlitePool) -> Result<(), Box<dyn std::error::Error>> {
    /// use ackline::{NewJob, OutboxRow};
    ///
    /// let mut transaction = pool.begin().await?;
    /// sqlx::query("INSERT INTO orders (id) VALUES (42)").execute(&mut *transaction).await?;
    /// OutboxRow::new("orders", NewJob::raw("42").job_type("ship"))?.insert(&mut *transaction).await?;
    /// transaction.commit().await?;
    /// # Ok(()) }
    /// ```
    #[cfg(feature = "sqlx")]
    pub async fn insert<'c, DB, E>(&self, executor: E) -> sqlx::Result<()>
    where
        DB: sqlx::Database,
        DB::Arguments: sqlx::IntoArguments<DB>,
        E: sqlx::Executor<'c, Database = DB>,
        Option<String>: sqlx::Type<DB> + for<'q> sqlx::Encode<'q, DB>,
        Option<Vec<u8>>: sqlx::Type<DB> + for<'q> sqlx::Encode<'q, DB>,
    {
        let mut insert = sqlx::QueryBuilder::<DB>::new(
            "INSERT INTO ackline_outbox (queue, type, payload, fields, payload_bytes) VALUES (",
        );
        for text in
            [Some(&self.queue), self.job_type.as_ref(), self.payload.as_ref(), Some(&self.fields)]
        {
            insert.push_bind(text.cloned()).push(", ");
        }
        insert.push_bind(self.payload_bytes.clone()).push(")");
        insert.build().execute(executor).await.map(drop)
    }
}

impl Client {
    /// Waits for the outcome of a row's job, and never gives that of an earlier job with its id. Commit the row
    /// first. The wait has no time limit, so it never ends for a row that was rolled back.
    pub async fn wait_for_row(&self, row: &OutboxRow) -> Result<Outcome> {
        let Some(ticket) = &row.ticket else {
            return match row.is_ambiguous {
                true => Err(Error::invalid(
                    "the job has its own id and reply_to, so read its outcome from that stream",
                )),
                false => self.wait(&row.queue, &row.id).await,
            };
        };
        let key = self.store.keys.of(&Queue::new(&row.queue)?, &format!("reply:{ticket}"));
        loop {
            match self.store.read_after(&key, EntryId::default(), 1, false).await {
                Ok(ref replies)
                    if let Some(outcome) =
                        replies.first().and_then(|it| it.entry.get("result")) =>
                {
                    return Outcome::from_json(outcome);
                }
                Err(error) if !error.is_transient() => return Err(error),
                _ => tokio::time::sleep(POLL).await,
            }
        }
    }
}
