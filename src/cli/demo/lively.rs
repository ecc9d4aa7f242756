//! `ackline demo --serve`: a made-up application that gives the dashboard something to show.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::time::sleep;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::server::Server;
use crate::cli::output::note;
use crate::cli::serve::serve;
use crate::config::{Address, ServeSettings};
use crate::{
    Admin, Client, Context, Error, Failure, Handler, Handlers, Limits, NewJob, Policy, Result,
    Schedule, Worker,
};

const TICK: Duration = Duration::from_millis(200);
const TENANTS: [&str; 4] = ["acme", "globex", "initech", "umbrella"];
/// So that a queue that is left paused does not grow without end.
const MAX_BACKLOG: u64 = 20_000;

pub(super) async fn run(server: &mut Server, listen: Option<Address>) -> Result<Infallible> {
    let client = server.connect().await?.max_backlog(MAX_BACKLOG);
    Admin::from(&client).pause("exports").await?;
    let url = server.url.as_str();
    let work = |queues: &[&str], slots| {
        let worker = queues
            .iter()
            .fold(Worker::new(url, handlers()), |worker, queue| worker.weighted_queue(*queue, 1));
        // Its failures are meant, and the dashboard shows them.
        declare(worker.concurrency(slots)).run().with_subscriber(NoSubscriber::new())
    };
    let mut settings = ServeSettings::default();
    settings.listen = listen;
    note("Started a throwaway Redis and three workers. Ctrl-C ends it all.");
    let ended = tokio::select! {
        ended = serve(settings, Worker::new(url, Handlers::new()), url.into()) => return ended,
        ended = produce(&client) => return ended,
        ended = work(&["emails", "webhooks"], 16) => ended,
        ended = work(&["emails", "webhooks", "exports"], 16) => ended,
        ended = work(&["reports"], 8) => ended,
    };
    Err(ended.err().unwrap_or_else(|| Error::other("one of the demo's workers has ended")))
}

fn declare(worker: Worker) -> Worker {
    let report = || job("report", json!({ "pages": 12 }));
    worker
        .policy(Policy::new().max_attempts(3).backoff(Duration::from_secs(4)))
        .max_results(20_000)
        .dead_ttl(Duration::from_hours(1))
        .limits("emails", Limits::new().rate(crate::Rate::new(40, Duration::from_secs(1))))
        .limits("webhooks", Limits::new().limit(10).per_key(3))
        .limits("reports", Limits::new().limit(6))
        .schedules([
            Schedule::every("refresh", Duration::from_secs(45), "reports", report())
                .no_overlap(true),
            Schedule::cron("nightly", "30 2 * * *", "reports", report()).timezone("Europe/Berlin"),
        ])
}

fn job(job_type: &str, payload: Value) -> NewJob {
    NewJob::raw(payload.to_string()).job_type(job_type)
}

async fn produce(client: &Client) -> Result<Infallible> {
    let (started, mut tick) = (Instant::now(), 0_u64);
    loop {
        // The load swells past the limits and ebbs again.
        let load = 1.0 + 0.8 * (started.elapsed().as_secs_f64() / 25.0).sin();
        let some = |mean: f64| 0..(mean * load + fastrand::f64()) as u64;
        let email = |_| {
            job(
                "welcome",
                json!({ "to": format!("user{}@example.com", fastrand::u16(..)), "plan": "trial" }),
            )
        };
        let webhook = |_| {
            job("deliver", json!({ "event": "order.paid", "order": fastrand::u32(10_000..99_999) }))
                .key(TENANTS[fastrand::usize(..7).saturating_sub(3)])
        };
        let mut work = vec![
            ("emails", some(6.0).map(email).collect::<Vec<_>>()),
            ("webhooks", some(2.0).map(webhook).collect()),
        ];
        if tick % 50 == 0 {
            work.push((
                "emails",
                vec![
                    job("reminder", json!({ "to": "ada@example.com" }))
                        .delay(Duration::from_secs(fastrand::u64(60..1800))),
                ],
            ));
            work.push((
                "exports",
                vec![job("report", json!({ "pages": 3 })).id(format!("export-{}", tick / 50 + 1))],
            ));
        }
        if tick % 200 == 0 {
            let name = format!("statements-{}", tick / 200 + 1);
            let members = (0..24)
                .map(|_| job("report", json!({ "pages": fastrand::u8(4..14) })).batch(&name));
            work.push((
                "reports",
                members.chain([job("report", json!({ "pages": 1 })).after_batch(&name)]).collect(),
            ));
        }
        for (queue, jobs) in work {
            match client.enqueue_all(queue, jobs).await {
                Err(error) if error.kind() != crate::ErrorKind::Full => return Err(error),
                _ => sleep(TICK / 2).await,
            }
        }
        tick += 1;
    }
}

fn handlers() -> Handlers {
    let handlers = Handlers::new()
        .handle("deliver", Handler::new(deliver))
        .handle("report", Handler::new(report));
    handlers.handle("welcome", Handler::new(send)).handle("reminder", Handler::new(send))
}

async fn send(email: Value, _: Context) -> Result<Value, Failure> {
    sleep(Duration::from_millis(fastrand::u64(40..300))).await;
    match fastrand::u32(..400) {
        0 => Err(Failure::permanent(format!(
            "HTTP 422: the mailbox {} does not exist",
            email["to"].as_str().unwrap_or_default()
        ))),
        1..8 => Err(Failure::retry("HTTP 502: bad gateway")),
        _ => Ok(json!({ "sent": true })),
    }
}

async fn deliver(event: Value, context: Context) -> Result<Value, Failure> {
    sleep(Duration::from_millis(fastrand::u64(100..600))).await;
    let order = event["order"].as_u64().unwrap_or_default();
    match (order % 60, fastrand::u32(..500)) {
        (0, _) => Err(Failure::retry(format!("HTTP 500: order {order} is locked"))),
        (1, _) if context.key() == Some("initech") => {
            Err(Failure::permanent("HTTP 410: the endpoint is gone"))
        }
        (_, 0) => Err(Failure::throttle(Duration::from_secs(5), "HTTP 429: too many requests")),
        _ => Ok(json!({ "status": 204 })),
    }
}

async fn report(request: Value, context: Context) -> Result<Value, Failure> {
    let pages = request["pages"].as_u64().unwrap_or(1);
    for page in 1..=pages {
        context.report_progress(&json!({ "page": page, "of": pages })).await?;
        sleep(Duration::from_millis(800)).await;
    }
    Ok(json!({ "pages": pages, "url": "https://files.example.com/report.pdf" }))
}
