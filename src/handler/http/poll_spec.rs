//! A poll handler as the config file declares it.

use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

use backon::ExponentialBuilder;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Semaphore;

use super::Fault;
use super::poll::{INTERVAL, Poller, Timing};
use super::rules::Step;
use super::shapes::OneOrMany;
use super::spec::HttpSpec;
use super::task::TicketPlace;
use crate::format::time::{Span, show};
use crate::handler::Handler;

const DEADLINE: Duration = Duration::from_mins(2);
const MAX_REQUESTS: usize = 256;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PollSpec {
    /// The request that starts the task.
    submit: HttpSpec,
    /// The request that asks how the task stands. Without a url, it goes to the ticket.
    #[serde(default)]
    check: HttpSpec,
    /// A last request, for the result of a finished task.
    result: Option<HttpSpec>,
    /// The request that stops the task when its job is cancelled. Without a url, it deletes the check's.
    cancel: Option<HttpSpec>,
    /// Where the ticket is in the submit's JSON.
    ticket: Option<String>,
    /// The header that has the ticket, or a list of which the first that is there counts. Default: Location.
    ticket_header: Option<OneOrMany<String>>,
    /// Where the result's URL is in the last check's JSON.
    result_url: Option<String>,
    /// The wait before the first check. Default: interval.
    first_delay: Option<Span>,
    /// The first wait between checks. Default: 5s.
    interval: Option<Span>,
    /// The wait between checks doubles up to this. Default: interval.
    max_interval: Option<Span>,
    /// How long one run may take before it is retried. Default: 2m.
    deadline: Option<Span>,
    /// Save the ticket, so that the task survives a crash or a deploy.
    #[serde(default)]
    resume: bool,
    /// How many requests the handler has open at once, in one worker. Default: 256.
    max_requests: Option<NonZeroU16>,
}

impl PollSpec {
    pub fn handler(&self, timeout: Duration) -> Result<Handler, Fault> {
        let poller = Arc::new(self.build(timeout)?);
        Ok(Handler::raw(move |context| {
            let poller = poller.clone();
            async move { poller.run(&context).await }
        }))
    }

    pub(super) fn build(&self, timeout: Duration) -> Result<Poller, Fault> {
        let timing = self.timing(timeout)?;
        let build = |key, spec: &HttpSpec, step| spec.build(step).map_err(|fault| fault.under(key));
        let check = self.check.after(&self.submit, false);
        // Without a URL of its own, the check is on the submit's origin.
        let located_check =
            HttpSpec { url: check.url.clone().or(self.submit.url.clone()), ..check.clone() };
        let fetches_result = self.result.is_some() || self.result_url.is_some();
        if fetches_result && self.check.output.is_some() {
            return Err(Fault::at("output", "the output comes from the result; move this there")
                .under("check"));
        }
        let default_result = HttpSpec { output: check.output.clone(), ..HttpSpec::default() };
        let result = self.result.as_ref().unwrap_or(&default_result).after(&located_check, true);
        let cancel = self.cancel.as_ref().map(|cancel| cancel.after(&located_check, true));
        Ok(Poller {
            submit: build("submit", &self.submit, Step::Submit)?,
            check: build("check", &check, Step::Check)?,
            result: build("result", &result, Step::Result)?,
            result_elsewhere: result.build_anonymous().map_err(|fault| fault.under("result"))?,
            cancel: cancel.map(|cancel| build("cancel", &cancel, Step::Cancel)).transpose()?,
            ticket: self.ticket_place()?,
            result_url: self.result_url.clone(),
            fetches_result,
            timing,
            resume: self.resume,
            requests: Semaphore::new(
                self.max_requests.map_or(MAX_REQUESTS, |most| most.get().into()),
            ),
        })
    }

    fn ticket_place(&self) -> Result<TicketPlace, Fault> {
        match (&self.ticket, self.ticket_header.as_ref().map(OneOrMany::all)) {
            (Some(_), Some(_)) => Err(Fault::at("ticket_header", "give either this or ticket")),
            (Some(path), None) => Ok(TicketPlace::Body(path.clone())),
            (None, None) => Ok(TicketPlace::Headers(vec!["Location".to_owned()])),
            (None, Some(names)) => {
                let is_name = |name: &String| reqwest::header::HeaderName::try_from(name).is_ok();
                match !names.is_empty() && names.iter().all(is_name) {
                    true => Ok(TicketPlace::Headers(names.to_vec())),
                    false => Err(Fault::at("ticket_header", "expected the name of a header")),
                }
            }
        }
    }

    fn timing(&self, timeout: Duration) -> Result<Timing, Fault> {
        let or = |span: Option<Span>, default| span.map_or(default, |span| span.0);
        let (interval, deadline) = (or(self.interval, INTERVAL), or(self.deadline, DEADLINE));
        let (first_delay, max_interval) =
            (or(self.first_delay, interval), or(self.max_interval, interval));
        let too_long = format!(
            "the deadline ({}) must be shorter than the handler's timeout ({}), or a slow task would \
             be reported as a timeout. Raise timeout, or lower deadline",
            show(deadline),
            show(timeout)
        );
        let checks = [
            (deadline < timeout, "deadline", too_long.as_str()),
            (!interval.is_zero(), "interval", "must be more than 0"),
            (max_interval >= interval, "max_interval", "must be at least the interval"),
            (
                first_delay < deadline,
                "first_delay",
                "the first check must come before the deadline",
            ),
        ];
        if let Some((_, key, why)) = checks.into_iter().find(|(passes, ..)| !passes) {
            return Err(Fault::at(key, why));
        }
        let intervals =
            ExponentialBuilder::new().with_min_delay(interval).with_max_delay(max_interval);
        Ok(Timing { first_delay, interval, intervals: intervals.without_max_times(), deadline })
    }
}
