//! `ackline outbox`.

#[cfg(feature = "outbox")]
mod relay;

use std::path::PathBuf;

use super::output::{Items, row, table};
use super::setup::Setup;
use crate::Result;
use crate::config::{Address, Span};
use crate::format::number::parse_whole;
use crate::format::text::thousands;
use crate::format::time::roughly;

pub(super) const EXAMPLES: &str = "Examples:
  ackline outbox schema --database postgres
  ackline outbox install --database sqlite://app.db
  ackline outbox run --database postgres://app@db/shop --listen :8080
  ackline outbox list
  ackline outbox forget db:5432/shop";

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Print the SQL that creates the table, for your own migrations
    Schema {
        /// postgres, mysql or sqlite, or a URL
        #[arg(long, value_name = "KIND", env = "ACKLINE_DATABASE", hide_env_values = true)]
        database: String,
    },
    /// Create the table, unless it exists
    Install(DatabaseArgs),
    /// Turn the table's rows into jobs
    Run(Box<RunArgs>),
    /// Show each outbox's backlog, as its relays have last reported it
    List,
    /// Take an outbox that is no longer used off that list
    Forget {
        /// Its name in the list
        name: String,
    },
}

#[derive(clap::Args)]
pub(super) struct DatabaseArgs {
    /// It starts with postgres://, mysql:// or sqlite://
    #[arg(long, value_name = "URL", env = "ACKLINE_DATABASE", hide_env_values = true)]
    database: String,
    /// A file that holds the database's password. ACKLINE_DATABASE_PASSWORD can hold it instead
    #[arg(long, value_name = "FILE", env = "ACKLINE_DATABASE_PASSWORD_FILE")]
    database_password_file: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(super) struct RunArgs {
    #[command(flatten)]
    database: DatabaseArgs,
    /// A direct URL of Postgres, to be notified of new rows although --database leads through PgBouncer
    #[arg(long, value_name = "URL", env = "ACKLINE_NOTIFY_DATABASE", hide_env_values = true)]
    notify_database: Option<String>,
    /// How often to look for new rows. While Postgres notifies, that is at most once a second
    #[arg(
        long,
        value_name = "DURATION",
        env = "ACKLINE_OUTBOX_POLL_INTERVAL",
        default_value = "100ms"
    )]
    poll_interval: Span,
    /// Keep each row until this many replicas have its job
    #[arg(long, value_name = "N", env = "ACKLINE_WAIT_FOR_REPLICAS", default_value_t = 0, value_parser = parse_whole::<u32>)]
    wait_for_replicas: u32,
    /// Keep each row until its job is synced to the AOF
    #[arg(long, env = "ACKLINE_WAIT_FOR_AOF", value_parser = clap::builder::BoolishValueParser::new())]
    wait_for_aof: bool,
    /// What the outbox is called in metrics and lists [default: its host, port and database, or its file]
    #[arg(long, env = "ACKLINE_OUTBOX_NAME")]
    name: Option<String>,
    /// The address for probes and metrics
    #[arg(long, value_name = "ADDRESS", env = "ACKLINE_LISTEN")]
    listen: Option<Address>,
}

pub(super) async fn run(command: Command, setup: Setup) -> Result<bool> {
    match command {
        Command::List => list(&setup).await?,
        Command::Forget { name } => {
            setup.admin().await?.forget_outbox(&name).await?;
            setup.output.show(&serde_json::json!({ "forgotten": name }), || {
                format!("Forgot the outbox {name}.")
            })?;
        }
        #[cfg(feature = "outbox")]
        Command::Schema { database } => relay::print_schema(&database, &setup)?,
        #[cfg(feature = "outbox")]
        Command::Install(args) => relay::install(&args, &setup).await?,
        #[cfg(feature = "outbox")]
        Command::Run(args) => relay::run(*args, setup).await?,
        #[cfg(not(feature = "outbox"))]
        _ => {
            return Err(crate::Error::invalid(
                "this program was built without the Cargo feature `outbox`",
            ));
        }
    }
    Ok(true)
}

async fn list(setup: &Setup) -> Result<()> {
    let outboxes = setup.admin().await?.outboxes().await?;
    setup.output.show(&Items { items: &outboxes }, || {
        let rows = outboxes.iter().map(|it| {
            let (lag, reported) = (roughly(it.lag_ms), format!("{} ago", roughly(it.silent_ms)));
            row([
                &it.name,
                &thousands(it.backlog),
                &lag,
                &reported,
                &it.error.as_deref().unwrap_or("-"),
            ])
        });
        let headings = row([&"OUTBOX", &"BACKLOG", &"LAG", &"REPORTED", &"ERROR"]);
        match outboxes.is_empty() {
            true => "No relay has reported an outbox.".to_owned(),
            false => table([headings].into_iter().chain(rows), 300),
        }
    })
}
