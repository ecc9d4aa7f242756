//! `ackline config`: finds mistakes in the settings before a worker does.

mod hiding;
mod listing;
mod sample;

use clap::ArgMatches;
use schemars::generate::SchemaSettings;
use serde::Serialize;

use self::listing::Setting;
use self::sample::Sample;
use super::environment;
use super::output::{Output, note, row, table};
use super::worker::{self, Parts};
use crate::config::global::Global;
use crate::config::{Config, File};
use crate::handler::http::{Preview, Probe};
use crate::store::Store;
use crate::{Error, Handlers, Result};

pub(super) const EXAMPLES: &str = r#"Examples:
  ackline config check
  ackline config check --type welcome --payload '{"to":"ada@example.com"}'
  ackline config check --start --queue emails --pool -- python -m ackline myapp.tasks
  ackline config schema > ackline.schema.json"#;
const VALUE_WIDTH: usize = 200;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Check the config file, and show each setting with its source. It takes the flags of `worker`
    Check(Box<Args>),
    /// Print the JSON Schema of ackline.toml, for editors
    Schema,
}

#[derive(clap::Args)]
pub(super) struct Args {
    /// Check only the file's syntax and keys, without the secrets, files and programs that it names
    #[arg(long, conflicts_with_all = ["start", "payload"])]
    syntax: bool,
    /// Require everything that a worker needs except Redis, and start each pool's program once
    #[arg(long)]
    start: bool,
    #[command(flatten)]
    sample: Sample,
    #[command(flatten)]
    worker: worker::Args,
}

#[derive(Serialize)]
struct Report {
    settings: Vec<Setting>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    requests: Vec<Preview>,
}

pub(super) async fn run(
    command: Command,
    (cli, matches): (&clap::Command, &ArgMatches),
    global: &Global,
    handlers: Handlers,
) -> Result<bool> {
    let output = Output { json: global.json };
    let Command::Check(args) = command else {
        let schema = schema();
        return output.show(&schema, || format!("{:#}", schema.as_value())).map(|()| true);
    };
    let config = Config::load(global.config.as_deref())?;
    environment::strays(cli, config.text())
        .iter()
        .for_each(|warning| note(&format!("warning: {warning}")));
    let (redis, requests) = match args.syntax {
        true => (None, Vec::new()),
        false => check(*args, &config, global, handlers)
            .await
            .map(|(redis, requests)| (Some(redis), requests))?,
    };
    // Listing the settings finds the secrets that are written into the file, so it comes first.
    let settings = listing::settings(cli, matches, &config, redis)?;
    let report =
        Report { settings, requests: requests.into_iter().map(sample::without_secrets).collect() };
    output.show(&report, || report.describe(&config)).map(|()| true)
}

/// Gives the Redis that would be used, and the sample's requests.
async fn check(
    args: Args,
    config: &Config,
    global: &Global,
    handlers: Handlers,
) -> Result<(String, Vec<Preview>)> {
    let (redis, http) = (config.redis(global)?, args.worker.http.clone());
    let Parts { settings, handlers, pools } =
        worker::gather(args.worker, config, &redis, handlers)?;
    if let Some(url) = &settings.ready_url {
        Probe::new(url).map_err(|why| Error::invalid(format!("ready_url: {why}")))?;
    }
    // A file may be for `serve` alone, or leave the queues and the handler to each worker's flags.
    if args.start || !handlers.is_empty() && config.queues_to_serve(&settings).is_ok() {
        worker::assemble(&settings, handlers, config, &redis)?.0.check()?;
    } else {
        Store::new(&redis)?;
    }
    if args.start {
        pools.try_starting().await?;
    }
    Ok((redis.describe()?, args.sample.requests(config, &settings, http.as_deref(), &redis)?))
}

fn schema() -> schemars::Schema {
    // TOML has no null, and the editors that complete TOML know draft 7.
    let without_null = |schema: &mut schemars::Schema| {
        for (key, null) in
            [("type", serde_json::json!("null")), ("anyOf", serde_json::json!({"type": "null"}))]
        {
            schema
                .get_mut(key)
                .and_then(|list| list.as_array_mut())
                .into_iter()
                .for_each(|list| list.retain(|item| *item != null));
        }
    };
    let settings = SchemaSettings::draft07()
        .with_transform(schemars::transform::RecursiveTransform(without_null));
    settings.into_generator().into_root_schema_for::<File>()
}

impl Report {
    fn describe(&self, config: &Config) -> String {
        if !self.requests.is_empty() {
            return Vec::from_iter(self.requests.iter().map(sample::describe)).join("\n\n");
        }
        let rows = self.settings.iter().map(|it| row([&it.name, &it.value, &it.source]));
        let settings =
            table([row([&"SETTING", &"VALUE", &"SOURCE"])].into_iter().chain(rows), VALUE_WIDTH);
        match config.source.path.as_os_str().is_empty() {
            true => format!("{settings}\n\nThe settings are valid. There is no config file."),
            false => format!("{settings}\n\n{} is valid.", config.source.path.display()),
        }
    }
}
