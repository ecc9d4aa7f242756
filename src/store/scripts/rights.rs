//! The commands that Ackline needs, and naming those that an ACL refuses or a server lacks.

use super::call::script;
use crate::error::{Error, ErrorKind, Result};
use crate::job::name::Queue;
use crate::store::connection::Store;

script!(RIGHTS, "no-writes", "rights");
script!(MISSING, "no-writes", "missing");

/// Each with enough arguments to be valid. None is run.
const NEEDED: &str = "ping,time,type KEY,exists KEY,del KEY,get KEY,set KEY 0,setrange KEY 0 0,\
    pexpire KEY 0,pexpiretime KEY,pttl KEY,eval 0 0,evalsha 0 0,hget KEY 0,hmget KEY 0,hgetall KEY,\
    hset KEY 0 0,hsetnx KEY 0 0,hdel KEY 0,hexists KEY 0,hincrby KEY 0 0,hlen KEY,hrandfield KEY,\
    hscan KEY 0,hvals KEY,sadd KEY 0,scard KEY,sismember KEY 0,\
    smembers KEY,srandmember KEY,srem KEY 0,zadd KEY 0 0,zcard KEY,zcount KEY 0 0,\
    zincrby KEY 0 0,zlexcount KEY 0 0,zrange KEY 0 0,zrem KEY 0,zscan KEY 0,zscore KEY 0,xack KEY 0 0,\
    xadd KEY * 0 0,xautoclaim KEY 0 0 0 0,xclaim KEY 0 0 0 0,xdel KEY 0,xgroup create KEY 0 0,\
    xinfo groups KEY,xlen KEY,xpending KEY 0,xrange KEY 0 0,xread streams KEY 0,\
    xreadgroup group 0 0 streams KEY 0,xrevrange KEY 0 0,xtrim KEY minid 0";

/// Those that a worker sends outside a script.
const SENT_DIRECTLY: &str = "eval return 1 KEY,evalsha 0 1 KEY,xread streams KEY 0,\
    xreadgroup group 0 0 streams KEY >,zrange KEY 0 0";

fn is_unsupported(refusal: &redis::RedisError) -> bool {
    let text = refusal.to_string().to_lowercase();
    ["unknown command", "unsupported command", "not supported", "not available", "is not allowed"]
        .iter()
        .any(|words| text.contains(words))
}

impl Store {
    /// The commands that the Redis user may not run on a queue's keys.
    pub async fn missing_rights(&self, queue: &Queue) -> Result<Vec<String>> {
        self.refused_commands(self.keys.stream(queue)).await
    }

    /// Fails if a service has taken away a command that workers need. What cannot be asked is taken to be there.
    pub async fn check_commands(&self) -> Result<()> {
        let key = self.keys.global("{a}:absent");
        let mut call = MISSING.call(key.clone(), &());
        call.arg(NEEDED.split(',').collect::<Vec<_>>());
        let mut missing: Vec<String> = match call.run_undiagnosed(self, &[]).await {
            Ok((missing, _)) => missing,
            Err(error) if error.is_transient() => return Err(error),
            Err(_) => Vec::new(),
        };
        // A proxy can refuse a command that its shards have. None of these changes anything.
        for command in SENT_DIRECTLY.split(',') {
            let words = Vec::from_iter(
                command.split(' ').map(|word| if word == "KEY" { &key } else { word }),
            );
            let reply = self.send(redis::cmd(words[0]).arg(&words[1..]), &[], &key).await;
            if reply.is_err_and(|refusal| is_unsupported(&refusal))
                && !missing.iter().any(|name| name == words[0])
            {
                missing.push(words[0].to_owned());
            }
        }
        if missing.is_empty() {
            return Ok(());
        }
        let names = missing.join(", ").to_uppercase();
        let message = format!(
            "Redis at {} does not offer {names}, which Ackline needs, in scripts too. Choose a plan or a service that does",
            self.address()
        );
        Err(Error::new(ErrorKind::Incompatible, message))
    }

    pub(crate) async fn refused_commands(&self, key: String) -> Result<Vec<String>> {
        let mut call = RIGHTS.call(key, &()).in_any_layout();
        Ok(call.arg(NEEDED.split(',').collect::<Vec<_>>()).run_undiagnosed(self, &[]).await?.0)
    }
}

#[test]
fn the_commands_are_those_of_the_manual() {
    let mut manual = include_str!("../../../docs/redis.md").lines();
    let line = manual.find(|line| line.starts_with("ACL SETUSER")).unwrap();
    let names: Vec<&str> =
        NEEDED.split(',').filter_map(|command| command.split(' ').next()).collect();
    assert_eq!(line.split(" +").skip(1).collect::<Vec<_>>(), names);
}
