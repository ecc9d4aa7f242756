//! The workers and relays of a run, and the series of faults.

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::database::Database;
use crate::jobs::{DEBOUNCED, LIMIT, PER_KEY, QUICK};
use crate::outbox::command as outbox;
use crate::runs::now;
use crate::servers::{Servers, Topology};

/// The first of these are the relays, and the next have only the queue of quick jobs.
const WORKERS: usize = 10;
const RELAYS: usize = 2;
const QUICK_WORKERS: usize = 2;
/// Longer than the default lease, which the workers have.
pub const LONG: Duration = Duration::from_secs(11);
const SHORT: Duration = Duration::from_secs(2);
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
    /// Their clients are the workers, and then the producers.
    pub servers: Servers,
    pub database: Database,
    random: fastrand::Rng,
    pub folder: tempfile::TempDir,
}

impl Fleet {
    pub async fn start(seed: u64, topology: Topology) -> Self {
        let servers = Servers::start(topology, WORKERS + 2).await;
        let (folder, database) = (tempfile::tempdir().unwrap(), Database::start("postgres").await);
        assert!(outbox(&["install"], &database.url()).output().unwrap().status.success());
        let kept = "max_results = 200000\ndedup_ttl = '2m'";
        let config = format!(
            "[worker]\nconcurrency = 100\n{kept}\n[queues]\nplain = {{}}\nchildren = {{}}\nranked = {{}}\n{DEBOUNCED} = {{}}\nordered = {{ ordered = true, per_key_rate = '50/s', hold = 'key' }}\nkeyed.per_key = {PER_KEY}\nlimited.limit = {LIMIT}\n[handlers.{}]\npool = [{:?}, 'pool']",
            crate::pool::TYPE,
            std::env::current_exe().unwrap(),
        );
        std::fs::write(folder.path().join("ackline.toml"), config).unwrap();
        let config = format!("[worker]\nconcurrency = 3\n{kept}\n[queues.{QUICK}]");
        std::fs::write(folder.path().join("quick.toml"), config).unwrap();
        let random = fastrand::Rng::with_seed(seed);
        let mut fleet = Self {
            faults: Vec::new(),
            processes: 0,
            workers: Vec::new(),
            leaving: Vec::new(),
            servers,
            database,
            random,
            folder,
        };
        fleet.workers = (0..WORKERS).map(|slot| fleet.spawn(slot)).collect();
        fleet
    }

    pub fn producer_url(&self, index: usize) -> String {
        self.servers.url(WORKERS + index)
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
        // Only a single server's clients have proxies, and the others would not wait for a restart.
        let feasible = |kind| match (kind, self.servers.topology) {
            (_, Topology::Single) => kind,
            (CutLink(time), _) => Freeze(time),
            (Kind::Restart, _) => Kill,
            _ => kind,
        };
        plan.into_iter().map(feasible).collect()
    }

    fn spawn(&mut self, slot: usize) -> Worker {
        let mut command = if slot < RELAYS {
            outbox(&["run", "--wait-for-replicas", "1"], &self.database.url())
        } else {
            let config = if slot < RELAYS + QUICK_WORKERS { "quick.toml" } else { "ackline.toml" };
            let mut command = Command::new(std::env::current_exe().unwrap());
            command.args(["worker", "--config", config]).env_clear();
            command
        };
        command
            .args(["--log", "warn", "--redis", &self.servers.url(slot)])
            .env("FAULT_RUN_RECORD", self.processes.to_string())
            .env("TMPDIR", self.folder.path())
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .stderr(
                std::fs::File::create(self.folder.path().join(format!("{}.log", self.processes)))
                    .unwrap(),
            );
        self.processes += 1;
        Worker { child: command.spawn().unwrap(), process: self.processes - 1, impaired_by: None }
    }

    pub async fn inflict(&mut self, kind: Kind) {
        self.mend();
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
                    self.servers.cut_link(slot, true)
                }
            }
            Kind::DropReply => {
                let request = if slot < RELAYS { "ackline.priority" } else { "succeeded" };
                self.servers.drop_replies(slot, request, WORKERS + slot % 2).await;
            }
            Kind::Restart => {
                process = None;
                self.servers.primaries[0].restart().await;
            }
            Kind::Failover => {
                process = None;
                self.servers.fail_over().await;
            }
        }
        self.faults.push(Fault { kind, process, from, to: now() + lasts.as_micros() as u64 });
    }

    /// A failover to a replica that is still syncing would lose far more than its lag.
    pub async fn prepare_for(&mut self, kind: Kind) {
        if kind == Kind::Failover {
            self.servers.replicas_in_step().await;
        }
    }

    /// Ends the freezes and cuts that are over.
    pub fn mend(&mut self) {
        let time = now();
        for slot in 0..WORKERS {
            if let Some(fault) =
                self.workers[slot].impaired_by.take_if(|fault| self.faults[*fault].to <= time)
            {
                self.signal(slot, Signal::CONT);
                self.servers.cut_link(slot, false);
                self.faults[fault].to = now();
            }
        }
    }

    pub async fn heal(&mut self) {
        while self.workers.iter().any(|worker| worker.impaired_by.is_some()) {
            tokio::time::sleep(Duration::from_millis(100)).await;
            self.mend();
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
