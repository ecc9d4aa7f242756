//! Connections to Redis, and what happens when one goes bad.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use deadpool_redis::{Connection, PoolError};
use futures_util::future::BoxFuture;
use redis::aio::MultiplexedConnection;
use redis::{Cmd, FromRedisValue, RedisError, RedisResult, Value};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};

use super::config::Redis;
use super::failure::explain;
use super::keys::Keys;
use super::router::{Node, Router, connection_config, unreachable};
use crate::error::{Error, ErrorKind, Result};

/// How long a call may take before its connection is taken for dead.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 3;
/// How long [`Store::patiently`] goes on. An enqueue's receipt has to outlast it.
pub(super) const PATIENCE: Duration = Duration::from_secs(15);

/// A way to reach one Redis. Clones share their connections.
#[derive(Clone)]
pub(crate) struct Store {
    pub keys: Keys,
    pub(super) router: Arc<Router>,
    address: Arc<str>,
    source: Source,
    timeout: Duration,
}

#[derive(Clone)]
enum Source {
    /// For clients and operators. A connection is checked each time it is taken.
    Pool,
    /// For one loop, which must neither wait behind others nor pay for the check.
    Own(Arc<Mutex<Connections>>),
}

/// One for each host.
type Connections = HashMap<String, Arc<Shared>>;

/// Calls may overlap on it, and are answered in order.
struct Shared {
    connection: MultiplexedConnection,
    is_spoilt: AtomicBool,
}

/// A command's reply, and those of the commands that followed it on the same connection.
pub(super) type Replies = (Value, Vec<Value>);

/// The waits between attempts to reach Redis. They never end, and jitter can double each.
pub(crate) fn reconnect_delays() -> impl Iterator<Item = Duration> + Send + Sync + Unpin {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(25))
        .with_max_delay(Duration::from_millis(400))
        .with_jitter()
        .without_max_times()
        .build()
}

impl Store {
    /// Checks the settings. Nothing connects until the first call.
    pub fn new(redis: &Redis) -> Result<Self> {
        let router = Router::new(redis)?;
        Ok(Self {
            keys: Keys::new(&redis.prefix)?,
            address: router.describe().into(),
            router,
            source: Source::Pool,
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
        let started = Instant::now();
        call.retry(reconnect_delays())
            .when(|error| error.is_transient() && started.elapsed() < PATIENCE)
            .await
    }

    /// Known once the server has been checked.
    pub fn is_cluster(&self) -> bool {
        self.router.is_cluster()
    }

    /// Runs one command. `key` is what it is about, which decides where it goes.
    pub(super) async fn query<T: FromRedisValue>(&self, command: &Cmd, key: &str) -> Result<T> {
        self.decode(self.send(command, &[], key).await, key)
    }

    pub(super) fn decode<T: FromRedisValue>(
        &self,
        replies: RedisResult<Replies>,
        key: &str,
    ) -> Result<T> {
        replies
            .and_then(|replies| Ok(T::from_redis_value(replies.0)?))
            .map_err(|error| self.explain(&error, key))
    }

    pub(super) fn explain(&self, error: &RedisError, key: &str) -> Error {
        explain(error, &self.address, key)
    }

    /// Runs a command and, if that succeeds, those in `then`. Where one of those is refused, its
    /// reply is nil.
    pub(super) fn send<'a>(
        &'a self,
        command: &'a Cmd,
        then: &'a [Cmd],
        key: &'a str,
    ) -> BoxFuture<'a, RedisResult<Replies>> {
        // Boxed, since this future is large and deep, and would be part of every caller's.
        Box::pin(self.route(command, then, key))
    }

    async fn route(&self, command: &Cmd, then: &[Cmd], key: &str) -> RedisResult<Replies> {
        let mut redirects = 0;
        loop {
            let node = self.router.node_for(key).await?;
            let replies = self.send_to(&node, command, then).await;
            // ASK is not followed. While a slot moves, a queue's keys are on two nodes, and a script
            // on either would see only some of them.
            let moved = replies.as_ref().err().filter(|error| error.code() == Some("MOVED"));
            match moved.and_then(RedisError::redirect_node) {
                Some((target, _)) if redirects < MAX_REDIRECTS => {
                    self.router.moved(key, &node, target)
                }
                _ => return replies,
            }
            redirects += 1;
        }
    }

    pub(super) async fn send_to(
        &self,
        node: &Arc<Node>,
        command: &Cmd,
        then: &[Cmd],
    ) -> RedisResult<Replies> {
        let deadline = Instant::now() + self.timeout;
        let attempt = async {
            match &self.source {
                Source::Pool => self.send_pooled(node, command, then).await,
                Source::Own(connections) => self.send_own(node, connections, command, then).await,
            }
        };
        let replies = timeout_at(deadline, attempt)
            .await
            .unwrap_or_else(|_| Err(unreachable(format!("no reply within {:?}", self.timeout))));
        if !self.is_sound(&replies) {
            self.router.failed(node);
        }
        replies
    }

    // In both of the following, a connection is kept only after a sound reply. So one whose
    // call timed out, or was dropped, is never used again.

    async fn send_own(
        &self,
        node: &Node,
        connections: &Mutex<Connections>,
        command: &Cmd,
        then: &[Cmd],
    ) -> RedisResult<Replies> {
        let shared = {
            let mut connections = connections.lock().await;
            match connections
                .get(&node.host)
                .filter(|shared| !shared.is_spoilt.load(Ordering::Relaxed))
            {
                Some(shared) => shared.clone(),
                None => {
                    let connection = node
                        .client
                        .get_multiplexed_async_connection_with_config(&connection_config())
                        .await?;
                    let shared = Arc::new(Shared { connection, is_spoilt: AtomicBool::new(false) });
                    connections.insert(node.host.clone(), shared.clone());
                    shared
                }
            }
        };
        let mut guard = Spoil(Some(&shared));
        let replies = converse(&mut shared.connection.clone(), command, then).await;
        if self.is_sound(&replies) {
            guard.0 = None;
        }
        replies
    }

    async fn send_pooled(&self, node: &Node, command: &Cmd, then: &[Cmd]) -> RedisResult<Replies> {
        let pooled = node.pool.get().await.map_err(|error| match error {
            PoolError::Backend(error) => error,
            other => unreachable(other.to_string()),
        })?;
        let mut connection = MultiplexedConnection::clone(&pooled);
        let mut guard = Discard(Some(pooled));
        let replies = converse(&mut connection, command, then).await;
        if self.is_sound(&replies) {
            guard.0 = None;
        }
        replies
    }

    /// A primary that was demoted keeps its sockets open, so READONLY needs a new connection too.
    fn is_sound(&self, replies: &RedisResult<Replies>) -> bool {
        replies.as_ref().err().is_none_or(|error| match error.code() {
            None | Some("NOAUTH" | "WRONGPASS") => false,
            Some("MOVED" | "ASK" | "TRYAGAIN") => true,
            Some(_) => self.explain(error, "").kind() != ErrorKind::Unavailable,
        })
    }
}

async fn converse(
    connection: &mut MultiplexedConnection,
    command: &Cmd,
    then: &[Cmd],
) -> RedisResult<Replies> {
    let mut replies = (command.query_async(connection).await?, Vec::new());
    for command in then {
        let reply = command.query_async(connection).await;
        if let Err(error) = &reply
            && error.code() == Some("NOPERM")
        {
            tracing::warn!(
                "the Redis user lacks a right that Ackline needs: {}",
                error.detail().unwrap_or_default()
            );
        }
        replies.1.push(
            reply.or_else(
                |error| if error.code().is_some() { Ok(Value::Nil) } else { Err(error) },
            )?,
        );
    }
    Ok(replies)
}

/// Keeps later calls off its connection.
struct Spoil<'a>(Option<&'a Shared>);

impl Drop for Spoil<'_> {
    fn drop(&mut self) {
        self.0.inspect(|shared| shared.is_spoilt.store(true, Ordering::Relaxed));
    }
}

/// Takes its connection out of the pool for good.
struct Discard(Option<Connection>);

impl Drop for Discard {
    fn drop(&mut self) {
        drop(self.0.take().map(Connection::take));
    }
}
