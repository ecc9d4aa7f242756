//! The whole command line, around your own handlers. See [`run`].

mod args;
mod batch;
mod bench;
mod bridge;
mod bulk;
mod check;
mod clearing;
mod dead;
mod deletion_cost;
mod demo;
mod doctor;
mod enqueue;
mod environment;
mod failures;
mod help_files;
mod host;
mod job;
mod key;
mod key_record;
mod kit;
mod listing;
mod logging;
#[cfg(feature = "otel")]
mod otel;
mod outbox;
mod output;
mod queue;
mod readiness;
#[cfg(test)]
mod reference;
mod schedule;
mod serve;
mod setup;
mod signals;
mod stats;
mod stdin;
mod top;
mod tree;
mod worker;

use std::process::ExitCode;

use clap::{ArgMatches, FromArgMatches};
use futures_util::future::LocalBoxFuture;

use self::args::{Cli, Command};
use self::logging::Purpose;
use self::output::Output;
use self::setup::Setup;
use crate::config::Config;
use crate::{ErrorKind, Handlers, Result};

/// Runs the command that the process's arguments name, with `handlers` added to those of the
/// config file. It sets up logging, unless the program has, and handles the signals that ask it to stop.
///
/// Await it in `main`: its future is not `Send`.
///
/// The exit code is 0 for done, 1 for failed, and 2 for bad usage or configuration. It ends the
/// process itself after `--help`, on bad usage, and if a handler's thread is blocked for good.
///
/// ```no_run
/// use ackline::{Context, Handler, Handlers};
///
/// #[tokio::main]
/// async fn main() -> std::process::ExitCode {
///     let echo = Handler::raw(async |context: Context| Ok(context.payload().to_vec()));
///     ackline::cli::run(Handlers::new().catch_all(echo)).await
/// }
/// ```
pub async fn run(handlers: Handlers) -> ExitCode {
    // The program's middleware stays with its own handlers, when those of the config file are added.
    let handlers = Handlers::new().merge(handlers);
    match erased(environment::read_arguments(&Cli::with_examples()), handlers).await {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            let message = format!("error: {error}");
            logging::without_hanging(move || output::note(&message));
            let misconfigured = matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Denied);
            ExitCode::from(if misconfigured { 2 } else { 1 })
        }
    }
}

/// The future of all the commands is so deep that a program which wraps it could pass the compiler's
/// recursion limit. This way it is also compiled once, here, and not in each such program.
#[inline(never)]
fn erased(matches: ArgMatches, handlers: Handlers) -> LocalBoxFuture<'static, Result<bool>> {
    Box::pin(dispatch(matches, handlers))
}

/// Gives whether the command achieved what it was asked to.
async fn dispatch(matches: ArgMatches, handlers: Handlers) -> Result<bool> {
    let Cli { global, command } =
        Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let purpose = match command {
        Command::Worker(_) => Purpose::Worker,
        Command::Serve(_) | Command::Bridge(_) | Command::Outbox(outbox::Command::Run(_)) => {
            Purpose::Service
        }
        _ => Purpose::Command,
    };
    let logging = logging::start(&global, purpose)?;
    let output = Output { json: global.json };
    let setup = || {
        let config = Config::load(global.config.as_deref())?;
        if purpose != Purpose::Command {
            let strays = environment::strays(&Cli::with_examples(), config.text());
            strays.iter().for_each(|warning| tracing::warn!("{warning}"));
        }
        Ok(Setup { redis: config.redis(&global)?, config, output })
    };
    match command {
        Command::Worker(args) => worker::run(*args, setup()?, handlers, logging).await,
        Command::Serve(args) => serve::run(args, setup()?).await,
        Command::Bridge(args) => bridge::run(*args, &setup()?).await,
        Command::Outbox(command) => outbox::run(command, setup()?).await,
        Command::Enqueue(args) => enqueue::run(*args, &setup()?).await,
        Command::Job(command) => job::run(command, &setup()?).await,
        Command::Queue(command) => queue::run(command, &setup()?).await,
        Command::Key(command) => key::run(command, &setup()?).await,
        Command::Schedule(command) => schedule::run(command, &setup()?).await,
        Command::Batch(command) => batch::run(command, &setup()?).await,
        Command::Dead(command) => dead::run(command, &setup()?).await,
        Command::Failures(args) => failures::run(args, &setup()?).await,
        Command::Stats(args) => stats::run(args, &setup()?).await,
        Command::Bench(args) => bench::run(args, &setup()?).await,
        Command::Top(args) => top::run(args, &setup()?).await,
        Command::Doctor(args) => doctor::run(args, &setup()?).await,
        Command::Config(command) => {
            check::run(command, (&Cli::with_examples(), &matches), &global, handlers).await
        }
        Command::Completions { shell } => help_files::completions(shell),
        Command::Man { folder } => help_files::man_pages(&folder),
        Command::Kit => Ok(kit::run().await),
        Command::PrivateApi => host::serve_api(&global).await,
        Command::Migrate => migrate(&setup()?).await,
        Command::Demo(args) => demo::run(args, output).await,
    }
}

async fn migrate(setup: &Setup) -> Result<bool> {
    let migration = setup.admin().await?.migrate().await?;
    setup.output.show(&migration, || match migration.from == migration.to {
        true => format!("The data format is up to date, at version {}.", migration.to),
        false => {
            format!("Migrated the data from version {} to {}.", migration.from, migration.to)
        }
    })?;
    Ok(true)
}
