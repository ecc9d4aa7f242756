//! What happens to an entry between its delivery and its start.

use std::time::Duration;

use super::engine::Engine;
use super::lane::Held;
use super::observe::verdict;
use super::report;
use crate::job::entry::RawEntry;
use crate::job::next::CRASHES_TO_SUSPECT;
use crate::job::verdict::Stop;
use crate::store::lease::Fence;
use crate::store::settlement::Settlement;

impl Engine {
    pub fn on_delivered(&mut self, lane: usize, fence: Fence, entry: RawEntry) {
        if let Some(held) = self.lanes[lane].held.get_mut(&fence.entry) {
            // A group that was made anew delivers again what is running, under the same fence.
            if held.fence == fence && !held.lost {
                return;
            }
            if let Some(run) = held.run {
                *held = Held { again: Some(entry), ..Held::new(fence, Some(run)) };
                return self.ask_to_stop(run, Stop::Lost);
            }
            // A hand-back whose reply was lost would fit the new fence too.
            self.lanes[lane].unsettled.retain(|queued| !queued.hands_back(fence));
        }
        // Suspects come one at a time, so there may be another.
        self.lanes[lane].ready |= fence.crashes() >= CRASHES_TO_SUSPECT;
        if self.shutdown.has_begun() || self.suspended {
            return self.lanes[lane].hand_back(fence);
        }
        let job = match entry.parse(self.settings.options.max_payload) {
            Ok(job) => job,
            Err(invalid) => {
                let span = report::span(&self.lanes[lane].site.queue, &invalid.id, None, 0);
                let next = invalid.into_next(&self.settings.owner.name, self.redis_now());
                self.observe(lane, None, |metrics, job| metrics.decided(job, verdict(&next), None));
                report::decision(|| span, &next);
                return self.lanes[lane].set_aside(Settlement::new(
                    fence,
                    next,
                    self.settings.rules.result_ttl,
                    false,
                ));
            }
        };
        let span = report::span_if_verbose(&self.lanes[lane].site.queue, &job);
        #[cfg(feature = "otel")]
        let job = crate::trace::join(&span, &self.lanes[lane].site.queue, job);
        let route = self.settings.routes.find(job.job_type.as_deref()).cloned();
        let rules = route.as_ref().map_or(self.settings.rules, |route| route.rules);
        let case = self.case(&job, &rules, fence, Duration::ZERO);
        let next = match (case.instead_of_start(), route) {
            (Some(next), _) => next,
            (None, None) => case.without_handler(),
            (None, Some(route)) => return self.start(lane, fence, job, route, span),
        };
        self.observe(lane, job.job_type.as_deref(), |metrics, job| {
            metrics.decided(job, verdict(&next), None)
        });
        report::decision(|| report::or_new(&span, &self.lanes[lane].site.queue, &job), &next);
        self.lanes[lane].set_aside(Settlement::new(fence, next, rules.result_ttl, job.plain));
    }
}
