//! Calling the Lua scripts.

use std::sync::OnceLock;

use redis::{Cmd, FromRedisValue, RedisResult, ToRedisArgs, Value};
use serde::Serialize;

use super::linker::link;
use crate::error::{Error, ErrorKind, Result};
use crate::store::connection::router::Topology;
use crate::store::connection::{Replies, Store};

/// The index that the first argument after the inputs has in a script.
pub(crate) const FIRST_ARG: usize = 2;

/// ElastiCache Serverless refuses a request with more than 3,999 arguments.
const MAX_ARGS: usize = 3900;

pub(crate) struct Linked {
    source: String,
    hash: String,
    reaches_other_queues: bool,
}

pub(crate) struct Script {
    pub flags: &'static str,
    pub main: &'static str,
    pub linked: OnceLock<Linked>,
}

/// `script!(NAME, "flags", "file")`. Any script that helps to drain a full Redis needs the flag
/// `allow-oom`.
macro_rules! script {
    ($name:ident, $flags:literal, $file:literal) => {
        static $name: $crate::store::scripts::call::Script = $crate::store::scripts::call::Script {
            flags: $flags,
            main: include_str!(concat!("lua/", $file, ".lua")),
            linked: std::sync::OnceLock::new(),
        };
    };
}
pub(crate) use script;

/// A script with its key and arguments.
pub(crate) struct Call {
    script: &'static Script,
    key: String,
    command: Cmd,
    /// The place of the inputs among the command's words.
    inputs_at: usize,
    /// It is about a queue, which has to be migrated first.
    needs_layout: bool,
}

impl Script {
    fn linked(&self) -> &Linked {
        self.linked.get_or_init(|| {
            let source = link(self.flags, self.main);
            let reaches_other_queues = source.contains("context.is_sharded");
            Linked { hash: sha1(&source), source, reaches_other_queues }
        })
    }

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
        let mut packed = Vec::with_capacity(256 + 24 * args);
        rmp_serde::encode::write_named(&mut packed, input)
            .expect("inputs hold only strings and numbers");
        let mut command = Cmd::with_capacity(args + 6, bytes + packed.len() + 2 * key.len() + 64);
        // A cluster refuses a call with a missing key while the key's slot is moving. So the second
        // key, which never exists, keeps a script from running on half of a queue's keys.
        let needs_layout = key.ends_with('}');
        let absent = needs_layout.then(|| [&key, ":absent"].concat());
        command.arg("EVALSHA").arg(&self.linked().hash).arg(1 + u8::from(absent.is_some()));
        let inputs_at = 4 + usize::from(absent.is_some());
        command.arg(&key).arg(absent).arg(packed);
        Call { script: self, key, command, inputs_at, needs_layout }
    }
}

/// The same as `redis.sha1hex` in a script.
pub(crate) fn sha1(text: &str) -> String {
    redis::Script::new(text).get_hash().to_owned()
}

impl Call {
    pub fn arg(&mut self, value: impl ToRedisArgs) -> &mut Self {
        self.command.arg(value);
        self
    }

    /// For a call that depends on nothing that a migration changes.
    pub fn in_any_layout(self) -> Self {
        Self { needs_layout: false, ..self }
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
        match self.run_undiagnosed(store, then).await {
            // Redis 7.0 does not say which command of a script it refused.
            Err(error) if error.kind() == ErrorKind::Denied => {
                Err(match Box::pin(store.refused_commands(self.key.clone())).await {
                    Ok(names) if !names.is_empty() => {
                        Error::new(ErrorKind::Denied, format!("{error} ({})", names.join(", ")))
                    }
                    _ => error,
                })
            }
            other => other,
        }
    }

    pub async fn run_undiagnosed<T: FromRedisValue>(
        &self,
        store: &Store,
        then: &[Cmd],
    ) -> Result<(T, Vec<Value>)> {
        if self.needs_layout {
            store.ensure_migrated(&self.key).await?;
        }
        let is_sharded = self.script.linked().reaches_other_queues
            && store.topology().await? != Topology::OneShard;
        let adapted = (is_sharded || self.command.args_iter().len() > MAX_ARGS)
            .then(|| self.adapted(is_sharded));
        let command = adapted.as_ref().unwrap_or(&self.command);
        let mut reply = self.send(store, command, then).await;
        // It has admitted some of the entries that its answer depends on (`admission.lua`).
        while matches!(&reply, Ok((Value::SimpleString(status), _)) if status == "BEHIND") {
            reply = self.send(store, command, then).await;
        }
        let after =
            reply.as_mut().map(|replies| std::mem::take(&mut replies.1)).unwrap_or_default();
        Ok((store.decode(reply, &self.key)?, after))
    }

    async fn send(&self, store: &Store, command: &Cmd, then: &[Cmd]) -> RedisResult<Replies> {
        let reply = store.send(command, then, &self.key).await;
        // Scripts vanish on a restart or a failover. EVAL runs one and loads it in the same step.
        if reply.as_ref().is_err_and(|error| error.code() == Some("NOSCRIPT")) {
            let mut eval = redis::cmd("EVAL");
            eval.arg(&self.script.linked().source).arg(&words(command)[2..]);
            return store.send(&eval, then, &self.key).await;
        }
        reply
    }

    /// The command with `is_sharded` after its inputs (`context.lua`), and with its arguments
    /// packed into one if they are too many (`linker.rs`).
    fn adapted(&self, is_sharded: bool) -> Cmd {
        const IN_MEMORY: &str = "a Vec takes any write";
        let (mut words, mut command) = (words(&self.command), Cmd::new());
        let mut inputs = words[self.inputs_at].to_vec();
        rmp::encode::write_bool(&mut inputs, is_sharded).expect(IN_MEMORY);
        words[self.inputs_at] = &inputs;
        if words.len() <= MAX_ARGS {
            command.arg(words);
            return command;
        }
        let (head, args) = words.split_at(self.inputs_at);
        let mut packed = Vec::with_capacity(args.iter().map(|arg| arg.len() + 5).sum());
        rmp::encode::write_array_len(&mut packed, args.len() as u32).expect(IN_MEMORY);
        for arg in args {
            // Redis's MessagePack has no type for bytes, and takes any in a string.
            rmp::encode::write_str_len(&mut packed, arg.len() as u32).expect(IN_MEMORY);
            packed.extend_from_slice(arg);
        }
        command.arg(head).arg("").arg(packed);
        command
    }
}

fn words(command: &Cmd) -> Vec<&[u8]> {
    let bytes = |arg| if let redis::Arg::Simple(bytes) = arg { Some(bytes) } else { None };
    command.args_iter().filter_map(bytes).collect()
}
