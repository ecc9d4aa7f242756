//! The Lua scripts, each put together from the parts in `lua/lib` that it needs.

use std::sync::OnceLock;

use redis::{Cmd, FromRedisValue, ToRedisArgs, Value};
use serde::Serialize;

use super::Store;
use super::rights::refused_command;
use crate::error::{Error, ErrorKind, Result};

pub(super) struct Script {
    pub source: &'static str,
    pub hash: OnceLock<String>,
}

/// `script!(NAME, "flags", "file", ["part", ...])`. Any script that helps to drain a full Redis
/// needs the flag `allow-oom`. The parts become one chunk, in which Lua allows 200 top-level locals.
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
        self.call_with_room(key, input, (0, 0))
    }

    /// Reserves room for so many more arguments, and bytes.
    pub fn call_with_room(
        &'static self,
        key: String,
        input: &impl Serialize,
        (args, bytes): (usize, usize),
    ) -> Call {
        let hash = self.hash.get_or_init(|| redis::Script::new(self.source).get_hash().to_owned());
        let input = serde_json::to_vec(input).expect("inputs hold only strings and numbers");
        let mut command = Cmd::with_capacity(args + 6, bytes + input.len() + 2 * key.len() + 64);
        command.arg("EVALSHA");
        // A cluster refuses a call with a missing key while the key's slot is moving. So the second
        // key, which never exists, keeps a script from running on half of a queue's keys.
        let absent = key.ends_with('}').then(|| format!("{key}:absent"));
        command.arg(hash).arg(1 + u8::from(absent.is_some())).arg(&key).arg(absent).arg(input);
        Call { script: self, key, command }
    }
}

impl Call {
    pub fn arg(&mut self, value: impl ToRedisArgs) -> &mut Self {
        self.command.arg(value);
        self
    }

    pub async fn run<T: FromRedisValue>(&self, store: &Store) -> Result<T> {
        Ok(self.run_then(store, &[]).await?.0)
    }

    /// Also gives the replies to commands that follow it on the same connection.
    pub async fn run_then<T: FromRedisValue>(
        &self,
        store: &Store,
        then: &[Cmd],
    ) -> Result<(T, Vec<Value>)> {
        let mut reply = store.send(&self.command, then, &self.key).await;
        // Scripts vanish on a restart or a failover. EVAL runs one and loads it in the same step.
        if reply.as_ref().is_err_and(|error| error.code() == Some("NOSCRIPT")) {
            let mut eval = redis::cmd("EVAL");
            eval.arg(self.script.source);
            for arg in self.command.args_iter().skip(2) {
                if let redis::Arg::Simple(bytes) = arg {
                    eval.arg(bytes);
                }
            }
            reply = store.send(&eval, then, &self.key).await;
        }
        let after =
            reply.as_mut().map(|replies| std::mem::take(&mut replies.1)).unwrap_or_default();
        let command = reply
            .as_ref()
            .err()
            .and_then(|error| refused_command(self.script.source, error.detail()?));
        match (store.decode(reply, &self.key), command) {
            (Err(error), Some(command)) if error.kind() == ErrorKind::Denied => {
                Err(Error::new(ErrorKind::Denied, format!("{error} ({command})")))
            }
            (value, _) => Ok((value?, after)),
        }
    }
}
