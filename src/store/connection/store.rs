//! Connections to Redis, and what happens when one goes bad.

use std::collections::HashSet;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use deadpool::managed::PoolError;
use futures_util::future::BoxFuture;
use redis::aio::ConnectionLike;
use redis::{Cmd, FromRedisValue, RedisError, RedisResult, Value};
use tokio::time::{Instant, timeout};

use super::config::Redis;
use super::failure::{explain, unreachable};
use super::key_names::Keys;
use super::link::Link;
use super::router::{Node, Router};
use super::slots;
use super::socket::Socket;
use crate::error::{Error, ErrorKind, Result};

/// How long a call may take before its connection is taken for dead.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 3;
/// How long [`Store::patiently`] goes on. An enqueue's receipt has to outlast it.
pub(crate) const PATIENCE: Duration = Duration::from_secs(15);

/// A way to reach one Redis. Clones share their connections.
#[derive(Clone)]
pub(crate) struct Store {
    pub keys: Keys,
    pub(crate) router: Arc<Router>,
    address: Arc<str>,
    source: Source,
    /// What [`Store::unchecked`] uses.
    common: Arc<Link>,
    pub(crate) timeout: Duration,
    /// The streams of the queues that are known to be in the latest layout.
    pub(crate) migrated: Arc<Mutex<HashSet<String>>>,
}

#[derive(Clone)]
enum Source {
    /// For clients and operators. A connection is checked each time it is taken.
    Pool,
    /// For one loop, which must neither wait behind others nor pay for the check.
    Own(Arc<Link>),
    /// The application's pool. Every call borrows from it, and none may block.
    Application(deadpool_redis::Pool),
}

/// A command's reply, and those of the commands that followed it on the same connection.
pub(crate) type Replies = (Value, Vec<Value>);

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
            common: Link::for_clients(),
            timeout: CALL_TIMEOUT,
            migrated: Arc::default(),
        })
    }

    pub fn on_pool(pool: deadpool_redis::Pool, prefix: &str) -> Result<Self> {
        // Nothing connects to this address, since every call goes to the pool.
        let store = Self::new(&Redis::from("redis://localhost").prefix(prefix))?;
        Ok(Self {
            source: Source::Application(pool),
            address: "the pool's address".into(),
            ..store
        })
    }

    /// The same Redis, on a connection that nobody else uses.
    pub fn dedicated(&self) -> Self {
        self.dedicated_up_to(usize::MAX)
    }

    /// The same, where a reply of more than `max_reply` bytes counts as lost.
    pub fn dedicated_up_to(&self, max_reply: usize) -> Self {
        self.with_source(Source::Own(Link::for_loops(max_reply, None)))
    }

    /// A connection of its own too, but it borrows this store's while it cannot get one.
    pub fn dedicated_or_shared(&self) -> Self {
        let fallback = if let Source::Own(link) = &self.source { Some(link.clone()) } else { None };
        Self { source: Source::Own(Link::for_loops(usize::MAX, fallback)), ..self.clone() }
    }

    /// Saves the round trip that checks a pooled connection, for a call that is repeated if it fails
    /// and does not block.
    pub fn unchecked(&self) -> Self {
        match self.source {
            Source::Pool => Self { source: Source::Own(self.common.clone()), ..self.clone() },
            Source::Own(_) | Source::Application(_) => self.clone(),
        }
    }

    /// For a call that blocks its connection for a while.
    pub(crate) fn pooled(&self) -> Self {
        self.with_source(Source::Pool)
    }

    fn with_source(&self, source: Source) -> Self {
        match self.source {
            Source::Application(_) => self.clone(),
            _ => Self { source, ..self.clone() },
        }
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
    pub(crate) async fn query<T: FromRedisValue>(&self, command: &Cmd, key: &str) -> Result<T> {
        self.decode(self.send(command, &[], key).await, key)
    }

    pub(crate) fn decode<T: FromRedisValue>(
        &self,
        replies: RedisResult<Replies>,
        key: &str,
    ) -> Result<T> {
        replies
            .and_then(|replies| Ok(T::from_redis_value(replies.0)?))
            .map_err(|error| self.explain(&error, key))
    }

    pub(crate) fn explain(&self, error: &RedisError, key: &str) -> Error {
        let explained = explain(error, &self.address, key);
        match self.router.advice_on_tls(error).filter(|_| error.code().is_none()) {
            Some(advice) => Error::new(explained.kind(), format!("{explained}. {advice}")),
            None => explained,
        }
    }

    /// Runs a command and, if that succeeds, those in `then`. Where one of those is refused, its
    /// reply is nil.
    pub(crate) fn send<'a>(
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
                Some((target, slot)) if redirects < MAX_REDIRECTS => {
                    match Box::pin(self.locate(&node, target, slot)).await {
                        Some(target) => self.router.moved(key, &node, &target),
                        None => return replies,
                    }
                }
                _ => return replies,
            }
            redirects += 1;
        }
    }

    /// A redirection may name a node as `?`, or by a name that leads nowhere. The map of slots has its address.
    async fn locate(&self, from: &Arc<Node>, target: &str, slot: u16) -> Option<String> {
        if self.router.can_reach(target) {
            return Some(target.to_owned());
        }
        let map = self.send_to(from, redis::cmd("CLUSTER").arg("SLOTS"), &[]).await;
        let ranges = map.map(|(map, _)| slots::learn(&self.router, from, &map)).unwrap_or_default();
        let owner = ranges.into_iter().find(|(range, _)| range.contains(&slot.into()));
        if target.starts_with('?') { owner.map(|(_, host)| host) } else { Some(target.to_owned()) }
    }

    pub(crate) async fn send_to(
        &self,
        node: &Arc<Node>,
        command: &Cmd,
        then: &[Cmd],
    ) -> RedisResult<Replies> {
        let replies = match &self.source {
            Source::Pool => {
                let attempt = async {
                    let pooled = node.pool.get().await.map_err(refusal_of)?;
                    self.send_on(&pooled, command, then).await
                };
                timeout(self.timeout, Box::pin(attempt)).await
            }
            Source::Application(pool) => {
                let attempt = async {
                    let pooled = pool.get().await.map_err(refusal_of)?;
                    // A clone has its own timeout, and a wait for replicas may outlast the application's.
                    let mut connection = (*pooled).clone();
                    connection.set_response_timeout(self.timeout);
                    let mut pipeline = redis::pipe();
                    std::iter::once(command)
                        .chain(then)
                        .for_each(|it| _ = pipeline.add_command(it.clone()));
                    let mut replies = connection
                        .req_packed_commands(&pipeline, 0, 1 + then.len())
                        .await?
                        .into_iter();
                    let reply = replies.next().unwrap_or(Value::Nil).extract_error()?;
                    Ok((
                        reply,
                        replies.map(|it| it.extract_error().unwrap_or(Value::Nil)).collect(),
                    ))
                };
                timeout(self.timeout, Box::pin(attempt)).await
            }
            Source::Own(link) => {
                let line = link.line(&node.host);
                let _turn = line.turn().await;
                let attempt = async {
                    let socket = link.socket(&line, node).await?;
                    self.send_on(&socket, command, then).await
                };
                timeout(self.timeout, attempt).await
            }
        };
        let replies = replies
            .unwrap_or_else(|_| Err(unreachable(format!("no reply within {:?}", self.timeout))));
        if self.is_sound(&replies) {
            self.router.note_answer(node);
        } else if !(replies.as_ref().is_err_and(RedisError::is_connection_dropped)
            && node.note_cut())
        {
            self.router.failed(node);
        }
        replies
    }

    /// A connection is kept only after a sound reply. So one whose call timed out, or was dropped, is
    /// never used again.
    async fn send_on(&self, socket: &Socket, command: &Cmd, then: &[Cmd]) -> RedisResult<Replies> {
        let mut guard = Spoil(Some(socket));
        let replies = converse(socket, command, then).await;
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

fn refusal_of(error: PoolError<RedisError>) -> RedisError {
    match error {
        PoolError::Backend(error) => error,
        other => unreachable(other.to_string()),
    }
}

async fn converse(socket: &Socket, command: &Cmd, then: &[Cmd]) -> RedisResult<Replies> {
    let mut replies = (socket.call(command).await?, Vec::new());
    for command in then {
        let reply = socket.call(command).await;
        if let Err(error) = &reply
            && error.code() == Some("NOPERM")
        {
            tracing::warn!(
                "the Redis user lacks a permission that Ackline needs: {}",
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
struct Spoil<'a>(Option<&'a Socket>);

impl Drop for Spoil<'_> {
    fn drop(&mut self) {
        self.0.inspect(|socket| socket.is_spoilt.store(true, Ordering::Relaxed));
    }
}
