//! The `ACKLINE_*` variables that stand for flags, and those that stand for nothing.

use clap::error::{ContextKind, ContextValue};
use clap::{Arg, ArgMatches, Command};

use crate::environment::{DATABASE_PASSWORD, secret, variable};

const PREFIX: &str = "ACKLINE_";
/// Those that are no flag's, since they hold secrets.
pub(super) const SECRETS: [&str; 5] = [
    DATABASE_PASSWORD,
    "ACKLINE_REDIS_PASSWORD",
    "ACKLINE_SENTINEL_PASSWORD",
    "ACKLINE_DASHBOARD_PASSWORD",
    "ACKLINE_API_TOKEN",
];

pub(super) fn name_of(arg: &Arg) -> Option<&str> {
    arg.get_env()?.to_str()
}

/// Reads the process's arguments and variables. It exits after `--help`, and on bad usage.
pub(super) fn read_arguments(command: &Command) -> ArgMatches {
    with_clean_variables(command.clone()).try_get_matches().unwrap_or_else(|mut error| {
        // The parser's message names only the flag, which the user may never have typed.
        let given = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
        let (flag, value) = (given(ContextKind::InvalidArg), given(ContextKind::InvalidValue));
        let source = all_args(command).into_iter().find_map(|arg| {
            let is_named = flag.split([' ', '=', '[']).next()?.strip_prefix("--") == arg.get_long();
            name_of(arg)
                .filter(|name| is_named && variable(name).is_some_and(|own| own.contains(&value)))
        });
        if let Some(name) = source.filter(|_| !value.is_empty()) {
            error.insert(
                ContextKind::InvalidArg,
                ContextValue::String(format!("{flag}' or '{name}")),
            );
        }
        for kind in
            [ContextKind::InvalidArg, ContextKind::InvalidValue, ContextKind::InvalidSubcommand]
        {
            if error.get(kind).is_some_and(|typed| may_hold_a_password(&typed.to_string())) {
                error.insert(kind, ContextValue::String("(a URL with a password)".to_owned()));
                error.remove(ContextKind::Suggested);
            }
        }
        error.exit()
    })
}

fn may_hold_a_password(typed: &str) -> bool {
    typed
        .split_once("://")
        .is_some_and(|(_, rest)| rest.contains('@') || rest.contains("password="))
}

/// The parser reads variables as they are, so one that needs cleaning becomes its flag's default.
fn with_clean_variables(command: Command) -> Command {
    let clean =
        |arg: Arg| match name_of(&arg).map(|name| (std::env::var(name).ok(), variable(name))) {
            Some((Some(_), None)) => arg.env(None),
            Some((Some(raw), Some(value))) if raw != value => {
                arg.env(None).default_value(value).hide_default_value(true)
            }
            _ => arg,
        };
    command.mut_args(clean).mut_subcommands(with_clean_variables)
}

fn all_args(command: &Command) -> Vec<&Arg> {
    command.get_arguments().chain(command.get_subcommands().flat_map(all_args)).collect()
}

/// Warnings about variables that look like settings and are none. `config` is the config file's text.
pub(super) fn strays(command: &Command, config: &str) -> Vec<String> {
    let known = Vec::from_iter(all_args(command).into_iter().filter_map(name_of).chain(SECRETS));
    let is_stray = |name: &String| {
        name.starts_with(PREFIX)
            && !(known.contains(&name.as_str()) || config.contains(name))
            && !is_given_by_a_platform(name)
    };
    let describe = |name: String| {
        let likeness =
            |other: &&&str| strsim::jaro_winkler(&name[PREFIX.len()..], &other[PREFIX.len()..]);
        let nearest = known
            .iter()
            .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
            .filter(|it| likeness(it) > 0.85);
        let guess = nearest.map(|nearest| format!(". Did you mean {nearest}?")).unwrap_or_default();
        format!("the variable {} is not a setting, and is ignored{guess}", name.escape_debug())
    };
    std::env::vars_os()
        .filter_map(|(name, _)| name.into_string().ok())
        .filter(is_stray)
        .map(describe)
        .collect()
}

/// What a worker gives its programs, what the libraries read, and what Kubernetes makes of a Service named ackline.
fn is_given_by_a_platform(name: &str) -> bool {
    name.starts_with("ACKLINE_JOB_") && secret("ACKLINE_JOB_ID").is_some()
        || ["_SOCKET", "_POOL_QUEUES", "_SERVICE_", "_PORT_"].iter().any(|part| name.contains(part))
        || name == "ACKLINE_BINARY"
        || name.ends_with("_PORT") && secret(name).is_some_and(|value| value.starts_with("tcp://"))
}
