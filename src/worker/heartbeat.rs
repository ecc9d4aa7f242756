//! Renews the leases, on a connection of its own, and learns which jobs are lost or cancelled.

use std::time::Duration;

use tokio::time::Instant;

use super::engine::{Engine, Event};
use super::lane::Lane;
use super::settings::Settings;
use crate::error::{Error, ErrorKind, Result};
use crate::job::time::millis;
use crate::job::verdict::Stop;
use crate::store::Store;
use crate::store::lease::Fence;
use crate::store::workers::WorkerInfo;
use crate::upkeep::Trouble;

const LONGEST_INTERVAL: Duration = Duration::from_secs(2);
/// Beats between two looks at the layout's version.
const LAYOUT_EVERY: u32 = 5;
const JOBS_REPORTED: usize = 20;

pub(super) struct Heartbeat {
    /// `None` while a beat is in flight.
    pub due: Option<Instant>,
    /// Whether the last beat got through.
    pub answered: bool,
    interval: Duration,
    link: Store,
    trouble: Trouble,
    beats: u32,
    since: Instant,
}

pub(super) struct Beaten {
    began: Instant,
    /// For each lane.
    stops: Vec<Result<Vec<(Fence, Stop)>>>,
    /// A newer Ackline has migrated the data to a layout that this one cannot work with.
    outdated: Option<Error>,
}

impl Heartbeat {
    pub fn new(settings: &Settings) -> Self {
        let lease = settings.owner.lease;
        Self {
            due: Some(Instant::now()),
            interval: (lease / 4).min(LONGEST_INTERVAL),
            // A dead connection must be noticed, and replaced, well within the lease.
            link: settings
                .store
                .dedicated()
                .with_timeout((lease / 4).clamp(Duration::from_millis(250), LONGEST_INTERVAL)),
            trouble: Trouble::new("renew leases"),
            beats: 0,
            since: Instant::now(),
            answered: false,
        }
    }
}

impl Engine {
    pub fn beat(&mut self, now: Instant) {
        if self.heartbeat.due.take_if(|due| *due <= now).is_none() {
            return;
        }
        // In case a blocking read has died without a sound.
        self.wake_all();
        self.heartbeat.beats = (self.heartbeat.beats + 1) % LAYOUT_EVERY;
        let check_layout = self.heartbeat.beats == 0;
        let each = |(index, lane): (usize, &Lane)| {
            (lane.site.clone(), lane.fences().collect(), self.self_report(index))
        };
        let held: Vec<_> = self.lanes.iter().enumerate().map(each).collect();
        let (link, owner) = (self.heartbeat.link.clone(), self.settings.owner.clone());
        self.spawn(async move {
            let mut stops = Vec::new();
            for (site, fences, report) in held {
                let renewed = link.renew(&site.queue, &owner, fences, &report).await;
                let unreachable = renewed.as_ref().is_err_and(Error::is_transient);
                stops.push(renewed);
                if unreachable {
                    return Event::Beaten(Beaten { began: now, stops, outdated: None });
                }
            }
            let layout = if check_layout { link.check_layout().await.err() } else { None };
            let outdated = layout.filter(|error| error.kind() == ErrorKind::Incompatible);
            Event::Beaten(Beaten { began: now, stops, outdated })
        });
    }

    /// What operators see of this worker on one queue.
    fn self_report(&self, lane: usize) -> WorkerInfo {
        let (types, catch_all) = self.settings.routes.describe();
        WorkerInfo {
            name: String::new(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            queues: self.settings.queues.iter().map(|(queue, _)| queue.to_string()).collect(),
            slots: self.settings.options.concurrency,
            busy: self.runs.len(),
            taking_jobs: !self.suspended && !self.shutdown.has_begun(),
            types,
            catch_all,
            uptime_ms: millis(self.heartbeat.since.elapsed()),
            jobs: self.longest_runs(lane, JOBS_REPORTED),
        }
    }

    pub fn on_beaten(&mut self, Beaten { began, stops, outdated }: Beaten) {
        let heartbeat = &mut self.heartbeat;
        heartbeat.answered = stops.iter().all(Result::is_ok);
        let next = began + heartbeat.interval;
        heartbeat.due = Some(match stops.iter().find_map(|lane| lane.as_ref().err()) {
            Some(error) => next.min(Instant::now() + heartbeat.trouble.failed(error)),
            None => {
                heartbeat.trouble.succeeded();
                next
            }
        });
        for (lane, fences) in stops.into_iter().enumerate() {
            for (fence, why) in fences.unwrap_or_default() {
                self.on_stop(lane, fence, why);
            }
        }
        if let Some(error) = outdated {
            self.fail(error);
        }
    }

    fn on_stop(&mut self, lane: usize, fence: Fence, why: Stop) {
        // A job that was settled while the beat was in flight is reported too, and is gone from here.
        let Some(held) =
            self.lanes[lane].held.get_mut(&fence.entry).filter(|held| held.fence == fence)
        else {
            return;
        };
        held.lost |= why == Stop::Lost;
        if let Some(run) = held.run {
            self.ask_to_stop(run, why);
        }
    }
}
