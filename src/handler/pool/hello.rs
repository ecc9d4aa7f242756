//! What a pool's program says of itself when it is ready for jobs.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::format::text::without_value;
use crate::format::time::{Span, Timeout};
use crate::handler::CATCH_ALL;
use crate::handler::declared::DeclaredTypes;
use crate::job::policy::{Policy, Rules};

pub(super) struct Hello {
    pub slots: usize,
    /// If it has named its types, it is sent no other.
    pub types: Option<HashSet<String>>,
    /// The types whose payloads it takes as bytes, even if they are JSON. `*` stands for all.
    pub raw: HashSet<String>,
    pub declared: DeclaredTypes,
    /// It wants a `settled` for each run.
    pub wants_receipts: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    timeout: Option<Timeout>,
    kill_after: Option<Span>,
    max_attempts: Option<u32>,
    backoff: Option<Span>,
    max_backoff: Option<Span>,
    expires_in: Option<Span>,
    max_snooze: Option<Span>,
    max_crashes: Option<u32>,
    result_ttl: Option<Span>,
    at_most_once: Option<bool>,
    #[serde(default)]
    final_run: bool,
}

impl Hello {
    pub fn new(
        slots: usize,
        types: Option<HashSet<String>>,
        raw: HashSet<String>,
        options: HashMap<String, Box<RawValue>>,
    ) -> Result<Self, String> {
        let named = || types.iter().flatten();
        let only = named().next().filter(|_| named().count() == 1).cloned();
        let mut declared = DeclaredTypes { options: HashMap::new(), only };
        for (name, json) in options {
            let policy =
                policy(&json).map_err(|why| format!("its options for the type {name:?}: {why}"))?;
            declared.options.insert(name, policy);
        }
        let fallback = declared.options.get(CATCH_ALL).cloned().unwrap_or_default();
        for name in named() {
            declared.options.entry(name.clone()).or_insert_with(|| fallback.clone());
        }
        Ok(Self { slots, types, raw, declared, wants_receipts: false })
    }

    /// A job without a type goes to the program's only handler.
    pub fn takes_raw(&self, job_type: Option<&str>) -> bool {
        match job_type {
            _ if self.raw.contains(CATCH_ALL) => true,
            Some(name) => self.raw.contains(name),
            None => self.types.as_ref().is_some_and(|types| types.len() == 1 && *types == self.raw),
        }
    }
}

fn policy(json: &RawValue) -> Result<Policy, String> {
    let options: Options = serde_path_to_error::deserialize(json)
        .map_err(|error| without_value(&error.to_string()))?;
    let time = |span: Option<Span>| span.map(|span| span.0);
    let policy = Policy {
        timeout: options.timeout.map(|limit| limit.0),
        kill_after: time(options.kill_after),
        max_attempts: options.max_attempts,
        backoff: time(options.backoff),
        max_backoff: time(options.max_backoff),
        expires_in: time(options.expires_in),
        max_snooze: time(options.max_snooze),
        max_crashes: options.max_crashes,
        result_ttl: time(options.result_ttl),
        at_most_once: options.at_most_once,
        final_run: options.final_run,
        ..Policy::new()
    };
    policy.over(&Rules::default()).map(|_| policy).map_err(|error| error.to_string())
}
