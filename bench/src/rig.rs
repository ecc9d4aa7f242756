//! A private Redis, and the processes that work on it.

use std::net::SocketAddr;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use redis::{FromRedisValue, ToRedisArgs};

use crate::contender::{Contender, System};
use crate::process::Process;
use crate::systems;

const STUCK: Duration = Duration::from_secs(180);

pub fn until(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < STUCK, "the benchmark is stuck");
        std::thread::sleep(Duration::from_millis(4));
    }
}

pub struct Rig {
    pub url: String,
    pub port: u16,
    pub delayed_url: String,
    pub runtime: tokio::runtime::Runtime,
    connection: redis::Connection,
    folder: tempfile::TempDir,
    _server: Process,
}

impl Rig {
    pub fn start(program: &Path, options: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (server, port) =
            Process::redis(&program.canonicalize().unwrap(), folder.path(), options);
        let url = format!("redis://127.0.0.1:{port}");
        let client = redis::Client::open(&*url).unwrap();
        until(|| client.get_connection().is_ok());
        Self {
            url,
            port,
            delayed_url: format!("redis://127.0.0.1:{}", crate::delay::link_to(port)),
            runtime: tokio::runtime::Runtime::new().unwrap(),
            connection: client.get_connection().unwrap(),
            folder,
            _server: server,
        }
    }

    pub fn call<T: FromRedisValue>(&mut self, words: impl ToRedisArgs) -> T {
        redis::Cmd::new().arg(words).query(&mut self.connection).unwrap()
    }

    pub fn info(&mut self, name: &str) -> String {
        let info: String = self.call("INFO");
        info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap().to_owned()
    }

    pub fn number(&mut self, name: &str) -> f64 {
        self.info(name).parse().unwrap()
    }

    /// The seconds of CPU that Redis has used.
    pub fn cpu(&mut self) -> f64 {
        self.number("used_cpu_sys") + self.number("used_cpu_user")
    }

    pub fn empty(&mut self) {
        self.call::<()>(&["FLUSHALL", "SYNC"]);
    }

    /// Adds the contender's jobs, and gives how long that took.
    pub fn fill(&mut self, contender: &Contender, batch: usize) -> Duration {
        let took = self.runtime.block_on(systems::enqueue(&self.url, contender, batch));
        assert_eq!(self.unfinished(contender.system), contender.jobs);
        took
    }

    /// The jobs that have not been acknowledged.
    pub fn unfinished(&mut self, system: System) -> usize {
        let mut lengths = redis::pipe();
        for (command, key) in systems::lengths(system) {
            lengths.cmd(command).arg(key);
        }
        lengths.atomic().query::<Vec<usize>>(&mut self.connection).unwrap().into_iter().sum()
    }

    pub fn worker(&self, contender: &Contender) -> Process {
        let arguments = systems::ackline::arguments(contender, self.folder.path());
        Process(self.command(contender).args(arguments).spawn().unwrap())
    }

    /// `ackline serve`, with the API on.
    pub fn serve(&self, contender: &Contender, address: SocketAddr, token: &str) -> Process {
        let mut command = self.command(contender);
        command.args(["serve", "--listen", &address.to_string()]).env("ACKLINE_API_TOKEN", token);
        Process(command.spawn().unwrap())
    }

    fn command(&self, contender: &Contender) -> Command {
        let mut command = Command::new(match contender.system {
            System::Ackline => contender.program.clone().unwrap_or_else(own_worker),
            _ => std::env::current_exe().unwrap(),
        });
        command.env_clear().env("BENCH_WORKER", serde_json::to_string(contender).unwrap());
        command.env("REDIS_URL", if contender.delayed { &self.delayed_url } else { &self.url });
        let log = std::fs::File::create(self.folder.path().join("log")).unwrap();
        command.current_dir(&self.folder).stdout(Stdio::piped()).stderr(log);
        command
    }
}

pub fn own_worker() -> std::path::PathBuf {
    std::env::current_exe().unwrap().with_file_name("ackline-worker")
}
