//! `ackline worker`.

use std::ffi::OsString;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::Handle;

use super::logging::Logging;
use super::setup::Setup;
use super::{deletion_cost, host, readiness, signals};
use crate::config::{Config, WorkerSettings, secrets};
use crate::handler::http::HttpSpec;
use crate::handler::pool::{PoolHealth, Pools};
use crate::web::{self, JobMetrics, Role};
use crate::worker::Work;
use crate::{Admin, Error, Handler, Handlers, Redis, Result, Worker};

const EXAMPLES: &str = "Examples:
  ackline worker --queue reports -- python3 report.py
  ackline worker --queue emails --pool -- python -m ackline myapp.tasks
  ackline worker --queue emails --concurrency 50 --http https://mail.example.com/send
  ackline worker --config ackline.toml";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[group(id = "worker")]
pub(super) struct Args {
    /// POST jobs that have no other handler to this URL
    #[arg(long, value_name = "URL", env = "ACKLINE_HTTP", hide_env_values = true)]
    pub http: Option<String>,
    /// Keep PROGRAM running and send it the jobs, as the Python, Node and PHP libraries expect
    #[arg(long, requires = "program")]
    pool: bool,
    /// Send the jobs to the application that has started this worker, and that listens on this socket
    #[arg(long, value_name = "PATH", hide = true, conflicts_with_all = ["program", "http"])]
    pool_socket: Option<std::path::PathBuf>,
    #[command(flatten)]
    settings: WorkerSettings,
    /// The program to run for jobs that have no other handler. It gets the payload on stdin
    #[arg(last = true, value_name = "PROGRAM")]
    program: Vec<OsString>,
}

/// A worker's settings and handlers, from flags, variables and the config file together.
pub(super) struct Parts {
    pub settings: WorkerSettings,
    pub handlers: Handlers,
    pub pools: Pools,
}

pub(super) fn gather(
    args: Args,
    config: &Config,
    redis: &Redis,
    handlers: Handlers,
) -> Result<Parts> {
    let settings = args.settings.or(config.file.worker.clone());
    config.hide_secrets();
    secrets::hide_arguments(&Vec::from_iter(args.program.iter().filter_map(|word| word.to_str())));
    let queues = config.queues_to_serve(&settings).unwrap_or_default();
    let queues = Vec::from_iter(queues.into_iter().map(|(name, _)| name)).join(",");
    let mut variables = redis.variables();
    variables.push(("ACKLINE_POOL_QUEUES", Some(queues.into())));
    let mut pools = settings.pools(variables);
    let catch_all = match (args.http, args.program.is_empty()) {
        (Some(_), false) => {
            return Err(Error::invalid("give either --http or a program, not both"));
        }
        (Some(url), true) => {
            let handler = HttpSpec::post_to(&url)
                .and_then(|spec| spec.handler().map_err(|fault| fault.message));
            Some(handler.map_err(|why| Error::invalid(format!("--http: {why}")))?)
        }
        (None, false) if args.pool => Some(pools.handler(args.program)?),
        (None, false) => Some(Handler::exec(args.program)?),
        (None, true) => args.pool_socket.map(|socket| pools.handler_in_host(socket)),
    };
    let handlers = config.handlers(handlers, catch_all, &settings.policy(), &mut pools)?;
    if settings.reload == Some(true) && pools.is_empty() {
        return Err(Error::invalid(
            "--reload restarts a pool handler, and the worker has none. Add --pool",
        ));
    }
    Ok(Parts { settings, handlers, pools })
}

/// Gives the worker, and the names of its queues.
pub(super) fn assemble(
    settings: &WorkerSettings,
    handlers: Handlers,
    config: &Config,
    redis: &Redis,
) -> Result<(Worker, Vec<String>)> {
    if handlers.is_empty() {
        return Err(Error::invalid(
            "the worker has no handler. Add -- PROGRAM or --http URL, or declare [handlers] in ackline.toml",
        ));
    }
    let queues = config.queues_to_serve(settings)?;
    let names: Vec<String> = queues.iter().map(|(name, _)| name.clone()).collect();
    let worker =
        queues.into_iter().fold(Worker::new(redis.clone(), handlers), |worker, (name, weight)| {
            match weight {
                Some(weight) => worker.weighted_queue(name, weight),
                None => worker.queue(name),
            }
        });
    Ok((config.declare(settings.apply(worker))?, names))
}

pub(super) async fn run(
    args: Args,
    Setup { config, redis, .. }: Setup,
    handlers: Handlers,
    logging: Logging,
) -> Result<bool> {
    let has_host = args.pool_socket.is_some();
    let Parts { settings, handlers, mut pools } = gather(args, &config, &redis, handlers)?;
    let (reloads, has_only_pools) = (settings.reload == Some(true), handlers.are_all_pools());
    let (mut worker, names) = assemble(&settings, handlers, &config, &redis)?;
    allow_files(settings.concurrency.unwrap_or_default());

    let control = worker.control();
    if let Some(url) = &settings.ready_url {
        readiness::follow(url, control.clone())?;
    }
    if settings.pod_deletion_cost == Some(true) {
        deletion_cost::publish(control.clone());
    }
    signals::forward(control.clone())?;
    if has_host {
        // A job may have killed the host. Only a lease that runs out counts that against it.
        host::when_gone(|| std::process::exit(1));
    }
    if let Some(address) = settings.listen {
        let jobs = std::sync::Arc::new(JobMetrics::new(&names));
        worker = worker.observed_by(jobs.clone());
        web::listen(
            address.0,
            Admin::connect_lazily(redis)?,
            Role::Worker { control: control.clone(), queues: names, jobs },
            None,
        )?;
    }
    let told = control.clone();
    let report = move |health: PoolHealth| {
        told.report_pools(health.is_ready, health.takes_jobs || !has_only_pools)
    };
    let (handlers_runtime, ending, grace) = (Handle::current(), control.clone(), settings.grace());
    let with_pools = async move |work: Work| {
        pools.start(&handlers_runtime, reloads, report);
        let result = work.await;
        pools.close(ending.grace_is_over(grace)).await;
        result
    };
    let result = worker.run_within(Box::new(|work| Box::pin(with_pools(work)))).await;
    if !control.is_healthy() {
        // Returning would wait for the blocked threads. The pause lets the others clean up.
        std::thread::sleep(Duration::from_millis(50));
        if let Err(error) = &result {
            tracing::error!("{error}");
        }
        drop(logging);
        std::process::exit(result.is_err().into());
    }
    result.map(|()| true)
}

/// A job can hold a socket or several pipes, and the usual soft limit is 1,024 files.
fn allow_files(concurrency: usize) {
    let (limit, needed) =
        (getrlimit(Resource::Nofile), (concurrency as u64).saturating_mul(8).saturating_add(256));
    if limit.current.is_some_and(|current| current < needed) {
        let current = Some(limit.maximum.map_or(needed, |maximum| maximum.min(needed)));
        _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
}
