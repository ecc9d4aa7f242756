//! A primary, its replica and some workers, each behind a proxy, and the faults that befall them.

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::jobs::{LIMIT, PER_KEY};
use crate::local::Local;
use crate::proxy::Proxy;
use crate::runs::now;

const WORKERS: usize = 6;
/// Longer than the default lease, which the workers have.
pub const LONG: Duration = Duration::from_secs(11);
const SHORT: Duration = Duration::from_secs(2);
/// How far behind the replica is when the primary dies.
const REPLICATION_LAG: Duration = Duration::from_millis(300);
/// A killed process has written its AOF to the kernel, so only a dying machine needs a sync.
const SERVER: [&str; 10] = [
    "--appendonly",
    "yes",
    "--appendfsync",
    "no",
    "--repl-diskless-sync-delay",
    "0",
    "--auto-aof-rewrite-min-size",
    "256mb",
    "--repl-backlog-size",
    "64mb",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Kill,
    Terminate,
    Freeze(Duration),
    CutLink(Duration),
    DropReply,
    Restart,
    Failover,
}

#[derive(Debug)]
pub struct Fault {
    pub kind: Kind,
    /// `None` for a fault of Redis.
    pub process: Option<usize>,
    pub from: u64,
    pub to: u64,
}

struct Worker {
    child: Child,
    process: usize,
    /// The index of the fault that it is still under.
    impaired_by: Option<usize>,
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub struct Fleet {
    pub faults: Vec<Fault>,
    pub processes: usize,
    workers: Vec<Worker>,
    leaving: Vec<Worker>,
    /// One for each worker, and then one for each producer.
    proxies: Vec<Proxy>,
    pub primary: Local,
    replica: Local,
    replication: Proxy,
    random: fastrand::Rng,
    pub folder: tempfile::TempDir,
}

impl Fleet {
    pub async fn start(seed: u64) -> Self {
        let (primary, replica) = (Local::start(&SERVER).await, Local::start(&SERVER).await);
        let (replication, mut proxies) = (Proxy::to(primary.port).await, Vec::new());
        replica.follow(replication.port()).await;
        for _ in 0..WORKERS + 2 {
            proxies.push(Proxy::to(primary.port).await);
        }
        let folder = tempfile::tempdir().unwrap();
        let config = format!(
            "[worker]\nconcurrency = 100\nmax_results = 100000000\n[queues]\nplain = {{}}\nkeyed.per_key = {PER_KEY}\nlimited.limit = {LIMIT}"
        );
        std::fs::write(folder.path().join("ackline.toml"), config).unwrap();
        let random = fastrand::Rng::with_seed(seed);
        let mut fleet = Self {
            faults: Vec::new(),
            processes: 0,
            workers: Vec::new(),
            leaving: Vec::new(),
            proxies,
            primary,
            replica,
            replication,
            random,
            folder,
        };
        fleet.workers = (0..WORKERS).map(|slot| fleet.spawn(slot)).collect();
        fleet
    }

    pub fn producer_url(&self, durable: bool) -> String {
        self.proxies[WORKERS + usize::from(durable)].url()
    }

    /// Every kind comes up in each dozen, in an order that the seed decides. Redis is restarted and
    /// failed over once in each 50 faults, and at least once.
    pub fn plan(&mut self, faults: u32) -> Vec<Kind> {
        use Kind::{CutLink, DropReply, Freeze, Kill, Terminate};
        let mut plan = Vec::new();
        while plan.len() < faults as usize {
            let mut dozen = [
                Kill,
                Kill,
                Kill,
                Kill,
                Terminate,
                Terminate,
                DropReply,
                DropReply,
                Freeze(SHORT),
                Freeze(LONG),
                CutLink(SHORT),
                CutLink(LONG),
            ];
            self.random.shuffle(&mut dozen);
            plan.extend(dozen);
        }
        plan.truncate(faults as usize);
        let period = plan.len().min(50);
        for chunk in plan.chunks_exact_mut(period) {
            chunk[period - 3..period - 1].copy_from_slice(&[Kind::Restart, Kind::Failover]);
        }
        plan
    }

    fn spawn(&mut self, slot: usize) -> Worker {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["worker", "--log", "off", "--redis", &self.proxies[slot].url()]).env_clear();
        command
            .env("FAULT_RUN_RECORD", self.processes.to_string())
            .current_dir(&self.folder)
            .stdin(Stdio::null());
        self.processes += 1;
        Worker { child: command.spawn().unwrap(), process: self.processes - 1, impaired_by: None }
    }

    pub async fn inflict(&mut self, kind: Kind) {
        self.mend(now());
        let well: Vec<usize> =
            (0..WORKERS).filter(|slot| self.workers[*slot].impaired_by.is_none()).collect();
        let slot =
            self.random.choice(well).expect("a dozen faults impair fewer workers than there are");
        let (from, mut process) = (now(), Some(self.workers[slot].process));
        let mut lasts = Duration::ZERO;
        match kind {
            Kind::Kill => {
                _ = self.workers[slot].child.kill();
                self.workers[slot] = self.spawn(slot);
            }
            Kind::Terminate => {
                self.signal(slot, Signal::TERM);
                let heir = self.spawn(slot);
                self.leaving.push(std::mem::replace(&mut self.workers[slot], heir));
            }
            Kind::Freeze(time) | Kind::CutLink(time) => {
                (lasts, self.workers[slot].impaired_by) = (time, Some(self.faults.len()));
                if let Kind::Freeze(_) = kind {
                    self.signal(slot, Signal::STOP)
                } else {
                    self.proxies[slot].freeze(true)
                }
            }
            Kind::DropReply => {
                self.proxies[slot].drop_reply_to("succeeded");
                self.proxies[WORKERS + slot % 2].drop_reply_to("token_ttl");
            }
            Kind::Restart => {
                process = None;
                self.primary.restart().await;
            }
            Kind::Failover => return self.fail_over().await,
        }
        self.faults.push(Fault { kind, process, from, to: now() + lasts.as_micros() as u64 });
    }

    /// A failover to a replica that is still syncing would lose far more than its lag.
    pub async fn prepare_for(&mut self, kind: Kind) {
        if kind == Kind::Failover {
            self.replica.in_step().await;
        }
    }

    async fn fail_over(&mut self) {
        let written = async |server: &Local| {
            server
                .call::<Vec<redis::Value>>("ROLE")
                .await
                .iter()
                .rev()
                .find_map(|part| redis::from_redis_value_ref::<u64>(part).ok())
        };
        let from = now();
        let offset = written(&self.primary).await;
        crate::until("the replica to catch up", async || written(&self.replica).await >= offset)
            .await;
        self.replication.freeze(true);
        tokio::time::sleep(REPLICATION_LAG).await;
        self.primary.kill();
        self.replication.point_at(None);
        self.replica.call::<()>(&["REPLICAOF", "NO", "ONE"]).await;
        self.primary = std::mem::replace(&mut self.replica, Local::start(&SERVER).await);
        for proxy in self.proxies.iter().chain([&self.replication]) {
            proxy.point_at(Some(self.primary.port));
        }
        self.replication.freeze(false);
        self.faults.push(Fault { kind: Kind::Failover, process: None, from, to: now() });
        self.replica.call::<()>(("REPLICAOF", "127.0.0.1", self.replication.port())).await;
    }

    /// Ends the freezes and cuts that are over by `time`.
    fn mend(&mut self, time: u64) {
        for slot in 0..WORKERS {
            if let Some(fault) =
                self.workers[slot].impaired_by.take_if(|fault| self.faults[*fault].to <= time)
            {
                self.signal(slot, Signal::CONT);
                self.proxies[slot].freeze(false);
                self.faults[fault].to = now();
            }
        }
    }

    pub async fn heal(&mut self) {
        while self.workers.iter().any(|worker| worker.impaired_by.is_some()) {
            tokio::time::sleep(Duration::from_millis(100)).await;
            self.mend(now());
        }
    }

    /// Gives how many had exited without being told to, or with an error.
    pub fn stop_workers(&mut self) -> usize {
        let running =
            self.workers.drain(..).filter_map(|mut worker| worker.child.try_wait().unwrap());
        let leaving =
            self.leaving.drain(..).filter_map(|mut worker| worker.child.try_wait().unwrap());
        running.count() + leaving.filter(|status| !status.success()).count()
    }

    fn signal(&self, slot: usize, signal: Signal) {
        kill_process(Pid::from_child(&self.workers[slot].child), signal).unwrap();
    }
}
