//! Checks on the server itself, and on what it holds under a queue's name.

use std::collections::BTreeSet;

use redis::Value;

use super::Store;
use crate::error::{Error, ErrorKind, Result};
use crate::job::name::Queue;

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
        let info =
            self.query::<String>(redis::cmd("INFO").arg("server"), "").await.unwrap_or_default();
        let version =
            info.lines().find_map(|line| line.strip_prefix("redis_version:")).unwrap_or("7");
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

    /// Nothing, if this is no cluster. It also makes every node known, in case the first goes away.
    pub(super) async fn cluster_primaries(&self) -> Result<Vec<String>> {
        let node = self.router.node_for("").await.map_err(|error| self.explain(&error, ""))?;
        let ranges = match self.decode::<Vec<Vec<Value>>>(
            self.send_to(&node, redis::cmd("CLUSTER").arg("SLOTS"), &[]).await,
            "",
        ) {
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
            other => other.unwrap_or_default(),
        };
        let learn = |member: &Value| match member.as_sequence()? {
            [host, Value::Int(port), ..] => Some(self.router.learn(
                &node,
                &redis::from_redis_value_ref::<Option<String>>(host).ok()?.unwrap_or_default(),
                &port.to_string(),
            )),
            _ => None,
        };
        // A range is its first and last slot, its primary, and then its replicas.
        let primary = |range: &Vec<Value>| {
            range.iter().skip(2).map(learn).collect::<Vec<_>>().into_iter().next()?
        };
        Ok(ranges.iter().filter_map(primary).collect::<BTreeSet<_>>().into_iter().collect())
    }

    /// The server's settings that put jobs at risk. They are read from INFO, as CONFIG is often barred.
    pub async fn risks(&self) -> Vec<String> {
        let info = self
            .query::<String>(redis::cmd("INFO").arg("memory").arg("persistence"), "")
            .await
            .unwrap_or_default();
        let field =
            |name: &str| info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        let evicting = field("maxmemory_policy")
            .filter(|policy| *policy != "noeviction" && field("maxmemory") != Some("0"));
        let eviction = evicting.map(|policy| {
            let victims = if policy.starts_with("allkeys") { "whole queues" } else { "results" };
            format!("Redis has maxmemory-policy {policy}, and deletes {victims} when it is full. Set it to noeviction")
        });
        let persistence = (field("aof_enabled") == Some("0"))
            .then(|| "Redis has no AOF, so its crash loses every job since its last snapshot. Set appendonly yes".to_owned());
        eviction.into_iter().chain(persistence).collect()
    }

    /// Fails if something other than a stream is in the place of one of the queue's streams.
    pub async fn check_queue(&self, queue: &Queue) -> Result<()> {
        for key in [self.keys.stream(queue), self.keys.of(queue, "dead")] {
            let kind: String = self.query(redis::cmd("TYPE").arg(&key), &key).await?;
            if kind != "stream" && kind != "none" {
                let message = format!(
                    "the key {key} holds a {kind}, and Ackline needs a stream there. Jobs are added \
                     with XADD. Rename that key, or use another queue name"
                );
                return Err(Error::new(ErrorKind::Incompatible, message));
            }
        }
        Ok(())
    }

    /// Replaces a vague error about a key's type with one that names the key and its type.
    pub async fn diagnose<T>(&self, queue: &Queue, result: Result<T>) -> Result<T> {
        if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Incompatible) {
            self.check_queue(queue).await?;
        }
        result
    }

    /// Whether Redis is over `maxmemory`. A script without flags is refused then, and needs no
    /// right that INFO does.
    pub async fn is_memory_full(&self, queue: &Queue) -> Result<bool> {
        let key = self.keys.stream(queue);
        match self
            .query::<u8>(redis::cmd("EVAL").arg("#!lua\nreturn 0").arg(1).arg(&key), &key)
            .await
        {
            Err(error) if error.kind() == ErrorKind::Full => Ok(true),
            other => other.map(|_| false),
        }
    }
}
