//! The Lua scripts, each put together from the parts in `lua/lib` that it needs.

use std::sync::OnceLock;

use redis::{Cmd, FromRedisValue, ToRedisArgs};
use serde::Serialize;

use super::Store;
use crate::error::Result;

pub(super) struct Script {
    pub source: &'static str,
    pub hash: OnceLock<String>,
}

/// `script!(NAME, "flags", "file", ["part", ...])`. Any script that helps to drain a full Redis
/// needs the flag `allow-oom`.
macro_rules! script {
    ($name:ident, $flags:literal, $file:literal, [$($part:literal),*]) => {
        static $name: $crate::store::script::Script = $crate::store::script::Script {
            source: concat!(
                "#!lua flags=", $flags, "\n",
                include_str!("lua/lib/base.lua"),
                $(include_str!(concat!("lua/lib/", $part, ".lua")),)*
                include_str!(concat!("lua/", $file, ".lua")),
            ),
            hash: std::sync::OnceLock::new(),
        };
    };
}
pub(super) use script;

/// A script with its key and arguments.
pub(super) struct Call {
    script: &'static Script,
    key: String,
    command: Cmd,
}

impl Script {
    pub fn call(&'static self, key: String, input: &impl Serialize) -> Call {
        let hash = self.hash.get_or_init(|| redis::Script::new(self.source).get_hash().to_owned());
        let input = serde_json::to_vec(input).expect("inputs hold only strings and numbers");
        let mut command = redis::cmd("EVALSHA");
        command.arg(hash).arg(1).arg(&key).arg(input);
        Call { script: self, key, command }
    }
}

impl Call {
    pub fn arg(&mut self, value: impl ToRedisArgs) -> &mut Self {
        self.command.arg(value);
        self
    }

    pub async fn run<T: FromRedisValue>(&self, store: &Store) -> Result<T> {
        let mut reply = store.send(&self.command).await;
        // Scripts vanish on a restart or a failover. EVAL runs one and loads it in the same step.
        if reply.as_ref().is_err_and(|error| error.code() == Some("NOSCRIPT")) {
            let mut eval = redis::cmd("EVAL");
            eval.arg(self.script.source);
            for arg in self.command.args_iter().skip(2) {
                if let redis::Arg::Simple(bytes) = arg {
                    eval.arg(bytes);
                }
            }
            reply = store.send(&eval).await;
        }
        let reply = reply.and_then(|reply| Ok(T::from_redis_value(reply)?));
        reply.map_err(|error| store.explain(&error, &self.key))
    }
}
