//! The commands of `ackline outbox` that need a database's driver.

use std::time::Duration;

use serde_json::json;
use tokio::sync::watch;

use super::{DatabaseArgs, RunArgs};
use crate::cli::setup::Setup;
use crate::cli::signals::Signals;
use crate::environment::{DATABASE_PASSWORD, secret};
use crate::job::name::label;
use crate::outbox::{Address, Dialect, Relay, Table};
use crate::store::Store;
use crate::store::jobs::enqueue::Terms;
use crate::web::{self, Role};
use crate::{Admin, Error, Result};

const POLL_INTERVALS: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(1)..=Duration::from_mins(1);

impl DatabaseArgs {
    fn address(&self, url: &str) -> Result<Address> {
        Address::new(url, secret(DATABASE_PASSWORD), self.database_password_file.clone())
    }
}

pub(super) fn print_schema(database: &str, setup: &Setup) -> Result<()> {
    let dialect = Dialect::named(database)
        .ok_or_else(|| Error::invalid("--database must be postgres, mysql or sqlite"))?;
    setup
        .output
        .show(&json!({ "sql": dialect.schema() }), || dialect.schema().trim_end().to_owned())
}

pub(super) async fn install(args: &DatabaseArgs, setup: &Setup) -> Result<()> {
    let address = args.address(&args.database)?.creating();
    let (name, created) = (address.name(), Table::new(address).install().await?);
    setup.output.show(&json!({ "created": created }), || match created {
        true => format!("Created the table ackline_outbox in {name}."),
        false => format!("The table ackline_outbox is already in {name}."),
    })
}

pub(super) async fn run(args: RunArgs, Setup { redis, .. }: Setup) -> Result<()> {
    let address = args.database.address(&args.database.database)?;
    let notifier =
        args.notify_database.as_ref().map(|url| args.database.address(url)).transpose()?;
    if notifier
        .as_ref()
        .is_some_and(|it| [it.dialect(), address.dialect()] != [Dialect::Postgres; 2])
    {
        return Err(Error::invalid("--notify-database is only for Postgres"));
    }
    if !POLL_INTERVALS.contains(&args.poll_interval.0) {
        return Err(Error::invalid("--poll-interval must be from 1ms to 1m"));
    }
    if let Some(name) = &args.name {
        label(name.as_bytes()).map_err(|why| Error::invalid(format!("--name {why}")))?;
    }
    let mut signals = Signals::listen()?;
    let (health, view) = watch::channel(Default::default());
    if let Some(listen) = args.listen {
        web::listen(listen.0, Admin::connect_lazily(redis.clone())?, Role::Relay(view), None)?;
    }
    let relay = Relay {
        name: args.name.unwrap_or_else(|| address.name()),
        notifier: notifier.unwrap_or_else(|| address.clone()),
        table: Table::new(address),
        store: Store::new(&redis)?.unchecked(),
        terms: Terms {
            replicas: args.wait_for_replicas,
            aof: args.wait_for_aof,
            ..Terms::default()
        },
        poll_interval: args.poll_interval.0,
    };
    // It can stop after any step.
    tokio::select! {
        Err(error) = relay.run(health) => Err(error),
        () = signals.next() => Ok(()),
    }
}
