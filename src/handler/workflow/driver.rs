//! Does the I/O of a [`Replay`], for Rust handlers and pools alike.

use std::time::{Duration, Instant};

use crate::format::time::millis;
use crate::handler::attempt::Attempt;
use crate::job::verdict::Failure;
use crate::job::workflow::replay::{Action, Conclusion, Mode, Replay};
use crate::job::workflow::request::{Answer, Event};
use crate::job::workflow::sync::Watch;

/// A run lingers only in this share of its timeout, so that its steps have nearly all of that.
const LINGERING_SHARE: u32 = 10;

pub(in crate::handler) struct Driver<'a> {
    attempt: &'a Attempt,
    /// Or why the journal could not be opened.
    replay: Result<Replay, Failure>,
    refused: Vec<u64>,
}

impl<'a> Driver<'a> {
    pub async fn open(attempt: &'a Attempt) -> Self {
        let replay = attempt.open_journal().await.map(|(writer, news)| {
            let mode = match attempt.job.record.is_cancelled {
                _ if attempt.source.only_checks => Mode::Check,
                true => Mode::Cancelled,
                false => Mode::Live,
            };
            let share = millis((attempt.deadline - attempt.clock.1) / LINGERING_SHARE);
            let lingers_until =
                (attempt.clock.0 + share).min(attempt.expires_at.unwrap_or(u64::MAX));
            let mut replay = Replay::new(writer, &attempt.job, mode, lingers_until);
            replay.learn(Watch::default(), news, attempt.now());
            replay
        });
        Self { attempt, replay, refused: Vec::new() }
    }

    pub fn receive(&mut self, event: Event) {
        self.note_stop();
        match (&mut self.replay, event) {
            (Ok(replay), event) => replay.receive(event, self.attempt.now()),
            (Err(_), Event::Request(request)) => self.refused.push(request.id),
            (Err(_), _) => {}
        }
    }

    fn note_stop(&mut self) {
        let Ok(replay) = &mut self.replay else { return };
        if self.attempt.stop.is_cancelled() {
            replay.stop();
        } else if self.attempt.source.stop_notice.is_given() {
            replay.stop_lingering();
        }
    }

    /// Goes on until the code has the next word. Gives the time at which to go on in any case.
    pub async fn advance(&mut self, mut answer: impl FnMut(u64, Answer)) -> Option<Instant> {
        let attempt = self.attempt;
        self.refused.drain(..).for_each(|request| answer(request, Answer::Suspended));
        loop {
            self.note_stop();
            let (replay, now) = (self.replay.as_mut().ok()?, attempt.now());
            let done = match replay.next(now) {
                Action::Answer(request, value) => {
                    answer(request, value);
                    Ok(())
                }
                Action::Sync => {
                    let watch = replay.watch();
                    let news = attempt.sync_journal(&mut replay.writer.pending, &watch).await;
                    news.map(|news| replay.learn(watch, news, attempt.now()))
                }
                Action::ReadChildren(slots) => {
                    let children = attempt.read_children(&slots).await;
                    children.map(|children| replay.learn_children(slots, children))
                }
                Action::Wait(time) => {
                    let since_start =
                        |time: u64| Duration::from_millis(time.saturating_sub(attempt.clock.0));
                    return time.map(|time| attempt.clock.1 + since_start(time));
                }
            };
            done.unwrap_or_else(|failure| replay.halt(failure));
        }
    }

    /// How the run ends, given what its code has returned.
    pub async fn conclude(self, returned: Result<Vec<u8>, Failure>) -> Result<Vec<u8>, Failure> {
        let Conclusion { result, suspension } = self.replay?.conclude(returned);
        self.attempt.end_workflow(result, suspension).await
    }
}

/// For what [`Driver::advance`] has given. A run that is told to stop lingers no longer.
pub(in crate::handler) async fn sleep_until(attempt: &Attempt, time: Option<Instant>) {
    let Some(timer) = time.map(|time| tokio::time::sleep_until(time.into())) else {
        return std::future::pending().await;
    };
    match attempt.stop.is_cancelled() {
        true => timer.await,
        false => _ = attempt.stop.run_until_cancelled(timer).await,
    }
}
