//! `ackline serve`.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};

use tokio::sync::watch;

use super::setup::Setup;
use super::signals::Signals;
use crate::config::{QueueChoice, ServeSettings, Span};
use crate::web::{self, Role};
use crate::{Admin, Error, Handlers, Redis, Result, Worker};

const DEFAULT_PORT: u16 = 8080;
const EXAMPLES: &str = "Examples:
  ackline serve
  ackline serve --listen :8080 --dashboard-password-file password --dashboard-host jobs.example.com
  ackline serve --read-only --hide-payloads --path-prefix /jobs
  ackline serve --api-token-file tokens --api-origin https://app.example.com";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// A queue to create and maintain, in addition to those in the config file
    #[arg(long = "queue", value_name = "NAME", value_delimiter = ',')]
    queues: Vec<QueueChoice>,
    /// How often to poll for delayed jobs and schedules. A longer time sends fewer commands [default: 1s]
    #[arg(long, value_name = "DURATION", env = "ACKLINE_POLL_INTERVAL")]
    poll_interval: Option<Span>,
    #[command(flatten)]
    settings: ServeSettings,
}

pub(super) async fn run(args: Args, Setup { config, redis, .. }: Setup) -> Result<bool> {
    let mut signals = Signals::listen()?;
    // The same file serves the workers, so their settings are what it goes by.
    let settings = &config.file.worker;
    let worker = config.declare(settings.apply(Worker::new(redis.clone(), Handlers::new())))?;
    let worker =
        args.poll_interval.into_iter().fold(worker, |worker, span| worker.poll_interval(span.0));
    let named = args.queues.iter().chain(&settings.queues).map(|choice| choice.0.as_str());
    tokio::select! {
        Err(error) = serve(args.settings.or(config.file.serve.clone()), named.fold(worker, Worker::queue), redis) => Err(error),
        () = signals.next() => Ok(true),
    }
}

/// Answers HTTP, and runs maintenance with the settings of `worker`. It ends only on an error.
pub(super) async fn serve(
    settings: ServeSettings,
    worker: Worker,
    redis: Redis,
) -> Result<Infallible> {
    let max_payload = worker.payload_limit();
    let (maintenance, (survey, view)) =
        (worker.into_maintenance()?, watch::channel(Default::default()));
    let address = settings
        .listen
        .map_or(SocketAddr::from((Ipv4Addr::LOCALHOST, DEFAULT_PORT)), |address| address.0);
    let api = settings.api(&redis, max_payload)?;
    let dashboard = settings.dashboard(api.is_some())?;
    if api.is_some() && dashboard.overlaps(web::api::ROOT) {
        return Err(Error::invalid(format!(
            "the API is at {}, so that cannot be the path prefix",
            web::api::ROOT
        )));
    }
    web::listen(address, Admin::connect_lazily(redis)?, Role::Serve(view, dashboard), api)?;
    maintenance.run(survey).await
}
