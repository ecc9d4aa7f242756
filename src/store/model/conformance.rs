//! Makes the same seeded calls on the model and on the scripts, and compares every reply.

use std::collections::BTreeMap;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use fastrand::Rng;

use super::{Holder, Model, Name};
use crate::job::entry::Entry;
use crate::job::name::{EntryId, Queue};
use crate::job::next::{Due, Next};
use crate::job::outcome::Draft;
use crate::job::record::Record;
use crate::job::state::State;
use crate::store::fence::Fence;
use crate::store::retention::prune::Retention;
use crate::store::workers::exchange::{Consumer, Fetch, Report, Request, Suspects, Take, Token};
use crate::store::workers::lease::{Beat, Owner, Release};
use crate::store::workers::settlement::Settlement;
use crate::store::{Redis, Store};

/// No lease runs out unless a case backdates it.
const LEASE: u64 = 3_600_000;
const WORKERS: usize = 4;

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

async fn start_redis() -> (Server, Store) {
    let program = std::env::var("ACKLINE_REDIS_PROGRAM").unwrap_or_else(|_| {
        let found = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/find-redis"))
            .arg("--program")
            .output();
        String::from_utf8(found.unwrap().stdout).unwrap().trim().replacen("program ", "", 1)
    });
    let port = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
        .to_string();
    let options = ["--bind", "127.0.0.1", "--port", &port, "--save", ""];
    let server = Server(Command::new(program).args(options).stdout(Stdio::null()).spawn().unwrap());
    let store = Store::new(&Redis::new(format!("redis://127.0.0.1:{port}"))).unwrap();
    Store::patiently(|| store.check_server()).await.unwrap();
    (server, store.dedicated())
}

struct Case {
    store: Store,
    queue: Queue,
    model: Model,
    chance: Rng,
    /// For each entry of the model that was delivered, its id in Redis and its job.
    real: BTreeMap<EntryId, (EntryId, Entry)>,
    /// What each worker was given and has not settled, whether or not it still holds that.
    given: [BTreeMap<EntryId, Fence>; WORKERS],
    epochs: [u64; WORKERS],
    /// How many exchanges each worker has sent, and the one that last gave it each entry.
    sent: [u64; WORKERS],
    taken_in: BTreeMap<(Name, EntryId), u64>,
}

fn owner(worker: Name) -> Owner {
    Owner { name: format!("w{worker}").into(), lease: Duration::from_millis(LEASE) }
}

impl Case {
    async fn redis<T: redis::FromRedisValue>(&self, words: impl redis::ToRedisArgs) -> T {
        self.store.query(redis::Cmd::new().arg(words), "").await.unwrap()
    }

    fn in_redis(&self, fence: Fence) -> Fence {
        Fence { entry: self.real[&fence.entry].0, ..fence }
    }

    fn sorted_in_redis(&self, entries: &[EntryId]) -> Vec<EntryId> {
        sorted(entries.iter().map(|entry| self.real[entry].0).collect())
    }

    async fn add(&mut self) {
        for _ in 0..self.chance.usize(1..12) {
            let add = (
                "XADD",
                self.store.keys.stream(&self.queue),
                "*",
                "payload",
                self.model.outcomes.len(),
            );
            self.redis::<()>(add).await;
            self.model.add();
        }
    }

    /// The same settlements, for the model and for Redis.
    fn settlements(&mut self, worker: Name) -> (Vec<Settlement>, Vec<Settlement>) {
        let ending: Vec<_> =
            self.given[worker].extract_if(.., |_, _| self.chance.u8(..3) == 0).collect();
        let settle = |(entry, fence): (EntryId, Fence)| {
            let (job, record) = (&self.real[&entry].1, Record::default());
            let next = match self.chance.u8(..5) {
                0 => Next::HandBack,
                1 => Next::Park { due: Due::At(1), record },
                2 => Next::Finish {
                    outcome: Draft::new((job.id.clone(), Default::default()), State::Dead, "w", 1),
                    record,
                },
                _ => Next::Finish {
                    outcome: Draft::new(
                        (job.id.clone(), Default::default()),
                        State::Succeeded,
                        "w",
                        1,
                    ),
                    record,
                },
            };
            let settle = |fence| Settlement::new(fence, next.clone(), None, Some(job), 0);
            (settle(fence), settle(self.in_redis(fence)))
        };
        ending.into_iter().map(settle).unzip()
    }

    fn request(&mut self, worker: Name) -> Request {
        let chance = &mut self.chance;
        let (want, running) = (chance.usize(1..14), chance.usize(..2));
        let suspects = Suspects { running, group: (running > 0).then(|| chance.u32(1..4)) };
        let suspects = (chance.u8(..5) > 0).then_some(suspects);
        let take = match chance.u8(..10) {
            0 => Take::Nothing,
            1 => Take::LeaveLine,
            2 => Take::Direct(want),
            _ => Take::Fetch(Fetch {
                want,
                ahead: chance.usize(..2) * chance.usize(..30),
                max_bytes: 1 << 20,
                step: chance.usize(1..9),
                suspects,
                asks_to_read: chance.bool(),
            }),
        };
        Request {
            epoch: self.epoch(worker),
            take,
            is_in_line: self.chance.bool(),
            ..Request::default()
        }
    }

    /// Now and then that of a call which arrives late.
    fn epoch(&mut self, worker: Name) -> u64 {
        self.epochs[worker].saturating_sub((self.chance.u8(..10) == 0).into())
    }

    async fn exchange(&mut self, worker: Name) {
        let (for_model, for_redis) = self.settlements(worker);
        self.sent[worker] += 1;
        let taken_in = for_model.iter().map(|it| self.taken_in[&(worker, it.fence.entry)]).min();
        let token = Token { number: self.sent[worker], taken_in: taken_in.unwrap_or(0) };
        let request = Request { token: Some(token), ..self.request(worker) };
        let consumer = Consumer {
            name: owner(worker).name,
            queue: self.queue.clone(),
            serves: [].into(),
            expects_limits: false,
            max_payload: 1 << 20,
            keep: Retention::default(),
        };
        let (expected, taken) = self.model.exchange(worker, &request, &for_model);
        let (report, delivered) =
            self.store.exchange(&consumer, &request, &for_redis).await.unwrap();
        let comparable = |report: Report, refused| Report {
            now: 0,
            timer_at: None,
            refused,
            drained_at: report.drained_at.map(|_| EntryId::default()),
            ..report
        };
        let refused = (self.sorted_in_redis(&expected.refused), sorted(report.refused.clone()));
        assert_eq!(comparable(report, refused.1), comparable(expected, refused.0), "{request:?}");
        assert_eq!(delivered.len(), taken.len(), "{request:?}");
        for (taken, real) in taken.into_iter().zip(delivered) {
            let found = (
                real.entry.get("payload").unwrap(),
                real.fence.deliveries,
                real.group,
                !real.entry.needs_admission(),
            );
            assert_eq!(
                found,
                (
                    taken.job.to_string().as_bytes(),
                    taken.fence.deliveries,
                    taken.group,
                    taken.is_plain
                )
            );
            self.real.insert(
                taken.fence.entry,
                (real.fence.entry, real.entry.parse(1 << 20).ok().unwrap()),
            );
            self.taken_in.insert((worker, taken.fence.entry), token.number);
            self.given[worker].insert(taken.fence.entry, taken.fence);
        }
    }

    async fn renew(&mut self, worker: Name) {
        let fences = self.given[worker].values().copied().collect();
        let beat = Beat {
            fences,
            has_room: self.chance.bool(),
            is_in_line: self.chance.bool(),
            ..Beat::default()
        };
        let real = Beat {
            fences: beat.fences.iter().map(|fence| self.in_redis(*fence)).collect(),
            ..beat.clone()
        };
        let mut expected = self.model.renew(worker, &beat);
        expected.lost = self.sorted_in_redis(&expected.lost);
        assert_eq!(
            self.store.renew(&self.queue, &owner(worker), &real, "{}").await.unwrap(),
            expected
        );
    }

    async fn release(&mut self, worker: Name) {
        self.epochs[worker] += 1;
        let known: Vec<EntryId> =
            self.given[worker].keys().copied().filter(|_| self.chance.bool()).collect();
        let (how, known) = match self.chance.u8(..4) {
            0 => (Release::Leave, Vec::new()),
            _ => (Release::Resync(self.epoch(worker).saturating_sub(self.chance.u64(..2))), known),
        };
        let released = self
            .store
            .release(&self.queue, &owner(worker), how, &self.sorted_in_redis(&known))
            .await;
        assert_eq!(released.unwrap(), self.model.release(worker, how, &known) as u64);
    }

    /// Lets a worker's leases run out.
    async fn crash(&mut self, worker: Name) {
        let (stream, lease) = (self.store.keys.stream(&self.queue), owner(worker).lease);
        for entry in self.model.held_by(Holder::Worker(worker)).collect::<Vec<_>>() {
            self.model.stream.get_mut(&entry).unwrap().renewed_at = 0;
            let claim =
                ("XCLAIM", &stream, "workers", &*owner(worker).name, 0, self.real[&entry].0);
            self.redis::<()>((claim, "IDLE", 2 * LEASE, "JUSTID")).await;
        }
        let (state, now) = (
            self.store.keys.of(&self.queue, "runtime"),
            self.store.now(&self.queue).await.unwrap(),
        );
        self.redis::<()>(("HSET", state, "calm_until", 0, "pulse", now)).await;
        let reclaimed = self.store.reclaim(&self.queue, lease).await.unwrap();
        assert_eq!(reclaimed.jobs.len(), self.model.reclaim().len());
    }

    async fn compare_counts(&self) {
        let counts = self.store.counts(&self.queue).await.unwrap();
        let found =
            (counts.running, counts.unfinished(), counts.total("succeeded") + counts.total("dead"));
        let ended = self.model.outcomes.iter().sum::<u32>().into();
        assert_eq!(
            found,
            (self.model.running() as u64, self.model.unfinished().count() as u64, ended)
        );
    }
}

fn sorted(mut entries: Vec<EntryId>) -> Vec<EntryId> {
    entries.sort_unstable();
    entries
}

#[tokio::test]
async fn the_model_answers_as_the_scripts_do() {
    let (_server, store) = start_redis().await;
    for seed in 0..40 {
        println!("seed {seed}");
        let mut chance = Rng::with_seed(seed);
        let (queue, limit) = (
            Queue::new(&format!("q{seed}")).unwrap(),
            (seed % 3 == 0).then(|| chance.usize(1..20)),
        );
        let model = Model { now: LEASE, ..Model::new(LEASE, limit) };
        let (store, real, given, epochs) =
            (store.clone(), BTreeMap::new(), Default::default(), [0; WORKERS]);
        let (sent, taken_in) = Default::default();
        let mut case = Case { store, queue, model, chance, real, given, epochs, sent, taken_in };
        case.redis::<()>((
            "XGROUP",
            "CREATE",
            case.store.keys.stream(&case.queue),
            "workers",
            0,
            "MKSTREAM",
        ))
        .await;
        if let Some(limit) = limit {
            let config = case.store.keys.of(&case.queue, "config");
            case.redis::<()>(("HSET", config, "limits", format!(r#"{{"limit":{limit}}}"#))).await;
        }
        for _ in 0..200 {
            let worker = case.chance.usize(..WORKERS);
            match case.chance.u8(..20) {
                0..2 => case.add().await,
                2..4 => case.renew(worker).await,
                4 => case.release(worker).await,
                5 => assert_eq!(
                    case.store.run_timers(&case.queue, &[]).await.unwrap().promoted,
                    case.model.promote() as u64
                ),
                6..11 => case.crash(worker).await,
                _ => case.exchange(worker).await,
            }
            case.compare_counts().await;
        }
    }
}
