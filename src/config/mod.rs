//! `ackline.toml`, and how it combines with flags and variables.
//!
//! Every command checks the file's form. Only a command that uses a secret or a program needs it.

mod flow;
pub(crate) mod global;
pub(crate) mod secrets;
mod serve;
mod settings;
mod source;
mod values;
mod workflows;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use self::flow::{QueueSettings, ScheduleSettings, SharedSettings};
pub(crate) use self::serve::ServeSettings;
use self::settings::HandlerSettings;
pub(crate) use self::settings::WorkerSettings;
use self::source::Source;
pub(crate) use self::values::{Address, QueueChoice, Size, Span};
use crate::config::global::Global;
use crate::environment::{secret, variable};
use crate::handler::CATCH_ALL;
use crate::handler::graph::{self, Graph};
use crate::handler::http::{Fault, Template};
use crate::handler::pool::Pools;
use crate::job::name::Queue;
use crate::job::policy::Rules;
use crate::{Error, Handler, Handlers, Policy, Redis, Result, Schedule, SharedLimit, Worker};

const DEFAULT_FILE: &str = "ackline.toml";

#[derive(Default)]
pub(crate) struct Config {
    pub file: File,
    pub source: Source,
    /// Whether there is a file. A worker without one declares nothing.
    exists: bool,
}

/// The settings of Ackline's workers, and of its other commands.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "ackline.toml")]
pub(crate) struct File {
    /// The URL of the Redis. It may hold placeholders such as {{ env.REDIS_PASSWORD }}.
    redis: Option<Template>,
    /// The prefix of every Redis key. Default: ackline.
    prefix: Option<String>,
    /// A file that holds Redis's password.
    redis_password_file: Option<PathBuf>,
    /// For rediss://, a PEM file of the only CAs to trust.
    redis_ca_file: Option<PathBuf>,
    /// For rediss://, a PEM file with the client's certificate.
    redis_cert_file: Option<PathBuf>,
    /// For rediss://, a PEM file with that certificate's key.
    redis_key_file: Option<PathBuf>,
    /// For rediss://, the name that the server's certificate has, if that is not the host.
    redis_tls_server_name: Option<String>,
    /// For rediss://, take any certificate.
    redis_insecure: Option<bool>,
    /// The ACL user of the Sentinels themselves.
    sentinel_user: Option<String>,
    /// The settings of `ackline worker`.
    #[serde(default)]
    pub worker: WorkerSettings,
    /// The settings of `ackline serve`.
    #[serde(default)]
    pub serve: ServeSettings,
    /// Each queue's limits, which hold over all workers.
    #[serde(default)]
    queues: BTreeMap<Queue, QueueSettings>,
    /// The handler for each type of job. "*" takes all other types.
    #[serde(default)]
    pub handlers: BTreeMap<String, HandlerSettings>,
    /// Limits that several queues share.
    #[serde(default)]
    shared_limits: BTreeMap<String, SharedSettings>,
    /// Jobs that are added by the clock.
    #[serde(default)]
    schedules: BTreeMap<String, ScheduleSettings>,
}

impl Config {
    pub fn load(named: Option<&Path>) -> Result<Self> {
        let Some(path) = named.or(Some(Path::new(DEFAULT_FILE)).filter(|path| path.exists()))
        else {
            return Ok(Self::default());
        };
        let source = Source::read(path)?;
        let config = Self { file: source.parse()?, source, exists: true };
        if let Some((key, why)) = config.file.worker.apply(Worker::new("", Handlers::new())).fault()
        {
            return Err(config.source.error(&["worker", key], why));
        }
        config.declare(Worker::new("", Handlers::new())).map(drop)?;
        workflows::check(&config.file.handlers).map_err(|fault| config.source.fault(fault))?;
        Ok(config)
    }

    pub fn text(&self) -> &str {
        &self.source.text
    }

    /// Keeps the secrets that are written into the file, and those of `serve`, out of logs and errors.
    pub fn hide_secrets(&self) {
        secrets::hide_variables();
        self.source.parse().iter().for_each(|file| secrets::hide_written(&mut Vec::new(), file));
    }

    pub fn redis(&self, global: &Global) -> Result<Redis> {
        let given = global.redis.clone().filter(|url| !url.is_empty());
        let redis = match (given.or(variable("REDIS_URL")), &self.file.redis) {
            (Some(url), _) => Redis::new(url),
            (None, Some(url)) => {
                Redis::new(url.fixed_url().map_err(|why| self.source.error(&["redis"], why))?)
            }
            (None, None) => Redis::default(),
        };
        let file = &self.file;
        let either = |flag: &Option<PathBuf>, key: &Option<PathBuf>| flag.clone().or(key.clone());
        let password = secret("ACKLINE_REDIS_PASSWORD");
        let password_file = either(
            &global.redis_password_file,
            if password.is_some() { &None } else { &file.redis_password_file },
        );
        let redis = password.into_iter().fold(redis, Redis::password);
        let redis = password_file.into_iter().fold(redis, Redis::password_file);
        let redis =
            secret("ACKLINE_SENTINEL_PASSWORD").into_iter().fold(redis, Redis::sentinel_password);
        let user = global.sentinel_user.iter().chain(&file.sentinel_user).take(1);
        let name = global.redis_tls_server_name.iter().chain(&file.redis_tls_server_name).take(1);
        let redis = name.fold(user.fold(redis, Redis::sentinel_user), Redis::tls_server_name);
        let redis = redis.insecure(global.redis_insecure.or(file.redis_insecure).unwrap_or(false));
        let redis = either(&global.redis_ca_file, &file.redis_ca_file)
            .into_iter()
            .fold(redis, Redis::ca_file);
        let redis = match (
            either(&global.redis_cert_file, &file.redis_cert_file),
            either(&global.redis_key_file, &file.redis_key_file),
        ) {
            (Some(certificate), Some(key)) => redis.client_certificate(certificate, key),
            (None, None) => redis,
            _ => {
                return Err(Error::invalid(
                    "a client certificate needs both --redis-cert-file and --redis-key-file",
                ));
            }
        };
        Ok(global.prefix.iter().chain(&self.file.prefix).take(1).fold(redis, Redis::prefix))
    }

    /// Gives the worker the limits and schedules.
    pub fn declare(&self, mut worker: Worker) -> Result<Worker> {
        for (queue, settings) in &self.file.queues {
            let limits = settings
                .limits()
                .map_err(|(key, why)| self.source.error(&["queues", queue.as_str(), key], why))?;
            worker = worker.limits(queue.as_str(), limits);
        }
        for (name, SharedSettings { limit, queues }) in &self.file.shared_limits {
            let shared = SharedLimit::new(name, *limit, queues);
            shared.check().map_err(|error| self.source.error(&["shared_limits", name], error))?;
            worker = worker.shared_limit(shared);
        }
        let schedule = |(name, settings): (&String, &ScheduleSettings)| {
            settings
                .schedule(name)
                .map_err(|(key, why)| self.source.error(&["schedules", name, key], why))
        };
        let schedules: Vec<Schedule> =
            self.file.schedules.iter().map(schedule).collect::<Result<_>>()?;
        Ok(if self.exists { worker.schedules(schedules) } else { worker })
    }

    /// The queues that were chosen, or else all that the file declares, with equal weights.
    pub fn queues_to_serve(&self, settings: &WorkerSettings) -> Result<Vec<(String, Option<u32>)>> {
        let mut queues: Vec<_> =
            settings.queues.iter().map(|choice| (choice.0.clone(), choice.1)).collect();
        if queues.is_empty() {
            queues.extend(self.file.queues.keys().map(|queue| (queue.to_string(), Some(1))));
        }
        match queues.is_empty() {
            true => Err(Error::invalid(
                "the worker has no queue. Add --queue NAME, or set worker.queues in ackline.toml",
            )),
            false => Ok(queues),
        }
    }

    /// Adds the file's handlers to those written in Rust. `catch_all` goes before the file's own.
    pub fn handlers(
        &self,
        mut handlers: Handlers,
        catch_all: Option<Handler>,
        worker: &Policy,
        pools: &mut Pools,
    ) -> Result<Handlers> {
        let base = worker.over(&Rules::default())?;
        let overridden = catch_all.is_some();
        handlers = catch_all.into_iter().fold(handlers, Handlers::catch_all);
        let mut tables = Vec::from_iter(&self.file.handlers);
        // The catch-all comes first, since a table with only settings is for its pool.
        tables.sort_by_key(|(name, _)| *name != CATCH_ALL);
        for (name, settings) in tables {
            let job_type = Some(name.as_str()).filter(|name| *name != CATCH_ALL);
            let at = |fault: Fault| self.source.fault(fault.under(name).under("handlers"));
            let own = handlers.policy_of(job_type);
            let policy = settings.policy(own.as_deref().unwrap_or(&Policy::new()));
            let rules = policy.over(&base).map_err(|error| at(Fault::new(error)))?;
            let kinds = [
                settings.exec.is_some(),
                settings.pool.is_some(),
                settings.http.is_some(),
                settings.poll.is_some(),
                settings.workflow.is_some(),
            ];
            let follow_ups: Vec<_> = settings
                .follow_up
                .iter()
                .map(|job| job.build().map_err(|error| at(Fault::new(error).under("follow_up"))))
                .collect::<Result<_>>()?;
            match own {
                Some(_) if !follow_ups.is_empty() => {
                    return Err(at(Fault::new(
                        "follow_up is for exec, pool, http, poll and workflow; a Rust handler calls Context::follow_up",
                    )));
                }
                Some(own) if !kinds.contains(&true) || (overridden && job_type.is_none()) => {
                    *own = policy
                }
                Some(_) => {
                    return Err(at(Fault::new(
                        "this program has a Rust handler for that type; remove exec, pool, http, poll or workflow",
                    )));
                }
                None => {
                    let handler = match handlers.catch_all_pool().filter(|_| !kinds.contains(&true))
                    {
                        Some(pool) => pool,
                        None => build(settings, &rules, pools).map_err(at)?,
                    };
                    job_type.inspect(|job_type| handler.expect_type(job_type));
                    let handler = handler.followed_by(follow_ups).policy(policy);
                    handlers = match job_type {
                        Some(job_type) => handlers.handle(job_type, handler),
                        None => handlers.catch_all(handler),
                    };
                }
            }
        }
        Ok(handlers)
    }
}

fn build(settings: &HandlerSettings, rules: &Rules, pools: &mut Pools) -> Result<Handler, Fault> {
    match (&settings.exec, &settings.pool, &settings.http, &settings.poll, &settings.workflow) {
        (Some(command), None, None, None, None) => {
            Handler::exec(command).map_err(|error| Fault::new(error).under("exec"))
        }
        (None, Some(command), None, None, None) => {
            pools.handler(command).map_err(|error| Fault::new(error).under("pool"))
        }
        (None, None, Some(http), None, None) => http.handler().map_err(|fault| fault.under("http")),
        (None, None, None, Some(poll), None) => {
            poll.handler(rules.timeout).map_err(|fault| fault.under("poll"))
        }
        (None, None, None, None, Some(steps)) => {
            Ok(graph::handler(Some(Graph::new(steps).map_err(|fault| fault.under("workflow"))?)))
        }
        _ => Err(Fault::new(
            "give exactly one of exec, pool, http, poll and workflow. A table with only settings needs a pool as the catch-all handler",
        )),
    }
}
