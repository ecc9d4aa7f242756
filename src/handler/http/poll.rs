//! The poll handler: submits a task, gets a ticket, and asks until the answer is ready.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use reqwest::{StatusCode, Url};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::endpoint::Endpoint;
use super::reply::Reply;
use super::rules::Verdict;
use super::task::{Task, TicketPlace};
use super::template::Scope;
use super::transport::stopped;
use super::until_cancelled;
use crate::format::json;
use crate::format::time::show;
use crate::handler::Context;
use crate::job::log::LogLevel;
use crate::job::verdict::{Failure, Stop};

pub(super) const INTERVAL: Duration = Duration::from_secs(5);
const MAX_REDIRECTS: usize = 5;

pub(super) struct Poller {
    pub submit: Endpoint,
    pub check: Endpoint,
    pub result: Endpoint,
    pub result_elsewhere: Endpoint,
    pub cancel: Option<Endpoint>,
    pub ticket: TicketPlace,
    pub result_url: Option<String>,
    /// Otherwise the last check has the result, unless it redirects.
    pub fetches_result: bool,
    pub timing: Timing,
    pub resume: bool,
    /// Thousands of jobs can wait at once, and must not open thousands of connections at once.
    pub requests: Semaphore,
}

pub(super) struct Timing {
    pub first_delay: Duration,
    pub interval: Duration,
    pub intervals: ExponentialBuilder,
    pub deadline: Duration,
}

/// One run of one job.
struct Polling<'a> {
    poller: &'a Poller,
    context: &'a Context,
    /// From when the API has accepted it until it has ended.
    task: Option<Task>,
    /// The task is from an earlier run that was refused with 401, and the API may have forgotten it since.
    may_be_stale: bool,
    /// Why there is no answer yet.
    last: String,
    /// The credentials of the submit, which a later reply may echo.
    credentials: Vec<String>,
}

impl Poller {
    pub async fn run(&self, context: &Context) -> Result<Vec<u8>, Failure> {
        let last = "the submit was not answered".to_owned();
        let mut run = Polling {
            poller: self,
            context,
            task: None,
            may_be_stale: false,
            last,
            credentials: Vec::new(),
        };
        // The deadline covers the submit too, so that it always comes before the handler's timeout.
        let result = timeout_at(Instant::now() + self.timing.deadline, run.work()).await;
        if let Some(cancel) =
            self.cancel.as_ref().filter(|_| run.task.is_some() && run.is_cancelled())
        {
            Box::pin(run.cancel(cancel)).await;
        }
        result.unwrap_or_else(|_| {
            let deadline = show(self.timing.deadline);
            Err(Failure::retry(format!(
                "no answer within the deadline of {deadline}: {}",
                run.last
            )))
        })
    }
}

impl Polling<'_> {
    fn is_cancelled(&self) -> bool {
        self.context.attempt.why_stopped.get() == Some(&Stop::Cancelled)
    }

    async fn work(&mut self) -> Result<Vec<u8>, Failure> {
        let Self { poller, context, .. } = *self;
        if !context.attempt.is_first_delivery {
            self.task = context.checkpoint().await.map_err(without_spending_the_ticket)?;
        }
        let mut wait = Duration::ZERO;
        if self.task.is_some() {
            tracing::info!("resuming with the ticket that an earlier run saved");
            self.may_be_stale = !poller.resume;
        } else {
            let reply = Box::pin(self.submit()).await?;
            self.credentials.clone_from(&reply.credentials);
            match poller.submit.judge(&reply, context) {
                Verdict::Finished if reply.status.is_redirection() => {
                    return until_cancelled(context, Box::pin(self.fetch_result(&reply, None)))
                        .await;
                }
                Verdict::Finished => return poller.submit.output(reply, context),
                verdict => verdict.into_result()?,
            }
            self.task = Some(poller.ticket.read(&reply, poller.fetches_result)?);
            wait = poller.timing.first_delay.max(reply.retry_after.unwrap_or_default());
            drop(reply);
            if poller.resume {
                Box::pin(self.save_task()).await;
            }
        }
        until_cancelled(context, self.follow(wait)).await
    }

    /// When the job is cancelled meanwhile, only the reply can say which task to cancel.
    async fn submit(&self) -> Result<Reply, Failure> {
        let Self { poller, context, .. } = *self;
        let _permit =
            until_cancelled(context, async { Ok(poller.requests.acquire().await?) }).await?;
        let request = poller.submit.request(&self.scope()?, None)?;
        let never = CancellationToken::new();
        let mut sending =
            std::pin::pin!(poller.submit.send(request, context, (Default::default(), &never)));
        match context.attempt.stop.run_until_cancelled(&mut sending).await {
            Some(reply) => reply,
            None if self.is_cancelled() && poller.cancel.is_some() => sending.await,
            None => Err(stopped()),
        }
    }

    async fn follow(&mut self, wait: Duration) -> Result<Vec<u8>, Failure> {
        let poller = self.poller;
        "no check was answered".clone_into(&mut self.last);
        let url = if poller.check.has_url() { None } else { Some(self.check_url()?) };
        let (reply, is_redirect) = self.ask_until_done(&poller.check, url, wait).await?;
        if !(is_redirect || poller.fetches_result) {
            return poller.check.output(reply, self.context);
        }
        let location = self.task.as_ref().and_then(Task::location).map(str::to_owned);
        Box::pin(self.fetch_result(&reply, location)).await
    }

    /// `last` is the reply that has ended the task, and `location` that of its submit.
    async fn fetch_result(
        &mut self,
        last: &Reply,
        location: Option<String>,
    ) -> Result<Vec<u8>, Failure> {
        let poller = self.poller;
        "the request for the result was not answered".clone_into(&mut self.last);
        let named = poller
            .result_url
            .as_ref()
            .and_then(|path| json::scalar(json::member(last.json()?, path)?));
        let target = match last.status.is_redirection() {
            _ if poller.result.has_url() => None,
            true => last.location.clone(),
            false => named.or(location).or(last.location.clone()),
        };
        if target.is_none() && !poller.result.has_url() {
            // The API has put the result in that reply.
            return poller.result.output(last.clone(), self.context);
        }
        let mut url = target.map(|target| resolve(&last.url, &target)).transpose()?;
        let home = poller.result.own_url(&self.scope()?)?.unwrap_or(last.url.clone()).origin();
        for _ in 0..=MAX_REDIRECTS {
            let is_elsewhere = url.as_ref().is_some_and(|url| url.origin() != home);
            let endpoint = if is_elsewhere { &poller.result_elsewhere } else { &poller.result };
            match self.ask_until_done(endpoint, url, Duration::ZERO).await? {
                (reply, false) => return endpoint.output(reply, self.context),
                (reply, true) => {
                    url = Some(resolve(&reply.url, &reply.location.unwrap_or_default())?)
                }
            }
        }
        Err(Failure::permanent("the request for the result was redirected too often"))
    }

    /// Repeats a request about the task until it has an answer. Gives that, and whether it is a redirect.
    async fn ask_until_done(
        &mut self,
        endpoint: &Endpoint,
        url: Option<Url>,
        mut wait: Duration,
    ) -> Result<(Reply, bool), Failure> {
        let Timing { interval, intervals, .. } = self.poller.timing;
        let after_failure =
            ExponentialBuilder::new().with_min_delay(interval.min(Duration::from_millis(500)));
        let after_failure =
            after_failure.with_max_delay(interval).with_jitter().without_max_times();
        let (mut intervals, mut retries) = (intervals.build(), after_failure.build());
        loop {
            sleep(wait).await;
            let reply = Box::pin(self.ask(endpoint, url.clone())).await?;
            let asked_for =
                reply.as_ref().ok().and_then(|reply| reply.retry_after).unwrap_or_default();
            let verdict = match &reply {
                Ok(reply) => endpoint.judge(reply, self.context),
                Err(no_token) if no_token.snoozed_for().is_some() => {
                    Verdict::Unauthorized(no_token.clone())
                }
                Err(refused) if refused.is_permanent() => Verdict::Failed(refused.clone()),
                Err(failure) => Verdict::Unclear(failure.to_string()),
            };
            let next = match (verdict, reply) {
                (Verdict::Done | Verdict::Finished, reply) => return Ok((reply?, false)),
                (Verdict::Redirected, reply) => return Ok((reply?, true)),
                (Verdict::Unauthorized(snooze), _) => {
                    Box::pin(self.save_task()).await;
                    return Err(snooze);
                }
                (Verdict::Failed(failure), Ok(reply))
                    if self.may_be_stale
                        && matches!(reply.status, StatusCode::NOT_FOUND | StatusCode::GONE) =>
                {
                    return Err(Failure::retry(format!(
                        "the API no longer knows the saved ticket: {failure}"
                    )));
                }
                (Verdict::Failed(failure), _) => {
                    // Without `resume`, a snooze by a rule submits afresh.
                    if self.may_be_stale {
                        _ = Box::pin(self.context.clear_checkpoint()).await;
                    }
                    return Err(failure);
                }
                (Verdict::Pending, reply) => {
                    self.last = format!("the task is still pending ({})", reply?.describe());
                    retries = after_failure.build();
                    intervals.next()
                }
                (Verdict::Unclear(why), _) => {
                    tracing::debug!(why, "a check failed, and will be repeated");
                    self.last = format!("the last check failed ({why})");
                    retries.next()
                }
            };
            wait = next.unwrap_or(interval).max(asked_for);
        }
    }

    /// The job is cancelled whatever comes of this, so a failure only goes to its log.
    async fn cancel(&self, endpoint: &Endpoint) {
        let cancelling = async {
            let url = if endpoint.has_url() { None } else { Some(self.check_url()?) };
            endpoint.judge(&self.ask(endpoint, url).await??, self.context).into_result()
        };
        if let Err(why) = cancelling.await {
            self.context.log_at(
                LogLevel::Warn,
                format!("the API's task may still be running, since cancelling it failed: {why}"),
            );
        }
    }

    async fn save_task(&self) {
        if let Some(task) = &self.task
            && let Err(error) = self.context.save_checkpoint(task).await
        {
            tracing::warn!(
                "cannot save the ticket, so the next run would submit the task again: {error}"
            );
        }
    }

    fn scope(&self) -> Result<Scope<'_>, Failure> {
        Scope::new(self.context, self.task.as_ref().map(Task::ticket))
    }

    /// The check carries the handler's credentials, so the API may not send it to another origin.
    fn check_url(&self) -> Result<Url, Failure> {
        let scope = self.scope()?;
        if let Some(url) = self.poller.check.own_url(&scope)? {
            return Ok(url);
        }
        let submit = self.poller.submit.own_url(&scope)?;
        let on_origin = |submit: Url| {
            submit.join(scope.ticket?).ok().filter(|url| url.origin() == submit.origin())
        };
        submit.and_then(on_origin).ok_or_else(|| {
            Failure::permanent(
                "the ticket is not a URL on the submit's own scheme, host and port; set check.url",
            )
        })
    }

    /// The outer error is about the job, and the inner one about the network.
    async fn ask(
        &self,
        endpoint: &Endpoint,
        url: Option<Url>,
    ) -> Result<Result<Reply, Failure>, Failure> {
        let _permit = self.poller.requests.acquire().await?;
        let request = endpoint.request(&self.scope()?, url)?;
        let reply = endpoint
            .send(request, self.context, (Default::default(), &CancellationToken::new()))
            .await;
        Ok(reply.map(|reply| Reply {
            credentials: [reply.credentials, self.credentials.clone()].concat(),
            ..reply
        }))
    }
}

fn resolve(base: &Url, target: &str) -> Result<Url, Failure> {
    let url = base.join(target).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| {
        Failure::permanent("the API names a place for the result that is not an HTTP URL")
    })
}

/// A failed attempt would clear the saved ticket, and the task would be bought again.
fn without_spending_the_ticket(error: crate::Error) -> Failure {
    if error.is_transient() { Failure::snooze(INTERVAL, error) } else { error.into() }
}
