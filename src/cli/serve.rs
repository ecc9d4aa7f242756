//! `ackline serve`.

use std::net::{Ipv4Addr, SocketAddr};

use tokio::sync::watch;

use super::Setup;
use super::config::{Address, QueueChoice};
use super::signals::Signals;
use crate::web::{self, Role};
use crate::{Admin, Handlers, Result, Worker};

const DEFAULT_PORT: u16 = 8080;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Where to answer /healthz, /readyz, /metrics and /scale/QUEUE [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDR", env = "ACKLINE_LISTEN")]
    listen: Option<Address>,
    /// A queue to tend before it exists, beside those of the config file
    #[arg(long = "queue", value_name = "NAME", value_delimiter = ',')]
    queues: Vec<QueueChoice>,
}

pub(super) async fn run(args: Args, Setup { config, redis, .. }: Setup) -> Result<bool> {
    let mut signals = Signals::listen()?;
    // The same file serves the workers, so their settings are what it goes by.
    let settings = &config.file.worker;
    let worker = config.declare(settings.apply(Worker::new(redis.clone(), Handlers::new())))?;
    let named = args.queues.iter().chain(&settings.queues).map(|choice| choice.0.as_str());
    let keeper = named.fold(worker, Worker::queue).into_keeper()?;

    let address = args
        .listen
        .or(config.file.serve.listen)
        .map_or(SocketAddr::from((Ipv4Addr::LOCALHOST, DEFAULT_PORT)), |address| address.0);
    let (survey, view) = watch::channel(Default::default());
    web::listen(address, Admin::unchecked(&redis)?, Role::Serve(view))?;
    tokio::select! {
        Err(error) = keeper.run(survey) => Err(error),
        () = signals.next() => Ok(true),
    }
}
