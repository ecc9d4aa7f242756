//! Asks Sentinels which server is the primary, and hears from them when that changes.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use redis::{RedisError, RedisResult};

use super::address::{Address, join_host};
use super::config::Redis;
use super::failure::{misconfigured, unreachable};

const PATIENCE: Duration = Duration::from_secs(1);
/// The Sentinel that leads a failover names the new primary from the first of these, and sends the second at the end.
const CHANNELS: [&str; 2] = ["+promoted-slave", "+switch-master"];

/// Asks them all. One that was cut off with the old primary still names it, but under an older epoch.
pub(super) async fn find_primary(
    redis: &Redis,
    address: &Address,
    service: &str,
) -> RedisResult<(u64, String)> {
    let ask = async |host: &String| {
        let sentinel = redis.sentinel(address, host).map_err(misconfigured)?;
        let socket = sentinel.connect(usize::MAX).await?;
        let about = async |what| socket.call(redis::cmd("SENTINEL").arg(what).arg(service)).await;
        let primary: HashMap<String, String> = redis::from_redis_value(about("MASTER").await?)?;
        // In the middle of a failover, that reply has the new epoch and still the old address.
        let (ip, port): (String, String) =
            redis::from_redis_value(about("GET-MASTER-ADDR-BY-NAME").await?)?;
        Ok((
            primary.get("config-epoch").and_then(|epoch| epoch.parse().ok()).unwrap_or(0),
            join_host(&ip, &port),
        ))
    };
    let mut asked = Vec::new();
    for host in &address.hosts {
        asked.push(tokio::time::timeout(PATIENCE, ask(host)));
    }
    let answers: Vec<RedisResult<_>> = join_all(asked).await.into_iter().flatten().collect();
    if let Some(newest) = answers.iter().flatten().max() {
        return Ok(newest.clone());
    }
    // While any Sentinel is away, it may be the one that knows.
    let all_refused = answers.len() == address.hosts.len()
        && !answers.iter().any(|answer| answer.as_ref().is_err_and(RedisError::is_io_error));
    Err(match answers.into_iter().find_map(Result::err) {
        Some(error) if all_refused => misconfigured(format!(
            "the Sentinels do not name a primary {service:?} ({error}). Check the name, and the Sentinels' user and password"
        )),
        _ => unreachable("no Sentinel answers".to_owned()),
    })
}

/// Gives `switch` the old and the new primary of each failover that a Sentinel announces. It never ends.
pub(super) async fn follow_failovers(
    redis: Redis,
    address: Address,
    switch: impl Fn(&str, String),
) {
    let follow = async |host: &String| {
        let mut has_warned = false;
        loop {
            let subscribing = async {
                redis.sentinel(&address, host).map_err(misconfigured)?.subscribe(&CHANNELS).await
            };
            match subscribing.await {
                Ok(mut messages) => {
                    while let Some(message) = messages.next().await {
                        let text = String::from_utf8_lossy(message.get_payload_bytes());
                        if let Some((old, new)) = read_failover(&text, address.service.as_deref()) {
                            switch(&old, new);
                        }
                    }
                }
                Err(error)
                    if error.code() == Some("NOPERM")
                        && !std::mem::replace(&mut has_warned, true) =>
                {
                    tracing::warn!(
                        sentinel = host,
                        "a failover is noticed up to 2s late, because the Sentinels' user may not subscribe to {}",
                        CHANNELS.join(" and ")
                    )
                }
                Err(_) => {}
            }
            tokio::time::sleep(PATIENCE).await;
        }
    };
    let mut following = Vec::new();
    for host in &address.hosts {
        following.push(follow(host));
    }
    join_all(following).await;
}

fn read_failover(message: &str, service: Option<&str>) -> Option<(String, String)> {
    match Vec::from_iter(message.split(' '))[..] {
        [name, old_ip, old_port, ip, port]
        | ["slave", _, ip, port, "@", name, old_ip, old_port]
            if Some(name) == service =>
        {
            Some((join_host(old_ip, old_port), join_host(ip, port)))
        }
        _ => None,
    }
}
