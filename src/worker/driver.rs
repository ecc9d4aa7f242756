//! The loop around the engine. It turns messages into events, and actions into tasks, and never waits
//! on Redis or on a handler.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::calls::Calls;
use super::control::Control;
use super::engine::{Action, Engine, Event, PartitionId};
use super::inbox::{Exchanged, InboxSender, Message};
use super::jobs::{Job, Jobs};
use super::launch::launch_all;
use super::settings::Settings;
use super::watch::Watchers;
use crate::error::{Error, Result};
use crate::format::time::millis;
use crate::job::verdict::Ending;
use crate::store::Store;
use crate::store::queues::signs::Sign;
use crate::store::workers::exchange::Report;
use crate::store::workers::info::WorkerInfo;
use crate::store::workers::settlement::Settlement;
use crate::upkeep::{
    LayoutCheck, Lookout, MaintenanceTasks, Presence, QueueMaintenance, RetryBackoff, ServiceRunner,
};

/// The most messages that are handled before the engine takes a step.
const MAX_BATCH: usize = 1024;
const JOBS_REPORTED: usize = 20;
/// A worker with more queues tells each only of itself, or its reports would grow with their square.
const QUEUES_REPORTED: usize = 32;

pub(super) struct Driver {
    settings: Arc<Settings>,
    control: Control,
    handlers_runtime: Handle,
    engine: Engine<Job>,
    jobs: Jobs,
    calls: Calls,
    watchers: Watchers,
    lookout: Lookout,
    queues: Vec<QueueState>,
    inbox_sender: InboxSender,
    /// For the engine's next step.
    events: Vec<Event<Job>>,
    started_at: Instant,
    failure: Option<Error>,
}

struct QueueState {
    maintenance: QueueMaintenance,
    exchange_errors: RetryBackoff,
    renewal_errors: RetryBackoff,
}

/// A worker's connections, apart from those that it opens for blocking reads and heartbeats.
pub(super) struct Links {
    pub exchanges: Store,
    pub maintenance: Store,
}

impl Driver {
    pub async fn run(
        settings: Arc<Settings>,
        (control, handlers_runtime): (Control, Handle),
        (links, services): (Links, &mut ServiceRunner),
        end_at: Option<Instant>,
    ) -> Result<()> {
        let (inbox_sender, inbox) = mpsc::unbounded_channel();
        let (now, outdated) = (Instant::now(), inbox_sender.clone());
        let on_outdated = move |error| _ = outdated.send(Message::Outdated(error));
        services.start(LayoutCheck::new(
            links.maintenance.clone(),
            settings.owner.lease,
            on_outdated,
        ));
        let tasks = MaintenanceTasks {
            lease: settings.owner.lease,
            poll_interval: settings.options.poll_interval,
            keep: settings.keep,
            for_worker: true,
        };
        let lookout = tasks.start_lookout(services, &links.maintenance);
        let state = |(queue, _): &(_, _)| QueueState {
            maintenance: tasks.start(services, (&links.maintenance, &lookout), queue),
            exchange_errors: RetryBackoff::new(format!("take and settle jobs on queue {queue}")),
            renewal_errors: RetryBackoff::new(format!("renew leases on queue {queue}")),
        };
        let queues = settings.queues.iter().map(state).collect();
        // Operators see a worker by its heartbeats, so those rest for less long than the services.
        let rest = lookout.rest().unwrap_or_default() / 6;
        if !rest.is_zero() {
            let link = links.maintenance.clone();
            services.start(Presence { link, owner: settings.owner.clone() });
        }
        let driver = Self {
            queues,
            lookout,
            engine: Engine::new(now, settings.engine_config(end_at, rest)),
            jobs: Jobs::new(settings.clone(), &control.stop_notice),
            watchers: Watchers::start(&settings, &links.maintenance, &inbox_sender),
            calls: Calls::new(settings.clone(), links.exchanges, inbox_sender.clone()),
            events: Vec::new(),
            started_at: now,
            failure: None,
            settings,
            control,
            handlers_runtime,
            inbox_sender,
        };
        driver.drive(inbox).await
    }

    async fn drive(mut self, mut inbox: mpsc::UnboundedReceiver<Message>) -> Result<()> {
        let mut orders = self.control.orders();
        self.events.push(Event::Ordered(*orders.borrow_and_update()));
        let (mut batch, most) = (Vec::new(), self.engine.batch_size().min(MAX_BATCH));
        let mut alarm = std::pin::pin!(tokio::time::sleep(Duration::ZERO));
        loop {
            let now = Instant::now();
            batch.drain(..).for_each(|message| self.receive(now, message));
            let has_sent = self.step(now);
            if let Some(deadline) = self.engine.leave_by(now) {
                return self.leave(deadline).await;
            }
            if has_sent && !inbox.is_empty() {
                // So that Redis works on the exchange while the other messages are handled.
                tokio::task::yield_now().await;
            }
            let next =
                self.engine.next_deadline(now).unwrap_or(now + Duration::from_secs(1)).into();
            // An alarm that is early costs only an empty step, and most steps move it a little later.
            if next < alarm.deadline() || alarm.is_elapsed() {
                alarm.as_mut().reset(next);
            }
            tokio::select! {
                biased;
                Ok(()) = orders.changed() => self.events.push(Event::Ordered(*orders.borrow_and_update())),
                _ = inbox.recv_many(&mut batch, most) => {}
                () = &mut alarm => {}
            }
        }
    }

    /// Gives whether an exchange was sent.
    fn step(&mut self, now: Instant) -> bool {
        let (mut launches, mut has_sent) = (Vec::new(), false);
        loop {
            for action in self.engine.step(now, self.events.drain(..)) {
                match action {
                    Action::Exchange { ticket, request, settlements, resync } => {
                        self.calls.exchange(ticket, request, settlements, resync);
                        has_sent = true;
                    }
                    Action::Renew { ticket, beat } => {
                        let (partition, has_jobs) = (ticket.partition, !beat.fences.is_empty());
                        self.calls.renew(ticket, beat, &self.self_report(partition, has_jobs));
                        if has_jobs {
                            self.calls.write_logs(partition, self.jobs.unsaved_logs(partition));
                        }
                    }
                    Action::Watch { partition, interest } => self.watchers.set(partition, interest),
                    Action::Rest(partition) => {
                        let inbox_sender = self.inbox_sender.clone();
                        let wake = move || _ = inbox_sender.send(Message::Woken(partition));
                        let queue = &self.settings.queues[partition].0;
                        self.lookout.watch(queue, "heartbeat", Some(Sign::Entries), wake);
                    }
                    Action::Start { run, job } => {
                        launches.push(self.jobs.start(now, run, job, &self.inbox_sender))
                    }
                    Action::AskToStop { run, why } => self.jobs.ask_to_stop(run, why),
                    Action::Abort(run) => self.jobs.abort(run),
                    Action::GiveUp(run) => {
                        self.events
                            .extend(self.jobs.give_up(now, run).map(|end| Event::Ended(run, end)));
                    }
                    Action::Discard(partition, entry) => self.jobs.note_discarded(partition, entry),
                    Action::Survey => self.calls.survey(),
                    Action::Announce(why) => tracing::info!("taking no more jobs: {why}"),
                }
            }
            if self.events.is_empty() {
                break;
            }
        }
        launch_all(&self.handlers_runtime, launches);
        self.control.publish(now, self.engine.status(), self.settings.options.concurrency);
        has_sent
    }

    fn receive(&mut self, now: Instant, message: Message) {
        let event = match message {
            Message::Woken(partition) => Event::Woken(partition),
            Message::Promoted(partition, after) => Event::Promoted(partition, after),
            Message::Surveyed(is_empty) => Event::Surveyed(is_empty),
            Message::Exchanged(exchanged) => self.on_exchanged(now, *exchanged),
            Message::Renewed(ticket, renewal) => Event::Renewed {
                ticket,
                renewal: self.queues[ticket.partition].renewal_errors.note(*renewal),
            },
            Message::Ended(run, ending) => {
                // Nothing else drops a task but the end of the handlers' runtime.
                if matches!(ending, Ending::Forced) && !self.jobs.was_asked_to_stop(run) {
                    self.control.stop();
                }
                self.jobs
                    .end(now, run, ending)
                    .map_or(Event::Unblocked(run), |end| Event::Ended(run, end))
            }
            Message::Outdated(error) => {
                self.failure.get_or_insert(error);
                return self.control.stop();
            }
        };
        self.events.push(event);
    }

    fn on_exchanged(&mut self, now: Instant, exchanged: Exchanged) -> Event<Job> {
        let Exchanged { ticket, settlements, were_resent, was_direct, reply } = exchanged;
        let partition = ticket.partition;
        let reply =
            self.queues[partition].exchange_errors.note(reply).map(|(report, delivered)| {
                self.jobs.on_report(now, partition, &settlements, were_resent, &report);
                self.nudge_maintenance(partition, &settlements, &report);
                let direct = was_direct.then_some(report.may_keep);
                let examine = |delivered| self.jobs.examine(now, partition, delivered, direct);
                let jobs = delivered.into_iter().map(examine).collect();
                Box::new((report, jobs))
            });
        Event::Exchanged { ticket, settlements, reply }
    }

    /// Has what these settlements left to do done on time, rather than at the next tick.
    fn nudge_maintenance(
        &self,
        partition: PartitionId,
        settlements: &[Settlement],
        report: &Report,
    ) {
        let maintenance = &self.queues[partition].maintenance;
        if !settlements.is_empty() {
            maintenance.rouse();
        }
        if let Some(time) = report.timer_at {
            maintenance.run_timers_in(Duration::from_millis(time.saturating_sub(report.now)));
        }
        if report.has_posted {
            maintenance.relay_messages();
        }
        if settlements.iter().any(Settlement::has_large_output) {
            maintenance.prune_soon();
        }
    }

    /// What operators see of this worker on one queue.
    fn self_report(&self, partition: PartitionId, has_jobs: bool) -> WorkerInfo {
        let ((types, catch_all), status) = (self.settings.routes.describe(), self.engine.status());
        let all = &self.settings.queues[..];
        let queues = if all.len() > QUEUES_REPORTED { &all[partition..=partition] } else { all };
        WorkerInfo {
            name: String::new(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            queues: queues.iter().map(|(queue, _)| queue.to_string()).collect(),
            slots: self.settings.options.concurrency,
            busy: status.busy,
            taking_jobs: !status.is_suspended && !status.is_ending && !status.is_impaired,
            types,
            catch_all,
            uptime_ms: millis(self.started_at.elapsed()),
            jobs: if has_jobs {
                self.jobs.longest_runs(partition, JOBS_REPORTED)
            } else {
                Vec::new()
            },
        }
    }

    async fn leave(self, deadline: Instant) -> Result<()> {
        drop(self.watchers);
        for (partition, has_left) in self.calls.leave(deadline).await.into_iter().enumerate() {
            let (queue, jobs) = (&self.settings.queues[partition].0, self.engine.leases(partition));
            if !has_left && jobs > 0 {
                tracing::warn!(%queue, jobs, "Redis did not answer in time; these jobs run again once their leases have run out");
            }
        }
        self.failure.map_or(Ok(()), Err)
    }
}
