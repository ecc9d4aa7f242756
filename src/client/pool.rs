//! A client on the application's own connections.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::Client;
use crate::error::{Error, Result};
use crate::job::name::Queue;
use crate::job::new::NewJob;
use crate::store::Store;

impl Client {
    /// A client that opens no connections, and borrows one from the application's pool for each call. Its
    /// waits poll, so they never keep a connection from the application.
    ///
    /// `prefix` is that of Ackline's keys, which is `ackline` unless the workers have another. Such a pool leads to
    /// one server, so for a cluster use [`Client::connect`].
    ///
    /// ```no_run
    /// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
    /// use deadpool_redis::{Config, Runtime};
    ///
    /// let pool = Config::from_url("redis://127.0.0.1:6379").create_pool(Some(Runtime::Tokio1))?;
    /// let client = ackline::Client::from_pool(pool.clone(), "ackline").await?;
    /// client.enqueue("emails", ackline::NewJob::raw("{}").job_type("digest")).await?;
    /// # Ok(()) }
    /// ```
    pub async fn from_pool(pool: deadpool_redis::Pool, prefix: &str) -> Result<Self> {
        let store = Store::on_pool(pool, prefix)?;
        store.check_server().await?;
        if !store.cluster_primaries().await?.is_empty() {
            return Err(Error::invalid(
                "the pool leads to one node of a cluster, and queues may be on any. Use Client::connect",
            ));
        }
        store.check_layout().await?;
        Ok(Self { blocking_reads: Arc::new(Semaphore::new(0)), ..Self::on(store) })
    }

    /// Checks a job, and appends its XADD to the application's pipeline or transaction. The reply to that is
    /// the job's entry id.
    ///
    /// It is a plain XADD, so nobody is told of a duplicate, and a job whose id is in conflict is dead. The
    /// client's `max_backlog` and its waits for copies do not apply.
    ///
    /// ```no_run
    /// # async fn example(client: ackline::Client, pool: deadpool_redis::Pool) -> Result<(), Box<dyn std::error::Error>> {
    /// let mut transaction = deadpool_redis::redis::pipe();
    /// transaction.atomic().del("cart:42");
    /// client.add_to_pipeline(&mut transaction, "orders", ackline::NewJob::raw("42"))?;
    /// transaction.exec_async(&mut pool.get().await?).await?;
    /// # Ok(()) }
    /// ```
    pub fn add_to_pipeline(
        &self,
        pipeline: &mut redis::Pipeline,
        queue: &str,
        job: impl Into<NewJob>,
    ) -> Result<()> {
        self.store.append_xadd(pipeline, &Queue::new(queue)?, self.check(job.into())?);
        Ok(())
    }
}
