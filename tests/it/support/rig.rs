//! One test's Redis, folder and queue.

use std::ffi::OsStr;
use std::process::Command;
use std::sync::Mutex;

use ackline::{Admin, Client, Control, Counts, Handlers, State, Worker};
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, FromRedisValue, ToRedisArgs};
use serde_json::Value;

use super::process::{Exit, Process, read};
use super::server::Server;
use super::wait::heartbeats;
use super::{eventually, until};

pub const QUEUE: &str = "q";
pub const STREAM: &str = "ackline:{q}";

/// A job that notes its start in the file `runs`, waits for the file `go`, and echoes its payload.
pub const GATED: &str =
    r#"echo "$ACKLINE_JOB_ID" >> runs; until [ -e go ]; do sleep 0.05; done; cat"#;

pub struct Rig {
    pub server: Server,
    pub client: Client,
    pub admin: Admin,
    pub(super) accepted: Mutex<Vec<String>>,
    connection: MultiplexedConnection,
    folder: tempfile::TempDir,
}

impl Rig {
    pub async fn start() -> Self {
        Self::on(Server::start(&[]).await).await
    }

    pub async fn on(server: Server) -> Self {
        let config =
            AsyncConnectionConfig::new().set_response_timeout(None).set_connection_timeout(None);
        let redis = redis::Client::open(server.url()).unwrap();
        let client = Client::connect(server.url()).await.unwrap();
        Self {
            connection: redis.get_multiplexed_async_connection_with_config(&config).await.unwrap(),
            admin: Admin::from(&client),
            accepted: Mutex::default(),
            folder: tempfile::tempdir().unwrap(),
            client,
            server,
        }
    }

    pub async fn redis<T: FromRedisValue>(&self, words: impl ToRedisArgs) -> T {
        redis::Cmd::new().arg(words).query_async(&mut self.connection.clone()).await.unwrap()
    }

    /// Has the audit expect a job that did not come through `xadd`.
    pub fn accept(&self, id: &str) -> String {
        self.accepted.lock().unwrap().push(id.to_owned());
        id.to_owned()
    }

    /// One plain XADD. Gives the job's id.
    pub async fn xadd(&self, fields: &[(&str, &str)]) -> String {
        self.xadd_all([fields.iter().map(|(name, value)| (*name, (*value).to_owned())).collect()])
            .await
            .remove(0)
    }

    pub async fn xadd_all(
        &self,
        jobs: impl IntoIterator<Item = Vec<(&str, String)>>,
    ) -> Vec<String> {
        let (mut pipe, mut own_ids) = (redis::pipe(), Vec::new());
        for fields in jobs {
            let field = |name| fields.iter().find(|field| field.0 == name).map(|it| it.1.clone());
            own_ids.push(field("id").filter(|_| field("ackline.job").is_none()));
            pipe.cmd("XADD").arg(STREAM).arg("*").arg(fields);
        }
        let entries: Vec<String> = pipe.query_async(&mut self.connection.clone()).await.unwrap();
        own_ids
            .into_iter()
            .zip(entries)
            .map(|(own, entry)| self.accept(&own.unwrap_or(entry)))
            .collect()
    }

    /// Jobs whose payloads count up from 0.
    pub async fn xadd_numbered(&self, count: usize) -> Vec<String> {
        self.xadd_all((0..count).map(|number| vec![("payload", number.to_string())])).await
    }

    /// A program that runs in this rig's folder and on its Redis, whatever the caller's settings.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("ACKLINE_")) {
            command.env_remove(name);
        }
        command.env("REDIS_URL", self.server.url()).current_dir(&self.folder);
        command
    }

    /// `ackline` with arguments that hold no spaces.
    pub fn ackline(&self, args: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_ackline"));
        command.args(args.split_whitespace());
        command
    }

    pub async fn run(&self, args: &str) -> Exit {
        Process::spawn(&mut self.ackline(args)).exit().await
    }

    /// A worker process on the queue, with a shell script as its handler.
    pub fn worker(&self, flags: &str, script: &str) -> Process {
        Process::spawn(
            self.ackline(&format!("worker --queue {QUEUE} {flags} -- sh -c")).arg(script),
        )
    }

    /// A worker process on the queue, with the handlers of a config file.
    pub fn configured_worker(
        &self,
        flags: &str,
        config: &str,
        variables: &[(&str, &str)],
    ) -> Process {
        // By a rename, since a worker that was started a moment ago may be reading it.
        self.write("next.toml", config);
        std::fs::rename(self.path("next.toml"), self.path("ackline.toml")).unwrap();
        Process::spawn(
            self.ackline(&format!("worker --queue {QUEUE} {flags}"))
                .envs(variables.iter().copied()),
        )
    }

    /// A worker on the queue, inside the test's process.
    pub fn embed(&self, handlers: Handlers, configure: impl FnOnce(Worker) -> Worker) -> Control {
        let worker = configure(Worker::new(self.server.url(), handlers).queue(QUEUE));
        let control = worker.control();
        tokio::spawn(async { worker.run().await.unwrap() });
        control
    }

    pub fn path(&self, name: &str) -> std::path::PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn lines(&self, name: &str) -> Vec<String> {
        read(&self.path(name)).lines().map(str::to_owned).collect()
    }

    pub async fn wait_lines(&self, name: &str, count: usize) -> Vec<String> {
        eventually(&format!("{count} lines in {name}"), async || {
            Some(self.lines(name)).filter(|lines| lines.len() >= count)
        })
        .await
    }

    pub async fn result(&self, id: &str) -> Option<String> {
        self.redis(&["GET", &format!("{STREAM}:result:{id}")]).await
    }

    /// Waits for the result key, as a producer without an SDK would.
    pub async fn outcome(&self, id: &str) -> Value {
        serde_json::from_str(
            &eventually(&format!("the result of {id}"), async || self.result(id).await).await,
        )
        .unwrap()
    }

    /// The error of a job that has to end dead.
    pub async fn death(&self, id: &str) -> String {
        let outcome = self.outcome(id).await;
        assert_eq!(outcome["state"], "dead", "{outcome}");
        outcome["error"].as_str().unwrap().to_owned()
    }

    /// The output of a job that has to succeed on this attempt.
    pub async fn success(&self, id: &str, attempt: u32) -> Value {
        let outcome = self.outcome(id).await;
        assert!(outcome["state"] == "succeeded" && outcome["attempts"] == attempt, "{outcome}");
        outcome["output"].clone()
    }

    pub async fn wait_state(&self, id: &str, state: State) -> ackline::JobInfo {
        let job =
            async || self.admin.job(QUEUE, id).await.unwrap().filter(|job| job.state == state);
        eventually(&format!("{id} to be {state}"), job).await
    }

    pub async fn counts(&self) -> Counts {
        self.admin.counts(QUEUE).await.unwrap()
    }

    pub async fn total(&self, name: &str) -> u64 {
        self.counts().await.totals.get(name).copied().unwrap_or(0)
    }

    pub async fn wait_total(&self, name: &str, least: u64) {
        until(&format!("{least} {name}"), async || self.total(name).await >= least).await;
    }

    pub async fn wait_running(&self, count: u64) {
        until(&format!("{count} running jobs"), async || self.counts().await.running == count)
            .await;
    }

    /// How many scripts Redis runs until the next heartbeats, per second.
    pub async fn scripts_per_second(&self) -> u64 {
        self.wait_heartbeats(1).await;
        self.redis::<()>(&["CONFIG", "RESETSTAT"]).await;
        let from = self.now().await;
        self.wait_heartbeats(1).await;
        self.calls("evalsha").await * 1000 / (self.now().await - from)
    }

    /// Waits until each live worker of the queue has sent this many more heartbeats. A lease lasts for four.
    pub async fn wait_heartbeats(&self, count: usize) {
        // Ackline never sends this command, so a test that counts commands can leave it out.
        let key = format!("{STREAM}:workers");
        heartbeats(count, async || {
            self.redis(("ZRANGEBYSCORE", &key, self.now().await, "+inf", "WITHSCORES")).await
        })
        .await;
    }

    /// How often Redis has run a command since its statistics were reset.
    pub async fn calls(&self, command: &str) -> u64 {
        self.statistic(&format!("cmdstat_{command}:calls=")).await
    }

    /// The number that follows `start` in INFO, or 0.
    pub async fn statistic(&self, start: &str) -> u64 {
        let info: String = self.redis(&["INFO", "all"]).await;
        let rest = info.lines().find_map(|line| line.strip_prefix(start));
        rest.map_or(0, |rest| rest.split(',').next().unwrap().parse().unwrap())
    }

    /// Redis's clock, in milliseconds.
    pub async fn now(&self) -> u64 {
        let (seconds, micros): (u64, u64) = self.redis("TIME").await;
        seconds * 1000 + micros / 1000
    }

    /// Only for a test whose input is a length of time, such as that of an outage. Otherwise wait for an event.
    pub async fn let_pass(&self, ms: u64) {
        let end = self.now().await + ms;
        until("time to pass in Redis", async || self.now().await >= end).await;
    }
}
