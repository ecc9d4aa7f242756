//! The scheduler, which carries calls between the workers and the queues, and checks the queues.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::faults::{Answer, Blow, Fate, Flaw, LEASE, STORM};
use super::worker::{Job, Verdict, Worker, delivery};
use crate::job::name::EntryId;
use crate::store::model::{Model, Name};
use crate::store::workers::exchange::Request;
use crate::store::workers::lease::{Beat, Release};
use crate::store::workers::settlement::Settlement;
use crate::worker::engine::events::{Action, Event, Interest, Orders, PartitionId, RunId, Ticket};
use crate::worker::engine::read_ahead::HORIZON;

/// By then every job has to have ended.
const DEADLINE: u64 = STORM + 300 * LEASE;
/// Twice the longest horizon of reading ahead, and the calls that bring a job and take it back.
const LONGEST_HOLD: u64 = 2 * HORIZON.1.as_millis() as u64 + 20;

enum Happening {
    Add(PartitionId, usize),
    Maintenance,
    Blow(Blow),
    Arrival(Name, Ticket, Call, Answer),
    Message(Name, Event<Job>),
    Return(Name, RunId),
    Alarm(Name),
}

enum Call {
    /// The exchange that follows is a call of its own.
    Resync(Vec<EntryId>, Request, Vec<Settlement>),
    Exchange(Request, Vec<Settlement>),
    Renew(Beat),
    Leave,
}

pub(super) struct World {
    /// Only the time since then matters.
    start: Instant,
    now: u64,
    agenda: BTreeMap<(u64, u64), Happening>,
    planned: u64,
    chance: Rng,
    flaw: Option<Flaw>,
    queues: Vec<Model>,
    /// For each partition.
    percent_faulty: Vec<u8>,
    workers: Vec<Worker>,
    longest_run: u64,
    to_add: usize,
}

impl World {
    pub fn new(seed: u64, flaw: Option<Flaw>) -> Self {
        let mut chance = Rng::with_seed(seed);
        let partitions = chance.usize(1..=2);
        let queue = |_| {
            let mut queue = Model::new(LEASE, (chance.u8(..4) == 0).then(|| chance.usize(1..6)));
            queue.has_no_fence = flaw == Some(Flaw::NoFence);
            queue.keeps_tokens = flaw == Some(Flaw::LastingToken);
            queue
        };
        let mut world = Self {
            queues: (0..partitions).map(queue).collect(),
            percent_faulty: (0..partitions).map(|_| [0, 5, 20, 60][chance.usize(..4)]).collect(),
            longest_run: [2, 5, 30, LEASE / 10, LEASE / 2][chance.usize(..5)],
            start: Instant::now(),
            now: 0,
            agenda: BTreeMap::new(),
            planned: 0,
            workers: Vec::new(),
            to_add: 0,
            chance: chance.fork(),
            flaw,
        };
        (0..chance.usize(2..=3)).for_each(|_| world.hire());
        let mut first_backlog = None;
        for _ in 0..chance.usize(1..=4) {
            // Only a long backlog is read directly, or ahead.
            let is_backlog = world.longest_run < LEASE / 10 && chance.u8(..4) == 0;
            let jobs = if is_backlog { chance.usize(100..250) } else { chance.usize(1..10) };
            world.to_add += 1;
            let at = chance.u64(..STORM / 2);
            first_backlog = first_backlog.or(is_backlog.then_some(at));
            world.plan(at, Happening::Add(chance.usize(..partitions), jobs));
        }
        for _ in 0..chance.usize(..5) {
            // A backlog is gone so soon that few blows would meet it by chance.
            let soon = 10 * world.longest_run;
            let aimed = first_backlog.filter(|_| chance.bool()).map(|at| at + chance.u64(..soon));
            let at = aimed.unwrap_or_else(|| chance.u64(..STORM));
            world.plan(at, Happening::Blow(Blow::draw(&mut chance)));
        }
        world.plan(0, Happening::Maintenance);
        world
    }

    /// Gives the number of steps and the time that it took.
    pub fn run(mut self) -> Result<(u64, u64), String> {
        while self.to_add > 0 || self.queues.iter().any(|queue| queue.unfinished().next().is_some())
        {
            let ((at, _), happening) = self.agenda.pop_first().unwrap();
            self.now = at;
            self.queues.iter_mut().for_each(|queue| queue.now = at);
            self.happen(happening).map_err(|why| format!("at {at} ms, {why}"))?;
            if at > DEADLINE {
                let stuck: Vec<_> = self.queues.iter().flat_map(Model::unfinished).collect();
                return Err(format!("the jobs {stuck:?} never ended"));
            }
        }
        Ok((self.planned, self.now))
    }

    fn plan(&mut self, wait: u64, happening: Happening) {
        self.planned += 1;
        self.agenda.insert((self.now + wait, self.planned), happening);
    }

    fn instant(&self) -> Instant {
        self.start + Duration::from_millis(self.now)
    }

    fn hire(&mut self) {
        let mut worker = Worker::new(self.instant(), self.queues.len(), &mut self.chance);
        worker.alarm = Some(self.now);
        self.workers.push(worker);
        self.plan(0, Happening::Alarm(self.workers.len() - 1));
    }

    fn happen(&mut self, happening: Happening) -> Verdict {
        if let Happening::Message(name, _) | Happening::Return(name, _) | Happening::Alarm(name) =
            happening
        {
            let Worker { is_gone, frozen_until, .. } = self.workers[name];
            if !is_gone && frozen_until > self.now {
                self.plan(frozen_until - self.now, happening);
            } else if !is_gone {
                return self.reach_worker(name, happening);
            }
            return Ok(());
        }
        match happening {
            Happening::Add(partition, jobs) => {
                (0..jobs).for_each(|_| self.queues[partition].add());
                self.to_add -= 1;
            }
            Happening::Blow(blow) => self.strike(blow),
            Happening::Arrival(name, ticket, call, answer) => {
                self.serve(name, ticket, call, answer)
            }
            _ => self.maintain()?,
        }
        (0..self.queues.len()).for_each(|partition| self.wake_watchers(partition));
        self.queues.iter().try_for_each(check_places)
    }

    fn strike(&mut self, blow: Blow) {
        let alive: Vec<Name> =
            (0..self.workers.len()).filter(|name| !self.workers[*name].is_gone).collect();
        let name = alive[self.chance.usize(..alive.len())];
        self.workers[name].is_disturbed.fill(true);
        match blow {
            Blow::Freeze(time) => self.workers[name].frozen_until = self.now + time,
            Blow::Kill => self.replace(name),
            Blow::Terminate => self.plan(
                0,
                Happening::Message(
                    name,
                    Event::Ordered(Orders { drain: true, ..Orders::default() }),
                ),
            ),
        }
    }

    fn replace(&mut self, name: Name) {
        self.workers[name].is_gone = true;
        self.hire();
    }

    fn maintain(&mut self) -> Verdict {
        self.plan(LEASE / 4, Happening::Maintenance);
        for name in 0..self.workers.len() {
            let has_entries =
                |id: &PartitionId| self.queues[*id].has_entry_after(EntryId::default());
            for id in Vec::from_iter(self.workers[name].resting.extract_if(.., has_entries)) {
                self.plan(0, Happening::Message(name, Event::Woken(id)));
            }
        }
        for (partition, queue) in self.queues.iter_mut().enumerate() {
            for (name, entry) in queue.taken_before(self.now.saturating_sub(LONGEST_HOLD)) {
                let worker = &self.workers[name];
                let is_well = !worker.is_gone && !worker.is_disturbed[partition];
                if is_well && !worker.has_started(partition, entry) {
                    return Err(format!("worker {name} holds entry {entry}, and does not run it"));
                }
            }
            queue.promote();
            if let Some(name) = queue
                .reclaim()
                .into_iter()
                .find(|name| !self.workers[*name].is_disturbed[partition])
            {
                return Err(format!(
                    "worker {name} lost a lease on partition {partition}, where nothing had gone wrong"
                ));
            }
        }
        Ok(())
    }

    fn wake_watchers(&mut self, partition: PartitionId) {
        for name in 0..self.workers.len() {
            let (queue, (interest, seen)) =
                (&mut self.queues[partition], &mut self.workers[name].watches[partition]);
            let is_woken = match *interest {
                Interest::Nothing => continue,
                Interest::Turn => false,
                Interest::Wake => std::mem::replace(seen, queue.line.wakes) < queue.line.wakes,
                Interest::JobsAfter(entry) => {
                    std::mem::replace(seen, queue.line.wakes) < queue.line.wakes
                        || queue.has_entry_after(entry)
                }
            };
            let call = queue.line.called.remove(&name);
            if call.is_some() || is_woken {
                *interest = Interest::Nothing;
                let wait = self.chance.u64(..3);
                let promotion = call.flatten().map(|after| Event::Promoted(partition, after));
                let event = promotion.filter(|_| !is_woken).unwrap_or(Event::Woken(partition));
                self.plan(wait, Happening::Message(name, event));
            }
        }
    }

    fn send(&mut self, name: Name, ticket: Ticket, call: Call) {
        let percent = if self.now < STORM { self.percent_faulty[ticket.partition] } else { 0 };
        let Fate { arrives, answer, is_faulty } = Fate::draw(&mut self.chance, percent);
        self.workers[name].is_disturbed[ticket.partition] |= is_faulty;
        if let Answer::Never(patience) = answer {
            let failure = match &call {
                Call::Resync(_, _, settlements) | Call::Exchange(_, settlements) => {
                    let kept = if self.flaw == Some(Flaw::DroppedSettlement) {
                        &[][..]
                    } else {
                        settlements
                    };
                    Event::Exchanged { ticket, settlements: kept.to_vec(), reply: None }
                }
                Call::Renew(_) | Call::Leave => Event::Renewed { ticket, renewal: None },
            };
            self.plan(patience, Happening::Message(name, failure));
        }
        if let Some(wait) = arrives {
            self.plan(wait, Happening::Arrival(name, ticket, call, answer));
        }
    }

    fn serve(&mut self, name: Name, ticket: Ticket, call: Call, answer: Answer) {
        let queue = &mut self.queues[ticket.partition];
        let waits = match answer {
            Answer::After(wait) => [Some(wait), None],
            Answer::Twice(first, second) => [Some(first), Some(first + second)],
            Answer::Never(_) => [None, None],
        };
        let waits = waits.into_iter().flatten();
        match call {
            Call::Resync(known, request, settlements) => {
                queue.release(name, Release::Resync(request.epoch), &known);
                if !matches!(answer, Answer::Never(_)) && !self.workers[name].is_gone {
                    self.send(name, ticket, Call::Exchange(request, settlements));
                }
            }
            Call::Exchange(request, settlements) => {
                let (report, taken) = queue.exchange(name, &request, &settlements);
                for wait in waits {
                    let jobs = taken
                        .iter()
                        .map(|taken| delivery(ticket.partition, *taken, &request, &report))
                        .collect();
                    let reply = Some(Box::new((report.clone(), jobs)));
                    let settlements = settlements.clone();
                    self.plan(
                        wait,
                        Happening::Message(name, Event::Exchanged { ticket, settlements, reply }),
                    );
                }
            }
            Call::Renew(beat) => {
                let renewal = Some(queue.renew(name, &beat));
                waits.for_each(|wait| {
                    self.plan(
                        wait,
                        Happening::Message(
                            name,
                            Event::Renewed { ticket, renewal: renewal.clone() },
                        ),
                    )
                });
            }
            Call::Leave => _ = queue.release(name, Release::Leave, &[]),
        }
    }

    fn reach_worker(&mut self, name: Name, happening: Happening) -> Verdict {
        let (now, worker) = (self.instant(), &mut self.workers[name]);
        worker.arrivals.clear();
        if let Happening::Message(_, Event::Exchanged { ticket, reply: Some(reply), .. }) =
            &happening
        {
            worker.arrivals.extend(reply.1.iter().map(|job| (ticket.partition, job.fence.entry)));
        }
        let event = match happening {
            Happening::Message(_, event) => Some(event),
            Happening::Return(_, run) => worker.end(run, self.now < STORM, &mut self.chance),
            _ => worker.alarm.take_if(|at| *at <= self.now).and(None),
        };
        let mut events = Vec::from_iter(event);
        loop {
            for action in self.workers[name].engine.step(now, events.drain(..)) {
                events.extend(self.perform(name, action)?);
            }
            if events.is_empty() {
                break;
            }
        }
        let worker = &mut self.workers[name];
        if worker.engine.leave_by(now).is_some() {
            (0..self.queues.len()).for_each(|partition| {
                self.send(name, Ticket { partition, number: 0 }, Call::Leave)
            });
            self.replace(name);
        } else if let Some(deadline) = worker.engine.next_deadline(now) {
            let wait = (deadline - now).as_nanos().div_ceil(1_000_000) as u64;
            if worker.alarm.is_none_or(|at| self.now + wait < at) {
                worker.alarm = Some(self.now + wait);
                self.plan(wait, Happening::Alarm(name));
            }
        }
        Ok(())
    }

    fn perform(&mut self, name: Name, action: Action<Job>) -> Result<Option<Event<Job>>, String> {
        let worker = &mut self.workers[name];
        match action {
            Action::Exchange { ticket, request, settlements, resync: None } => {
                self.send(name, ticket, Call::Exchange(request, settlements))
            }
            Action::Exchange { ticket, request, settlements, resync: Some(known) } => {
                self.send(name, ticket, Call::Resync(known, request, settlements))
            }
            Action::Renew { ticket, beat } => {
                worker.check_beat(ticket.partition, &beat, &self.queues)?;
                self.send(name, ticket, Call::Renew(beat));
            }
            Action::Watch { partition, interest } => {
                worker.watches[partition].0 = interest;
                self.wake_watchers(partition);
            }
            Action::Rest(partition) => _ = worker.resting.insert(partition),
            Action::Start { run, job } => {
                worker.start(run, job, self.queues[job.0].limit.is_some())?;
                let hangs = self.now < STORM && self.chance.u8(..40) == 0;
                let time = self.chance.u64(..if hangs { 4 * LEASE } else { self.longest_run });
                self.plan(time, Happening::Return(name, run));
            }
            // Some handlers stop when they are asked, some when they are forced, and some not even then.
            Action::AskToStop { run, why } => {
                worker.ask_to_stop(run, why, &self.queues)?;
                self.perhaps_return(name, run);
            }
            Action::Abort(run) => self.perhaps_return(name, run),
            Action::GiveUp(run) => return Ok(worker.give_up(run, &mut self.chance)),
            Action::Survey | Action::Announce(_) | Action::Discard(..) => {}
        }
        Ok(None)
    }

    fn perhaps_return(&mut self, name: Name, run: RunId) {
        if self.chance.bool() {
            self.plan(1, Happening::Return(name, run));
        }
    }
}

/// Each job is in the stream, is scheduled, or has ended once.
fn check_places(queue: &Model) -> Verdict {
    let mut places = queue.outcomes.clone();
    queue.unfinished().for_each(|job| places[job] += 1);
    match places.iter().position(|places| *places != 1) {
        Some(job) => Err(format!("job {job} has {} places and outcomes", places[job])),
        None => Ok(()),
    }
}
