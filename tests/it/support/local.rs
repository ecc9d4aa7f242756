//! A Redis process on loopback, for tests that signal it, restart it, or join it to others.

use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use redis::{FromRedisValue, RedisResult, ToRedisArgs};
use rustix::process::{Pid, Signal, kill_process};

use super::until;

static PROGRAM: LazyLock<String> = LazyLock::new(|| {
    std::env::var("ACKLINE_REDIS_PROGRAM").unwrap_or_else(|_| {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/find-redis");
        let found =
            Command::new(script).arg("--program").stderr(Stdio::inherit()).output().unwrap();
        String::from_utf8(found.stdout)
            .unwrap()
            .trim()
            .strip_prefix("program ")
            .expect("no Redis was found")
            .to_owned()
    })
});

pub struct Local {
    pub port: u16,
    child: Child,
    options: Vec<String>,
    folder: tempfile::TempDir,
}

impl Local {
    /// `PORT` and `SPARE` in an option stand for the server's port, and for another free one.
    pub async fn start(options: &[&str]) -> Self {
        Self::start_with("save ''", options).await
    }

    pub async fn start_with(config: &str, options: &[&str]) -> Self {
        // Another test can take a port between choosing it and binding it. Then the server exits.
        for _ in 0..5 {
            let (port, folder) = (free_port(), tempfile::tempdir().unwrap());
            std::fs::write(folder.path().join("redis.conf"), config).unwrap();
            let filled = |option: &&str| {
                option.replace("PORT", &port.to_string()).replace("SPARE", &free_port().to_string())
            };
            let options: Vec<String> = [&["--bind", "127.0.0.1", "--port", "PORT"], options]
                .concat()
                .iter()
                .map(filled)
                .collect();
            let mut server = Self { port, child: spawn(&folder, &options, &[]), options, folder };
            if server.has_started().await {
                return server;
            }
        }
        panic!("{} does not start with {options:?}", *PROGRAM);
    }

    async fn has_started(&mut self) -> bool {
        let log = self.folder.path().join("log");
        let ready = || {
            ["eady to accept connections", "Sentinel ID is"]
                .iter()
                .any(|word| std::fs::read_to_string(&log).unwrap().contains(word))
        };
        until("Redis to start", async || ready() || self.child.try_wait().unwrap().is_some()).await;
        ready()
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn kill(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }

    /// SIGKILL, and a new process on the same port and files.
    pub async fn restart(&mut self) {
        self.restart_with(&[]).await;
    }

    pub async fn restart_with(&mut self, variables: &[(&str, &str)]) {
        self.kill();
        self.child = spawn(&self.folder, &self.options, variables);
        assert!(self.has_started().await, "Redis does not start again");
    }

    pub async fn try_call<T: FromRedisValue>(&self, words: impl ToRedisArgs) -> RedisResult<T> {
        let config = redis::AsyncConnectionConfig::new()
            .set_response_timeout(None)
            .set_connection_timeout(None);
        let mut connection = redis::Client::open(self.url())?
            .get_multiplexed_async_connection_with_config(&config)
            .await?;
        redis::Cmd::new().arg(words).query_async(&mut connection).await
    }

    pub async fn call<T: FromRedisValue>(&self, words: impl ToRedisArgs) -> T {
        self.try_call(words).await.unwrap()
    }

    /// Becomes a replica of the server at `port`, and waits until it has caught up.
    pub async fn follow(&self, port: u16) {
        self.call::<()>(("REPLICAOF", "127.0.0.1", port)).await;
        self.in_step().await;
    }

    pub async fn in_step(&self) {
        let linked = async || {
            self.try_call::<String>(&["INFO", "replication"])
                .await
                .is_ok_and(|info| info.contains("link_status:up"))
        };
        until("the replica to catch up", linked).await;
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        self.kill();
    }
}

fn spawn(folder: &tempfile::TempDir, options: &[String], variables: &[(&str, &str)]) -> Child {
    let log = std::fs::File::create(folder.path().join("log")).unwrap();
    Command::new(&*PROGRAM)
        .arg("redis.conf")
        .args(options)
        .envs(variables.iter().copied())
        .current_dir(folder)
        .stdout(log)
        .spawn()
        .unwrap()
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
