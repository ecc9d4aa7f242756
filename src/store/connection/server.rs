//! Checks on the server itself.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use redis::Value;

use super::failure::{dragonfly, explain};
use super::slots;
use super::store::Store;
use crate::error::{Error, ErrorKind, Result};
use crate::job::name::Queue;

/// What Redis says of itself. On a cluster, it is one of the nodes.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct ServerInfo {
    /// Where it is, without any password.
    pub address: String,
    /// Its product and version, such as `Redis 8.2.1`.
    pub version: String,
    /// For how many milliseconds it has been running.
    pub uptime_ms: u64,
    /// The bytes that it uses.
    pub used_memory: u64,
    /// Its `maxmemory`, in bytes.
    pub max_memory: Option<u64>,
    /// Its `maxmemory-policy`.
    pub eviction_policy: String,
    /// Whether it keeps an append-only file.
    pub aof: bool,
    /// Whether its last write to disk failed.
    pub save_failing: bool,
    /// Whether it is a replica.
    pub is_replica: bool,
    /// How many replicas follow it.
    pub replicas: u64,
    /// How many clients are connected.
    pub clients: u64,
    /// How many commands it runs in a second.
    pub commands_per_second: u64,
    /// The fields of INFO that the server leaves out, as managed services do. What comes from one of
    /// them above is only a default.
    pub unknown: Vec<&'static str>,
}

/// The reply to INFO.
pub(crate) struct Info(String);

impl Info {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
    }
}

impl Store {
    /// Fails if Redis cannot be reached, refuses the password, or is too old for the scripts.
    pub async fn check_server(&self) -> Result<()> {
        // Each failure moves on to the next host of the URL.
        let mut pinged = self.query::<String>(&redis::cmd("PING"), "").await;
        for _ in 1..self.router.seeds() {
            if pinged.as_ref().is_err_and(Error::is_transient) {
                pinged = self.query(&redis::cmd("PING"), "").await;
            }
        }
        pinged?;
        self.cluster_primaries().await?;
        // Managed servers may bar INFO, and are then given the benefit of the doubt.
        let info = self.info("server").await.unwrap_or(Info(String::new()));
        if info.get("dragonfly_version").is_some() {
            return Err(dragonfly(self.address()));
        }
        let version = info.get("redis_version").unwrap_or("7");
        if version
            .split('.')
            .next()
            .and_then(|major| major.parse::<u32>().ok())
            .is_some_and(|major| major < 7)
        {
            let message = format!(
                "Redis at {} is version {version}, and Ackline needs 7.0 or later",
                self.address()
            );
            return Err(Error::new(ErrorKind::Incompatible, message));
        }
        Ok(())
    }

    /// Without a section, it gives the usual ones.
    pub(crate) async fn info(&self, section: &str) -> Result<Info> {
        let section = Some(section).filter(|name| !name.is_empty());
        self.query(redis::cmd("INFO").arg(section), "").await.map(Info)
    }

    /// Nothing, if this is no cluster. It also makes every node known, in case the first goes away.
    pub(crate) async fn cluster_primaries(&self) -> Result<Vec<String>> {
        let node = self.router.node_for("").await.map_err(|error| self.explain(&error, ""))?;
        let ranges = match self
            .decode::<Value>(self.send_to(&node, redis::cmd("CLUSTER").arg("SLOTS"), &[]).await, "")
        {
            Err(error) if error.is_transient() => return Err(error),
            // Only a cluster needs that right, and only a cluster refuses keys of two slots.
            Err(error) if error.kind() == ErrorKind::Denied => {
                let keys = ["{a}:absent", "{b}:absent"].map(|name| self.keys.global(name));
                let probe = self.send_to(&node, redis::cmd("EXISTS").arg(&keys), &[]).await;
                return if probe.is_err_and(|refusal| refusal.code() == Some("CROSSSLOT")) {
                    Err(error)
                } else {
                    Ok(Vec::new())
                };
            }
            other => other.unwrap_or(Value::Nil),
        };
        let primaries =
            slots::learn(&self.router, &node, &ranges).into_iter().map(|(_, host)| host);
        Ok(BTreeSet::from_iter(primaries).into_iter().collect())
    }

    /// It comes from INFO, as CONFIG is often barred.
    pub async fn server_info(&self) -> Result<ServerInfo> {
        Ok(ServerInfo::read(self.address(), &self.info("").await?))
    }

    /// The server that holds a queue.
    pub async fn server_of(&self, queue: &Queue) -> Result<ServerInfo> {
        let key = self.keys.stream(queue);
        // A cluster redirects this to the queue's node, and INFO then goes there too.
        self.query::<u8>(redis::cmd("EXISTS").arg(&key), &key).await?;
        Ok(ServerInfo::read(self.address(), &Info(self.query(&redis::cmd("INFO"), &key).await?)))
    }

    /// The one server, or each primary of a cluster, whichever node was named.
    pub async fn primaries_info(&self) -> Result<Vec<Result<ServerInfo>>> {
        let primaries = self.cluster_primaries().await?;
        if primaries.is_empty() {
            return Ok(vec![self.server_info().await]);
        }
        let ask = async |host: &String| {
            let reply =
                async { self.send_to(&self.router.node(host)?, &redis::cmd("INFO"), &[]).await };
            let (info, _) = reply.await.map_err(|error| explain(&error, host, ""))?;
            Ok(ServerInfo::read(host, &Info(self.decode(Ok((info, Vec::new())), "")?)))
        };
        Ok(join_all(primaries.iter().map(ask)).await)
    }
}

impl ServerInfo {
    fn read(address: &str, info: &Info) -> Self {
        let mut unknown = Vec::new();
        let mut field = |name| info.get(name).or_else(|| (unknown.push(name), None).1);
        let number = |text: Option<&str>| text.and_then(|text| text.parse().ok()).unwrap_or(0);
        Self {
            address: address.to_owned(),
            version: match info.get("valkey_version") {
                Some(version) => format!("Valkey {version}"),
                None => format!("Redis {}", field("redis_version").unwrap_or("of unknown version")),
            },
            uptime_ms: number(field("uptime_in_seconds")) * 1000,
            used_memory: number(field("used_memory")),
            max_memory: Some(number(field("maxmemory"))).filter(|bytes| *bytes > 0),
            eviction_policy: field("maxmemory_policy").unwrap_or_default().to_owned(),
            aof: field("aof_enabled") != Some("0"),
            save_failing: ["aof_last_write_status", "rdb_last_bgsave_status"]
                .map(|name| info.get(name))
                .contains(&Some("err")),
            is_replica: info.get("role") == Some("slave"),
            replicas: number(field("connected_slaves")),
            clients: number(field("connected_clients")),
            commands_per_second: number(field("instantaneous_ops_per_sec")),
            unknown,
        }
    }

    /// Whether it deletes keys that have no expiry when it is full.
    pub(crate) fn evicts_jobs(&self) -> bool {
        self.eviction_policy.starts_with("allkeys")
            && (self.max_memory.is_some() || !self.knows("maxmemory"))
    }

    pub(crate) fn knows(&self, field: &str) -> bool {
        !self.unknown.contains(&field)
    }
}
