//! Which server a call goes to.
//!
//! Every call is about one key, so this is all that Sentinel and Cluster need. The `redis` crate's
//! own cluster client is not used: it sends a command again when it cannot know that this is safe,
//! and it follows ASK.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use deadpool::managed::Pool;
use redis::{RedisError, RedisResult};
use tokio_util::task::AbortOnDropHandle;

use super::address::{Address, join_host};
use super::config::Redis;
use super::failure::misconfigured;
use super::sentinel::{find_primary, follow_failovers};
use super::socket::Endpoint;
use crate::error::{Error, Result};

const POOL_SIZE: usize = 16;
/// For how long a node may cut connections, with no answer between, before another way is tried.
const CUTS_FORGIVEN: Duration = Duration::from_secs(1);
/// A primary that the Sentinels have replaced may go on answering, and their word of that may be lost.
/// So they are also asked this often.
const ASK_AGAIN: Duration = Duration::from_secs(2);
/// A call that comes after a longer silence waits for their answer.
const STALE: Duration = Duration::from_secs(5);
/// After this many failures, an answer from an older epoch is believed: the Sentinels may be new ones.
const FAILURES_TO_FORGET: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Topology {
    OneShard,
    /// A cluster, or a proxy that has given its shards away.
    Sharded,
    /// A managed service, which may be resharded at any time, or a user without the right to INFO.
    Unknown,
}

pub(crate) struct Node {
    pub host: String,
    pub(super) pool: Pool<Endpoint>,
    contact: Mutex<Contact>,
}

#[derive(Clone, Copy)]
enum Contact {
    None,
    Answered,
    CutSince(Instant),
}

impl Node {
    fn note_answer(&self) {
        *self.contact.lock().unwrap_or_else(PoisonError::into_inner) = Contact::Answered;
    }

    /// Gives whether to stay with this node. A connection that is cut says little of a server that was
    /// answering, and the way round it may be through a node that is loading or frozen.
    pub fn note_cut(&self) -> bool {
        let mut contact = self.contact.lock().unwrap_or_else(PoisonError::into_inner);
        if let Contact::Answered = *contact {
            *contact = Contact::CutSince(Instant::now());
        }
        matches!(*contact, Contact::CutSince(first) if first.elapsed() < CUTS_FORGIVEN)
    }
}

pub(crate) struct Router {
    redis: Redis,
    address: Address,
    state: Mutex<State>,
    has_been_answered: AtomicBool,
    pub topology: tokio::sync::OnceCell<Topology>,
}

#[derive(Default)]
struct State {
    nodes: HashMap<String, Arc<Node>>,
    /// Where a key without a route goes: the first of these.
    hosts: Vec<String>,
    /// The node that a cluster has named for a hash tag.
    routes: HashMap<String, String>,
    /// For each node that announces a name, the address that it gives too.
    ips: HashMap<String, Option<String>>,
    is_cluster: bool,
    /// What the Sentinels last said, with its epoch.
    primary: Option<(u64, String)>,
    /// The task that hears of failovers. It ends with the runtime that it was started on.
    listener: Option<AbortOnDropHandle<()>>,
    asked_at: Option<Instant>,
    used_at: Option<Instant>,
    /// Calls to that primary that have failed since it was last named.
    failures: u32,
}

/// The part of a key that decides its cluster slot.
pub(crate) fn hash_tag(key: &str) -> &str {
    let tag = key.split_once('{').and_then(|(_, rest)| rest.split_once('}')).map(|(tag, _)| tag);
    tag.filter(|tag| !tag.is_empty()).unwrap_or(key)
}

impl Router {
    /// Checks the settings, and the files that they name.
    pub fn new(redis: &Redis) -> Result<Arc<Self>> {
        let address = Address::parse(&redis.url)?;
        let state = Mutex::new(State { hosts: address.hosts.clone(), ..State::default() });
        let router = Self {
            redis: redis.clone(),
            address,
            state,
            has_been_answered: false.into(),
            topology: Default::default(),
        };
        router.build(&router.address.hosts[0], None).map_err(|error| {
            Error::invalid(error.detail().map_or(error.to_string(), str::to_owned))
        })?;
        redis.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(Arc::new(router))
    }

    pub fn describe(&self) -> String {
        self.address.describe()
    }

    pub fn note_answer(&self, node: &Node) {
        node.note_answer();
        self.has_been_answered.store(true, Relaxed);
    }

    /// A port that speaks TLS, or does not, closes the connection on the other kind or stays silent.
    pub fn advice_on_tls(&self, error: &RedisError) -> Option<&'static str> {
        let text = error.to_string();
        if text.contains("certificate not valid for name") {
            return Some(
                "If it is the right server, give a name that its certificate has with --redis-tls-server-name",
            );
        } else if text.contains("invalid peer certificate") {
            return Some("Name the server's CA, or its own certificate, with --redis-ca-file");
        }
        let is_mute = error.is_connection_dropped()
            || error.is_timeout()
            || error.kind() == redis::ErrorKind::Parse
            || ["no reply", "corrupt message"].iter().any(|words| text.contains(words));
        let is_doubtful = is_mute
            && !error.is_connection_refusal()
            && !self.address.is_socket
            && !self.has_been_answered.load(Relaxed);
        // A server at maxclients says so and hangs up, and the client loses those words unless it is logging in.
        is_doubtful.then_some(match self.address.uses_tls() {
            true => "Redis may have too many clients (maxclients). If that port does not use TLS, start the URL with redis://",
            false => "Redis may have too many clients (maxclients). If that port uses TLS, start the URL with rediss://",
        })
    }

    pub fn seeds(&self) -> usize {
        if self.address.service.is_some() { 1 } else { self.address.hosts.len() }
    }

    pub fn is_cluster(&self) -> bool {
        self.state().is_cluster
    }

    pub async fn node_for(self: &Arc<Self>, key: &str) -> RedisResult<Arc<Node>> {
        let host = match &self.address.service {
            Some(_) => self.primary().await?,
            None => {
                let state = self.state();
                state.routes.get(hash_tag(key)).unwrap_or(&state.hosts[0]).clone()
            }
        };
        self.node(&host)
    }

    pub fn node(&self, host: &str) -> RedisResult<Arc<Node>> {
        let mut state = self.state();
        if let Some(node) = state.nodes.get(host) {
            return Ok(node.clone());
        }
        let node = Arc::new(self.build(host, state.ips.get(host).cloned().flatten())?);
        state.nodes.insert(host.to_owned(), node.clone());
        Ok(node)
    }

    fn build(&self, host: &str, ip: Option<String>) -> RedisResult<Node> {
        let endpoint =
            Endpoint { ip, ..self.redis.server(&self.address, host).map_err(misconfigured)? };
        let pool = Pool::builder(endpoint)
            .max_size(POOL_SIZE)
            .build()
            .map_err(|error| misconfigured(error.to_string()))?;
        Ok(Node { host: host.to_owned(), pool, contact: Mutex::new(Contact::None) })
    }

    async fn primary(self: &Arc<Self>) -> RedisResult<String> {
        let (known, is_due, was_idle) = {
            let mut state = self.state();
            let is_due = state.asked_at.is_none_or(|at| at.elapsed() > ASK_AGAIN);
            let was_idle = state.used_at.is_some_and(|at| at.elapsed() > STALE);
            state.used_at = Some(Instant::now());
            if is_due {
                state.asked_at = Some(Instant::now());
                if state.listener.as_ref().is_none_or(AbortOnDropHandle::is_finished) {
                    state.listener = Some(self.listen());
                }
            }
            (state.primary.clone(), is_due, was_idle)
        };
        match known {
            Some((_, host)) if was_idle => Ok(self.clone().ask_sentinels().await.unwrap_or(host)),
            // Work goes on meanwhile, and also if no Sentinel answers.
            Some((_, host)) => {
                if is_due {
                    tokio::spawn(self.clone().ask_sentinels());
                }
                Ok(host)
            }
            None => self.clone().ask_sentinels().await,
        }
    }

    fn listen(self: &Arc<Self>) -> AbortOnDropHandle<()> {
        let router = Arc::downgrade(self);
        let switch =
            move |old: &str, new| _ = router.upgrade().map(|router| router.switch(old, new));
        AbortOnDropHandle::new(tokio::spawn(follow_failovers(
            self.redis.clone(),
            self.address.clone(),
            switch,
        )))
    }

    /// Each Sentinel tells of a failover, and one that has been cut off does so late.
    fn switch(&self, old: &str, new: String) {
        if let Some((epoch, host)) =
            self.state().primary.as_mut().filter(|known| known.1 == old && old != new)
        {
            tracing::warn!(primary = new, "the Sentinels name a new primary");
            // A failover raises the epoch, so an answer that is on its way cannot undo this.
            (*epoch, *host) = (*epoch + 1, new);
        }
    }

    async fn ask_sentinels(self: Arc<Self>) -> RedisResult<String> {
        let answer = find_primary(
            &self.redis,
            &self.address,
            self.address.service.as_deref().unwrap_or_default(),
        )
        .await?;
        let mut state = self.state();

        let keeps =
            |known: &(u64, String)| known.0 > answer.0 && state.failures < FAILURES_TO_FORGET;
        let primary = state.primary.clone().filter(keeps).unwrap_or(answer.clone());
        if primary == answer {
            state.failures = 0;
        }
        if state.primary.replace(primary.clone()).is_some_and(|old| old.1 != primary.1) {
            tracing::warn!(primary = primary.1, "the Sentinels name a new primary");
        }
        Ok(primary.1)
    }

    /// A cluster has said that `key` lives at `target`, as HOST:PORT.
    pub fn moved(&self, key: &str, from: &Node, target: &str) {
        let (host, port) = target.rsplit_once(':').unwrap_or((target, ""));
        let host = self.learn(from, host, port);
        self.state().routes.insert(hash_tag(key).to_owned(), host);
    }

    /// Whether a node that a cluster has named as HOST:PORT can be reached with what is known.
    pub fn can_reach(&self, target: &str) -> bool {
        let (host, port) = target.rsplit_once(':').unwrap_or((target, ""));
        host.is_empty()
            || host.parse::<std::net::IpAddr>().is_ok()
            || self.state().ips.contains_key(&join_host(host, port))
    }

    pub fn note_ip(&self, host: &str, ip: Option<String>) {
        self.state().ips.insert(host.to_owned(), ip);
    }

    /// Notes a node of the cluster, and gives its HOST:PORT. No host means the one that was asked.
    pub fn learn(&self, from: &Node, host: &str, port: &str) -> String {
        let same = from.host.rsplit_once(':').map_or("", |(host, _)| host);
        let host = join_host(if host.is_empty() { same } else { host }, port);
        let mut state = self.state();
        state.is_cluster = true;
        if !state.hosts.contains(&host) {
            state.hosts.push(host.clone());
        }
        host
    }

    /// The next call looks for another server, and reads the password and certificates again.
    pub fn failed(&self, node: &Arc<Node>) {
        let mut state = self.state();
        if state.nodes.get(&node.host).is_some_and(|known| Arc::ptr_eq(known, node)) {
            state.nodes.remove(&node.host);
        }
        state.failures = state.failures.saturating_add(1);
        state.ips.remove(&node.host);
        state.routes.retain(|_, host| *host != node.host);
        state.asked_at = state.asked_at.filter(|at| at.elapsed() < ASK_AGAIN / 10);
        if state.hosts[0] == node.host {
            state.hosts.rotate_left(1);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
