//! Connections to Redis, and what happens when one goes bad.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use deadpool_redis::{Connection, Manager, Pool, PoolError};
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, FromRedisValue, RedisError, Value};
use tokio::sync::Mutex;

use super::config::Redis;
use super::failure::explain;
use super::keys::Keys;
use crate::error::{Error, ErrorKind, Result};

/// How long a call may take before its connection is taken for dead.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const POOL_SIZE: usize = 16;
/// How long [`Store::patiently`] goes on. An enqueue's receipt has to outlast it.
pub(super) const PATIENCE: Duration = Duration::from_secs(15);

/// A way to reach one Redis. Clones share their connections.
#[derive(Clone)]
pub(crate) struct Store {
    pub keys: Keys,
    client: Arc<redis::Client>,
    address: Arc<str>,
    source: Source,
    timeout: Duration,
}

#[derive(Clone)]
enum Source {
    /// For clients and operators. A connection is checked each time it is taken.
    Pool(Pool),
    /// For one loop, which must neither wait behind others nor pay for the check.
    Own(Arc<Mutex<Option<MultiplexedConnection>>>),
}

/// The waits between attempts to reach Redis. They never end, and jitter can double each.
pub(crate) fn reconnect_delays() -> impl Iterator<Item = Duration> + Send + Sync + Unpin {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(25))
        .with_max_delay(Duration::from_millis(400))
        .with_jitter()
        .without_max_times()
        .build()
}

fn connection_config() -> AsyncConnectionConfig {
    // The crate's own reply timeout would cut blocking reads short, so `query` keeps the time.
    AsyncConnectionConfig::new()
        .set_connection_timeout(Some(CONNECT_TIMEOUT))
        .set_response_timeout(None)
}

impl Store {
    /// Checks the settings. Nothing connects until the first call.
    pub fn new(redis: &Redis) -> Result<Self> {
        let info = redis.connection_info()?;
        let unusable = |error: &dyn std::error::Error| {
            Error::invalid(format!("the Redis URL cannot be used: {error}"))
        };
        let manager = Manager::new_with_config(info.clone(), connection_config())
            .map_err(|error| unusable(&error))?;
        let pool =
            Pool::builder(manager).max_size(POOL_SIZE).build().map_err(|error| unusable(&error))?;
        Ok(Self {
            keys: Keys::new(&redis.prefix)?,
            address: info.addr().to_string().into(),
            client: Arc::new(redis::Client::open(info).map_err(|error| unusable(&error))?),
            source: Source::Pool(pool),
            timeout: CALL_TIMEOUT,
        })
    }

    /// The same Redis, on a connection that nobody else uses.
    pub fn dedicated(&self) -> Self {
        Self { source: Source::Own(Arc::default()), ..self.clone() }
    }

    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    /// Repeats a call that is safe to repeat, for a while, as long as Redis is unavailable.
    pub async fn patiently<T, F: Future<Output = Result<T>>>(call: impl FnMut() -> F) -> Result<T> {
        let started = tokio::time::Instant::now();
        call.retry(reconnect_delays())
            .when(|error| error.is_transient() && started.elapsed() < PATIENCE)
            .await
    }

    /// Runs one command. `key` is what it is about, for errors.
    pub(super) async fn query<T: FromRedisValue>(&self, command: &Cmd, key: &str) -> Result<T> {
        let reply = self.send(command).await.and_then(|reply| Ok(T::from_redis_value(reply)?));
        reply.map_err(|error| self.explain(&error, key))
    }

    pub(super) fn explain(&self, error: &RedisError, key: &str) -> Error {
        explain(error, &self.address, key)
    }

    pub(super) async fn send(&self, command: &Cmd) -> Result<Value, RedisError> {
        let attempt = async {
            match &self.source {
                Source::Pool(pool) => self.send_pooled(pool, command).await,
                Source::Own(slot) => self.send_own(slot, command).await,
            }
        };
        tokio::time::timeout(self.timeout, attempt).await.unwrap_or_else(|_| {
            let message = format!("no reply within {:?}", self.timeout);
            Err(std::io::Error::new(std::io::ErrorKind::TimedOut, message).into())
        })
    }

    // In both of the following, a connection is put back only after a sound reply. So one whose
    // call timed out, or was dropped, is never used again.

    async fn send_own(
        &self,
        slot: &Mutex<Option<MultiplexedConnection>>,
        command: &Cmd,
    ) -> Result<Value, RedisError> {
        let mut slot = slot.lock().await;
        let mut connection = match slot.take() {
            Some(connection) => connection,
            None => {
                self.client
                    .get_multiplexed_async_connection_with_config(&connection_config())
                    .await?
            }
        };
        let reply = command.query_async(&mut connection).await;
        if self.is_sound(&reply) {
            *slot = Some(connection);
        }
        reply
    }

    async fn send_pooled(&self, pool: &Pool, command: &Cmd) -> Result<Value, RedisError> {
        let pooled = pool.get().await.map_err(|error| match error {
            PoolError::Backend(error) => error,
            other => std::io::Error::other(other.to_string()).into(),
        })?;
        let mut connection = MultiplexedConnection::clone(&pooled);
        let mut guard = Discard(Some(pooled));
        let reply = command.query_async(&mut connection).await;
        if self.is_sound(&reply) {
            guard.0 = None;
        }
        reply
    }

    /// A primary that was demoted keeps its sockets open, so READONLY needs a new connection too.
    fn is_sound(&self, reply: &Result<Value, RedisError>) -> bool {
        reply.as_ref().err().is_none_or(|error| {
            error.code().is_some() && self.explain(error, "").kind() != ErrorKind::Unavailable
        })
    }
}

/// Takes its connection out of the pool for good.
struct Discard(Option<Connection>);

impl Drop for Discard {
    fn drop(&mut self) {
        drop(self.0.take().map(Connection::take));
    }
}
