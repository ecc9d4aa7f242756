//! A queue with jobs in every state, whose texts are as hostile as each field allows.

use std::time::Duration;

use ackline::{Context, Control, Failure, Handler, Handlers, Limits, NewJob, Policy, State};

use super::{QUEUE, Rig, until};

pub const MARKUP: &str = "<img src=x onerror=document.title='x'>\"'&\u{202e}/../?#";
/// For the fields that may hold control codes.
pub const ESCAPES: &str = "</pre><script>document.title='x'</script>\x1b[2J\x1b]0;x\x07\u{9b}\r";

/// Each state has one job with this id.
pub fn id_of(state: State) -> String {
    format!("{state}{MARKUP}")
}

async fn act(context: Context) -> Result<Vec<u8>, Failure> {
    match context.metadata("do") {
        Some("succeed") => Ok(context.payload().to_vec()),
        Some("fail") => Err(Failure::retry(ESCAPES)),
        Some("die") => Err(Failure::permanent(ESCAPES)),
        _ => {
            context.report_progress(ESCAPES).await?;
            context.cancelled().await;
            Err(Failure::retry("stopped"))
        }
    }
}

impl Rig {
    /// Leaves the queue paused, with its worker running one job.
    pub async fn fill_every_state(&self) -> Control {
        let policy =
            Policy::new().backoff(Duration::from_hours(1)).max_backoff(Duration::from_hours(1));
        let control = self.embed(Handlers::new().handle(MARKUP, Handler::raw(act)), |worker| {
            worker.policy(policy).limits(QUEUE, Limits::new().per_key(1))
        });
        let add = async |state, extra: &[(&str, &str)]| {
            let id = id_of(state);
            self.xadd(
                &[
                    &[
                        ("id", &*id),
                        ("type", MARKUP),
                        ("key", MARKUP),
                        ("ackline.tags", MARKUP),
                        ("payload", ESCAPES),
                        (MARKUP, ESCAPES),
                    ],
                    extra,
                ]
                .concat(),
            )
            .await;
            if state == State::Cancelled {
                self.wait_state(&id, State::Scheduled).await;
                self.admin.cancel(QUEUE, &id).await.unwrap();
            }
            self.wait_state(&id, state).await;
        };
        add(State::Succeeded, &[("do", "succeed"), ("batch", MARKUP)]).await;
        add(State::Dead, &[("do", "die")]).await;
        add(State::Retrying, &[("do", "fail")]).await;
        add(State::Scheduled, &[("delay", "1h")]).await;
        add(State::Cancelled, &[("delay", "1h")]).await;
        add(State::Expired, &[("delay", "1h"), ("expires_in", "1m")]).await;
        add(State::Running, &[]).await;
        add(State::Held, &[]).await;
        self.admin.pause(QUEUE).await.unwrap();
        let waiting = NewJob::raw(ESCAPES).id(id_of(State::Waiting)).job_type(MARKUP).key(MARKUP);
        self.accept(
            &self.client.enqueue(QUEUE, waiting.metadata("do", "succeed")).await.unwrap().id,
        );
        until("the worker to report its job", async || {
            self.admin.workers().await.unwrap().iter().any(|worker| !worker.jobs.is_empty())
        })
        .await;
        control
    }

    /// Jobs that have died of these errors, with the types `a` and `b` in turn.
    pub async fn fill_dead(&self, errors: impl IntoIterator<Item = String>) -> Vec<String> {
        let job = |(index, error): (usize, String)| {
            vec![("type", ["a", "b"][index % 2].to_owned()), ("payload", error)]
        };
        let ids = self.xadd_all(errors.into_iter().enumerate().map(job)).await;
        let die = Handler::raw(async |context: Context| {
            Err(Failure::permanent(String::from_utf8_lossy(context.payload())))
        });
        ackline::Worker::new(self.server.url(), Handlers::new().catch_all(die))
            .queue(QUEUE)
            .stop_when_empty(true)
            .run()
            .await
            .unwrap();
        ids
    }
}

pub const STATES: [State; 9] = [
    State::Waiting,
    State::Running,
    State::Scheduled,
    State::Retrying,
    State::Held,
    State::Dead,
    State::Succeeded,
    State::Cancelled,
    State::Expired,
];
