//! Every setting, with the value that applies and where that comes from.

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};
use serde::Serialize;
use serde_json::Value;

use super::hiding::{self, HIDDEN};
use crate::Result;
use crate::cli::environment::{SECRETS, name_of};
use crate::config::Config;
use crate::environment::{secret, variable};

#[derive(Serialize)]
pub(super) struct Setting {
    pub name: String,
    pub value: String,
    pub source: String,
}

/// `redis` says what the Redis URL was understood as.
pub(super) fn settings(
    cli: &Command,
    matches: &ArgMatches,
    config: &Config,
    redis: Option<String>,
) -> Result<Vec<Setting>> {
    let (source, document, mut leaves) = (&config.source, config.source.document(), Vec::new());
    flatten(&mut Vec::new(), &source.parse()?, &mut leaves);
    let locate = |(path, value): (Vec<String>, String)| {
        let line =
            source.line_of(document.as_ref(), &Vec::from_iter(path.iter().map(String::as_str)));
        (
            line,
            Setting {
                name: path.join("."),
                value,
                source: format!("{}, line {line}", source.path.display()),
            },
        )
    };
    let mut in_file = Vec::from_iter(leaves.into_iter().map(locate));
    in_file.sort_by_key(|(line, _)| *line);
    let matches =
        std::iter::successors(Some(matches), |matches| Some(matches.subcommand()?.1)).last();
    let section = |name| {
        cli.find_subcommand(name)
            .into_iter()
            .flat_map(Command::get_arguments)
            .map(move |arg| (name, arg))
    };
    let mut all = Vec::new();
    for (section, arg) in
        cli.get_arguments().map(|arg| ("", arg)).chain(section("worker")).chain(section("serve"))
    {
        let path = Vec::from_iter(
            [section, arg.get_id().as_str()].into_iter().filter(|part| !part.is_empty()),
        );
        let name = path.join(".");
        let written = in_file
            .iter()
            .position(|(_, setting)| setting.name == name)
            .map(|index| in_file.remove(index).1);
        let given = given(arg, matches.filter(|_| section != "serve"));
        let given = given.map(|(value, source)| (hiding::setting(&path, &value), source));
        let found = given
            .or(written.map(|it| (it.value, it.source)))
            .or_else(|| Some((default_of(arg)?, "default".to_owned())));
        if let Some((value, source)) = found.filter(|_| name_of(arg).is_some()) {
            let value = redis.clone().filter(|_| name == "redis").unwrap_or(value);
            all.push(Setting { name, value, source });
        }
    }
    let secrets = SECRETS.into_iter().filter(|name| secret(name).is_some()).map(|name| Setting {
        name: name.trim_start_matches("ACKLINE_").to_lowercase(),
        value: HIDDEN.to_owned(),
        source: name.to_owned(),
    });
    Ok(all
        .into_iter()
        .chain(secrets)
        .chain(in_file.into_iter().map(|(_, setting)| setting))
        .collect())
}

/// The value of a flag, or else of its variable, and the name of that.
fn given(arg: &Arg, matches: Option<&ArgMatches>) -> Option<(String, String)> {
    let id = arg.get_id().as_str();
    if let Some(matches) =
        matches.filter(|matches| matches.value_source(id) == Some(ValueSource::CommandLine))
    {
        let values = Vec::from_iter(matches.get_raw(id)?.map(|value| value.to_string_lossy()));
        return Some((values.join(","), format!("--{}", arg.get_long()?)));
    }
    let mut names = name_of(arg).into_iter().chain((id == "redis").then_some("REDIS_URL"));
    names.find_map(|name| Some((variable(name)?, name.to_owned())))
}

/// Most flags leave their default to the worker, and only their help names it.
fn default_of(arg: &Arg) -> Option<String> {
    let own = arg.get_default_values().first().map(|value| value.to_string_lossy().into_owned());
    own.or_else(|| {
        Some(
            arg.get_help()?
                .to_string()
                .split_once("[default: ")?
                .1
                .trim_end_matches(']')
                .to_owned(),
        )
    })
}

fn flatten(path: &mut Vec<String>, value: &Value, found: &mut Vec<(Vec<String>, String)>) {
    let members: Vec<(String, &Value)> = match value {
        Value::Object(members) => {
            members.iter().map(|(name, value)| (name.clone(), value)).collect()
        }
        Value::Array(items) if items.iter().any(|item| item.is_object() || item.is_array()) => {
            items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
        }
        _ => Vec::new(),
    };
    if members.is_empty() && !path.is_empty() {
        let keys = Vec::from_iter(path.iter().map(String::as_str));
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let shown = |value: &Value| hiding::setting(&keys, &text(value));
        let value = match value {
            Value::Array(words) if matches!(keys[..], ["handlers", _, "exec" | "pool"]) => {
                hiding::arguments(&Vec::from_iter(words.iter().map(text))).join(" ")
            }
            Value::Array(items) => Vec::from_iter(items.iter().map(shown)).join(","),
            other => shown(other),
        };
        found.push((path.clone(), value));
    }
    for (name, value) in members {
        path.push(name);
        flatten(path, value, found);
        path.pop();
    }
}
