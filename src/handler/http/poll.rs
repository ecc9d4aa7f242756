//! The poll handler: submits a task, gets a ticket, and asks until the answer is ready.

use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use reqwest::Url;
use serde::Deserialize;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::endpoint::{Endpoint, HttpSpec};
use super::rules::{Step, Verdict};
use super::template::{Scope, Template};
use super::transport::Reply;
use super::{Fault, until_cancelled};
use crate::handler::{Context, Handler};
use crate::job::json;
use crate::job::time::{Span, show};
use crate::job::verdict::Failure;

const INTERVAL: Duration = Duration::from_secs(5);
const DEADLINE: Duration = Duration::from_mins(2);
const MAX_REQUESTS: usize = 256;
const MAX_TICKET: usize = 4096;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PollSpec {
    submit: HttpSpec,
    #[serde(default)]
    check: HttpSpec,
    /// Where the ticket is in the submit's JSON. Without it, the ticket is the `Location` header.
    ticket: Option<String>,
    first_delay: Option<Span>,
    interval: Option<Span>,
    max_interval: Option<Span>,
    deadline: Option<Span>,
    #[serde(default)]
    resume: bool,
    max_requests: Option<NonZeroU16>,
}

struct Poller {
    submit: Endpoint,
    check: Endpoint,
    ticket: Option<String>,
    /// Set if the ticket is a URL, which then has to be on this one's origin.
    follows_from: Option<Template>,
    first_delay: Duration,
    intervals: ExponentialBuilder,
    interval: Duration,
    deadline: Duration,
    resume: bool,
    /// Thousands of jobs can wait at once, and must not open thousands of connections at once.
    requests: Semaphore,
}

impl PollSpec {
    pub fn handler(&self, timeout: Duration) -> Result<Handler, Fault> {
        let poller = Arc::new(self.build(timeout)?);
        Ok(Handler::raw(move |context| {
            let poller = poller.clone();
            async move { until_cancelled(&context, poller.run(&context)).await }
        }))
    }

    fn build(&self, timeout: Duration) -> Result<Poller, Fault> {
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
        Ok(Poller {
            submit: self.submit.build(Step::Submit, None).map_err(|fault| fault.under("submit"))?,
            check: self
                .check
                .build(Step::Check, Some(&self.submit))
                .map_err(|fault| fault.under("check"))?,
            ticket: self.ticket.clone(),
            follows_from: self.submit.url.clone().filter(|_| self.check.url.is_none()),
            first_delay,
            intervals: ExponentialBuilder::new()
                .with_min_delay(interval)
                .with_max_delay(max_interval)
                .without_max_times(),
            interval,
            deadline,
            resume: self.resume,
            requests: Semaphore::new(
                self.max_requests.map_or(MAX_REQUESTS, |most| most.get().into()),
            ),
        })
    }
}

impl Poller {
    async fn run(&self, context: &Context) -> Result<Vec<u8>, Failure> {
        // The deadline covers the submit too, so that it always comes before the handler's timeout.
        let end = Instant::now() + self.deadline;
        let mut last = "the submit was not answered".to_owned();
        let work = async {
            let (ticket, wait) = Box::pin(self.obtain_ticket(context)).await?;
            "no check was answered".clone_into(&mut last);
            self.follow(context, &ticket, wait, &mut last).await
        };
        let result = timeout_at(end, work).await;
        result.unwrap_or_else(|_| {
            Err(Failure::retry(format!(
                "no answer within the deadline of {}: {last}",
                show(self.deadline)
            )))
        })
    }

    /// Gives the ticket, and how long to wait before the first check.
    async fn obtain_ticket(&self, context: &Context) -> Result<(String, Duration), Failure> {
        if self.resume
            && let Some(ticket) = context.checkpoint().await.map_err(without_spending_the_ticket)?
        {
            tracing::info!("going on with the ticket that an earlier run saved");
            return Ok((ticket, Duration::ZERO));
        }
        let reply = self.ask(&self.submit, context, None).await??;
        self.submit.judge(&reply).into_result()?;
        let ticket = match &self.ticket {
            Some(path) => {
                reply.json().and_then(|body| json::member(body, path)).and_then(json::scalar)
            }
            None => reply.location.clone(),
        };
        // The API may have taken the task, and every retry would buy it again.
        let ticket =
            ticket.filter(|ticket| (1..=MAX_TICKET).contains(&ticket.len())).ok_or_else(|| {
                let place = self
                    .ticket
                    .as_ref()
                    .map_or("a Location header".to_owned(), |path| format!("{path:?}"));
                Failure::permanent(format!(
                    "the submit's reply has no ticket in {place}: {}",
                    reply.describe()
                ))
            })?;
        if self.resume
            && let Err(error) = context.save_checkpoint(&ticket).await
        {
            tracing::warn!(
                "cannot save the ticket, so a crash would submit the task again: {error}"
            );
        }
        Ok((ticket, self.first_delay.max(reply.retry_after.unwrap_or_default())))
    }

    /// Checks until there is an answer. `last` is kept up to date with why there is none yet.
    async fn follow(
        &self,
        context: &Context,
        ticket: &str,
        mut wait: Duration,
        last: &mut String,
    ) -> Result<Vec<u8>, Failure> {
        let after_failure =
            ExponentialBuilder::new().with_min_delay(self.interval.min(Duration::from_millis(500)));
        let after_failure =
            after_failure.with_max_delay(self.interval).with_jitter().without_max_times();
        let (mut intervals, mut retries) = (self.intervals.build(), after_failure.build());
        loop {
            sleep_until(Instant::now() + wait).await;
            let reply = Box::pin(self.ask(&self.check, context, Some(ticket)))
                .await?
                .map_err(|failure| failure.message);
            let asked_for =
                reply.as_ref().ok().and_then(|reply| reply.retry_after).unwrap_or_default();
            let verdict = reply
                .as_ref()
                .map_or_else(|why| Verdict::Unclear(why.clone()), |reply| self.check.judge(reply));
            let next = match (verdict, reply) {
                (Verdict::Done, Ok(reply)) => return self.check.output(reply),
                (Verdict::Failed(failure), _) => return Err(failure),
                (Verdict::Pending, Ok(reply)) => {
                    *last = format!("the task is still pending ({})", reply.describe());
                    retries = after_failure.build();
                    intervals.next()
                }
                (Verdict::Unclear(why), _) | (_, Err(why)) => {
                    tracing::debug!(why, "a check failed, and will be repeated");
                    *last = format!("the last check failed ({why})");
                    retries.next()
                }
            };
            wait = next.unwrap_or(self.interval).max(asked_for);
        }
    }

    /// The outer error is about the job, and the inner one about the network.
    async fn ask(
        &self,
        endpoint: &Endpoint,
        context: &Context,
        ticket: Option<&str>,
    ) -> Result<Result<Reply, Failure>, Failure> {
        let _permit = self.requests.acquire().await?;
        let scope = Scope::new(context, ticket)?;
        let url = ticket
            .zip(self.follows_from.as_ref())
            .map(|(ticket, submit)| same_origin(&submit.url(&scope)?, ticket));
        let request = endpoint.request(&scope, url.transpose()?)?;
        Ok(endpoint.send(request, context).await)
    }
}

/// The check carries the handler's credentials, so the API may not send it elsewhere.
fn same_origin(submit: &Url, location: &str) -> Result<Url, Failure> {
    let url = submit.join(location).ok().filter(|url| url.origin() == submit.origin());
    url.ok_or_else(|| {
        Failure::permanent(
            "the ticket is not a URL on the submit's own scheme, host and port; set check.url",
        )
    })
}

/// A failed attempt would clear the saved ticket, and the task would be bought again.
fn without_spending_the_ticket(error: crate::Error) -> Failure {
    if error.is_transient() { Failure::snooze(INTERVAL, error) } else { error.into() }
}
