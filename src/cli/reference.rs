//! Keeps the manual's references in step with the code. `UPDATE_DOCS=1 cargo test --lib reference` rewrites
//! the part of docs/cli.md that is generated.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};

use clap::{Arg, Command};
use serde_json::Value;

use super::args::Cli;

const MARK: &str = "<!-- The rest is generated from the code. See src/cli/reference.rs. -->\n";

fn page(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(name)
}

fn read(name: &str) -> String {
    std::fs::read_to_string(page(name)).unwrap()
}

fn schema() -> Value {
    serde_json::from_str(&read("ackline.schema.json")).unwrap()
}

fn help(arg: &Arg) -> String {
    arg.get_help().expect("every argument has help").to_string()
}

/// The flags of `worker` that are also keys of `[worker]`, which docs/configuration.md describes.
fn worker_keys() -> BTreeMap<String, Arg> {
    let schema = schema();
    let table = schema["properties"]["worker"]["allOf"][0]["$ref"].as_str().unwrap();
    let keys = &schema.pointer(&table[1..]).unwrap()["properties"];
    let worker = Cli::with_examples().find_subcommand("worker").unwrap().clone();
    let flags = worker.get_arguments().map(|arg| (arg.get_id().to_string(), arg.clone()));
    flags.filter(|(key, _)| keys.get(key).is_some()).collect()
}

fn table<'a>(text: &mut String, args: impl Iterator<Item = &'a Arg>) {
    for (index, arg) in args.enumerate() {
        let mut help = help(arg).replace('|', "\\|");
        if let [default] = arg.get_default_values()
            && arg.get_action().takes_values()
        {
            write!(help, " [default: {}]", default.display()).unwrap();
        }
        if let Some(variable) = arg.get_env() {
            write!(help, " [env: `{}`]", variable.display()).unwrap();
        }
        let head = if index == 0 { "\n| Argument | Meaning |\n|---|---|\n" } else { "" };
        writeln!(text, "{head}| `{arg}` | {help} |").unwrap();
    }
}

fn describe(text: &mut String, path: &str, command: &Command, keys: &BTreeMap<String, Arg>) {
    for child in
        command.get_subcommands().filter(|child| child.get_name() != "help" && !child.is_hide_set())
    {
        let path = format!("{path} {}", child.get_name());
        if child.has_subcommands() {
            describe(text, &path, child, keys);
            continue;
        }
        let is_own = |arg: &&Arg| {
            let id = arg.get_id().as_str();
            let is_key = keys.get(id).is_some_and(|key| help(key) == help(arg));
            let is_obvious = id == "help" || arg.is_positional() && ["queue", "id"].contains(&id);
            !(arg.is_global_set() || is_obvious || is_key)
        };
        let usage = |arg: &Arg| format!("{} {arg}", if arg.is_last_set() { " --" } else { "" });
        let positionals: String = child.get_positionals().map(usage).collect();
        let about = child.get_about().expect("every command has help");
        writeln!(text, "\n### {path}\n\n`{path}{positionals}`\n\n{about}.").unwrap();
        table(text, child.get_arguments().filter(is_own));
    }
}

#[test]
fn the_command_reference_is_up_to_date() {
    let mut cli = Cli::with_examples();
    cli.build();
    let current = read("cli.md");
    let mut text = format!("{}{MARK}\n## Global options\n", current.split_once(MARK).unwrap().0);
    table(&mut text, cli.get_arguments().filter(|arg| arg.is_global_set()));
    text.push_str("\n## Commands\n");
    describe(&mut text, "ackline", &cli, &worker_keys());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(page("cli.md"), &text).unwrap();
    }
    assert!(read("cli.md") == text, "run UPDATE_DOCS=1 cargo test --lib reference");
}

#[test]
fn the_configuration_reference_has_the_workers_keys_with_their_defaults() {
    let text = read("configuration.md");
    let section = text.split("\n## ").find(|it| it.starts_with("`[worker]`")).unwrap();
    let rows = section.lines().filter(|line| line.starts_with("| `")).map(|row| {
        let cells: Vec<_> = row.split('|').map(|cell| cell.trim().trim_matches('`')).collect();
        (cells[1], cells[2])
    });
    let (documented, keys) = (BTreeMap::from_iter(rows), worker_keys());
    assert_eq!(Vec::from_iter(documented.keys().copied()), Vec::from_iter(keys.keys()));
    for (key, arg) in &keys {
        if let Some((_, default)) = help(arg).split_once("[default: ") {
            assert_eq!(documented[key.as_str()], default.trim_end_matches(']'), "{key}");
        }
    }
}

#[test]
fn every_key_of_the_config_file_is_in_the_manual() {
    let mut words = BTreeSet::new();
    for file in std::fs::read_dir(page("")).unwrap().map(|entry| entry.unwrap().path()) {
        if file.extension().is_some_and(|it| it == "md") && !file.ends_with("cli.md") {
            let text = std::fs::read_to_string(file).unwrap();
            let code = text.split('`').skip(1).step_by(2);
            let is_break = |it: char| !it.is_alphanumeric() && it != '_';
            words.extend(code.flat_map(|code| code.split(is_break)).map(str::to_owned));
        }
    }
    let schema = schema();
    let tables = schema["definitions"].as_object().unwrap().values().chain([&schema]);
    let keys = tables.filter_map(|table| table["properties"].as_object()).flat_map(|it| it.keys());
    let (found, missing): (Vec<_>, Vec<_>) = keys.partition(|key| words.contains(*key));
    assert!(missing.is_empty() && found.len() > 100, "the manual lacks {missing:?}");
}
