//! Which nodes of a cluster serve which slots.

use std::ops::RangeInclusive;

use redis::{Value, from_redis_value_ref};

use super::router::{Node, Router};

/// What a node announces when it is set to use a host name, and has none.
const UNKNOWN_HOST: &str = "?";

/// Reads the reply to CLUSTER SLOTS. It makes every node known, and gives each range's primary.
pub(super) fn learn(
    router: &Router,
    from: &Node,
    reply: &Value,
) -> Vec<(RangeInclusive<i64>, String)> {
    let text = |value: &Value| from_redis_value_ref::<Option<String>>(value).ok().flatten();
    let member = |member: &Value| {
        let [name, Value::Int(port), rest @ ..] = member.as_sequence()? else { return None };
        let mut more = rest.get(1).and_then(Value::as_map_iter).into_iter().flatten();
        let ip =
            more.find(|(key, _)| text(key).as_deref() == Some("ip")).and_then(|(_, ip)| text(ip));
        let name = match text(name).unwrap_or_default() {
            name if name == UNKNOWN_HOST => ip.clone()?,
            name => name,
        };
        let host = router.learn(from, &name, &port.to_string());
        router.note_ip(&host, ip.filter(|ip| !ip.is_empty() && !name.is_empty() && *ip != name));
        Some(host)
    };
    // A range is its first and last slot, its primary, and then its replicas.
    let range = |range: &Value| {
        let [Value::Int(first), Value::Int(last), members @ ..] = range.as_sequence()? else {
            return None;
        };
        Some((*first..=*last, Vec::from_iter(members.iter().map(member)).into_iter().next()??))
    };
    reply.as_sequence().unwrap_or_default().iter().filter_map(range).collect()
}
