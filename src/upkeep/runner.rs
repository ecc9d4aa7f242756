//! Runs services: it owns their timing, their retries and their end.

use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::backoff::RetryBackoff;
use super::lookout::Lookout;
use crate::error::Result;
use crate::job::name::Queue;
use crate::store::queues::signs::Sign;

/// How often a service looks for what another process may have left for it, unless `poll_interval` is longer.
pub(crate) const TICK: Duration = Duration::from_secs(1);

pub(crate) trait Service: Send + 'static {
    /// Completes "cannot ...".
    fn activity(&self) -> String;

    /// Does a bounded amount of work.
    fn run_once(&mut self) -> impl Future<Output = Result<Pause>> + Send;
}

/// How long to wait before the next run.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Pause {
    /// Something is due then.
    Exactly(Duration),
    /// This long or a little less, so that processes which started together drift apart.
    About(Duration),
    /// The same, or much longer if a lookout watches its queue, for this sign or for a job.
    Idle(Duration, Option<Sign>),
}

impl Pause {
    pub const NONE: Self = Self::Exactly(Duration::ZERO);

    /// Until something is due, but no longer than `tick`.
    pub fn until(due_in: Option<Duration>, tick: Duration, sign: Sign) -> Self {
        match due_in {
            None => Self::Idle(tick, Some(sign)),
            Some(wait) if wait <= tick => Self::Exactly(wait),
            Some(_) => Self::About(tick),
        }
    }
}

/// Its services end when it is dropped.
#[derive(Default)]
pub(crate) struct ServiceRunner {
    tasks: JoinSet<()>,
}

/// A way to make a service run sooner.
#[derive(Clone)]
pub(crate) struct Nudge(mpsc::UnboundedSender<Instant>);

impl Nudge {
    pub fn within(&self, wait: Duration) {
        _ = self.0.send(Instant::now() + wait);
    }
}

/// The queue that a service is for.
#[derive(Clone)]
pub(super) struct Post {
    pub queue: Queue,
    pub lookout: Lookout,
    /// Before its first run, so that a thousand queues do not all call Redis at once.
    pub delay: Duration,
}

impl ServiceRunner {
    pub fn start(&mut self, service: impl Service) -> Nudge {
        self.start_at(None, service)
    }

    pub(super) fn start_at(&mut self, post: Option<Post>, service: impl Service) -> Nudge {
        let (sender, nudges) = mpsc::unbounded_channel();
        self.tasks.spawn(run(service, post, (Nudge(sender.clone()), nudges)));
        Nudge(sender)
    }
}

async fn run<S: Service>(
    mut service: S,
    post: Option<Post>,
    (nudge, mut nudges): (Nudge, mpsc::UnboundedReceiver<Instant>),
) {
    let mut backoff = RetryBackoff::new(service.activity());
    let about = |wait: Duration| wait.mul_f64(1.0 - fastrand::f64() / 8.0);
    let rest = |sign| {
        let (Post { queue, lookout, .. }, nudge) = (post.as_ref()?, nudge.clone());
        let rest = lookout.rest()?;
        lookout
            .watch(queue, std::any::type_name::<S>(), sign, move || nudge.within(Duration::ZERO));
        Some(rest)
    };
    if let Some(post) = post.as_ref().filter(|post| !post.delay.is_zero()) {
        tokio::time::sleep(post.delay).await;
    }
    loop {
        // Boxed, since thousands of services may be waiting, and few running.
        let pause = Box::pin(service.run_once()).await.map(|pause| match pause {
            Pause::Exactly(wait) => wait,
            Pause::About(wait) => about(wait),
            Pause::Idle(wait, sign) => about(wait.max(rest(sign).unwrap_or_default())),
        });
        let has_failed = pause.is_err();
        let mut next = Instant::now() + backoff.after(pause);
        loop {
            tokio::select! {
                biased;
                Some(sooner) = nudges.recv() => next = if has_failed { next } else { next.min(sooner) },
                () = sleep_until(next) => break,
            }
        }
    }
}

impl Service for Lookout {
    fn activity(&self) -> String {
        "watch the idle queues".to_owned()
    }

    async fn run_once(&mut self) -> Result<Pause> {
        self.look().await;
        Ok(Pause::About(self.tick))
    }
}
