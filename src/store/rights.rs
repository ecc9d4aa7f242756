//! The commands that Ackline needs, and naming those that an ACL refuses.

use super::Store;
use super::script::script;
use crate::error::Result;
use crate::job::name::Queue;

script!(RIGHTS, "no-writes", "rights");

/// Each with enough arguments to be valid. None is run.
const NEEDED: &str = "ping,unwatch,time,type KEY,exists KEY,del KEY,get KEY,set KEY 0,setrange KEY 0 0,\
    pexpire KEY 0,pexpiretime KEY,pttl KEY,eval 0 0,evalsha 0 0,hget KEY 0,hmget KEY 0,hgetall KEY,\
    hset KEY 0 0,hsetnx KEY 0 0,hdel KEY 0,hexists KEY 0,hincrby KEY 0 0,hlen KEY,hrandfield KEY,\
    hscan KEY 0,hvals KEY,lpop KEY,lrem KEY 0 0,rpush KEY 0,sadd KEY 0,scard KEY,sismember KEY 0,\
    smembers KEY,srandmember KEY,srem KEY 0,sscan KEY 0,zadd KEY 0 0,zcard KEY,zcount KEY 0 0,\
    zincrby KEY 0 0,zlexcount KEY 0 0,zrange KEY 0 0,zrem KEY 0,zscan KEY 0,zscore KEY 0,xack KEY 0 0,\
    xadd KEY * 0 0,xautoclaim KEY 0 0 0 0,xclaim KEY 0 0 0 0,xdel KEY 0,xgroup create KEY 0 0,\
    xinfo groups KEY,xlen KEY,xpending KEY 0,xrange KEY 0 0,xread streams KEY 0,\
    xreadgroup group 0 0 streams KEY 0,xrevrange KEY 0 0,xtrim KEY minid 0";

impl Store {
    /// The commands that the Redis user may not run on a queue's keys.
    pub async fn missing_rights(&self, queue: &Queue) -> Result<Vec<String>> {
        self.refused_commands(self.keys.stream(queue)).await
    }

    pub(super) async fn refused_commands(&self, key: String) -> Result<Vec<String>> {
        let mut call = RIGHTS.call(key, &());
        Ok(call.arg(NEEDED.split(',').collect::<Vec<_>>()).run_undiagnosed(self, &[]).await?.0)
    }
}

#[test]
fn the_commands_are_those_of_the_manual() {
    let mut manual = include_str!("../../docs/redis.md").lines();
    let line = manual.find(|line| line.starts_with("ACL SETUSER")).unwrap();
    let names: Vec<&str> =
        NEEDED.split(',').filter_map(|command| command.split(' ').next()).collect();
    assert_eq!(line.split(" +").skip(1).collect::<Vec<_>>(), names);
}
