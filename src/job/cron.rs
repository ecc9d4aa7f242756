//! Cron patterns, as crontab, Quartz, Kubernetes and Go programs write them.

use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};

use crate::format::text::quoted;
use crate::format::time::parse_duration;

const MAX_PATTERN: usize = 256;
/// The name of each field's unit, its last value, and how many values it has.
const FIELDS: [(&str, u32, u32); 6] = [
    ("seconds", 59, 60),
    ("minutes", 59, 60),
    ("hours", 23, 24),
    ("days", 31, 31),
    ("months", 12, 12),
    ("weekdays", 7, 7),
];

pub(super) enum Meaning {
    Pattern(String),
    Interval(Duration),
}

/// What a user's text means, and the time zone that it names.
pub(super) fn read(text: &str) -> Result<(Meaning, Option<&str>), String> {
    let refuse = |why: String| format!("{} is not a cron pattern: {why}", quoted(text.as_bytes()));
    if text.len() > MAX_PATTERN {
        return Err(refuse("it is too long".to_owned()));
    }
    let mut fields = Vec::from_iter(text.split_whitespace());
    let zone = fields
        .first()
        .and_then(|first| first.strip_prefix("CRON_TZ=").or(first.strip_prefix("TZ=")));
    fields.drain(..usize::from(zone.is_some()));
    let pattern = match &fields[..] {
        [name, interval @ ..] if name.eq_ignore_ascii_case("@every") => {
            return Ok((
                Meaning::Interval(parse_duration(&interval.join(" ")).map_err(refuse)?),
                zone,
            ));
        }
        [name] if name.starts_with('@') => (*name).to_owned(),
        [_, _, _, _, _] | [_, _, _, _, _, _] => {
            let read = fields
                .iter()
                .zip(&FIELDS[6 - fields.len()..])
                .map(|(text, field)| read_field(text, *field));
            read.collect::<Result<Vec<_>, _>>().map_err(refuse)?.join(" ")
        }
        _ => {
            return Err(refuse(format!(
                "it has {} fields. Write five, or six with seconds first, and no year or command",
                fields.len()
            )));
        }
    };
    parse(&pattern).map_err(|error| refuse(error.to_string()))?;
    Ok((Meaning::Pattern(pattern), zone))
}

fn read_field(text: &str, (unit, last, values): (&str, u32, u32)) -> Result<String, String> {
    let item = |item: &str| match item.split_once('/') {
        Some((_, step)) if step.parse().is_ok_and(|step: u32| step > values) => Err(format!(
            "its {unit} start again after {values}, so a step of {step} cannot mean every {step} {unit}. \
             For an interval, use every in place of cron"
        )),
        // Sunday is also 7, and a step from Monday must not reach it.
        Some((start, step)) if !start.is_empty() && start.chars().all(char::is_alphanumeric) => {
            Ok(format!("{start}-{}/{step}", if unit == "weekdays" { 6 } else { last }))
        }
        _ => Ok(item.to_owned()),
    };
    Ok(text.split(',').map(item).collect::<Result<Vec<_>, _>>()?.join(","))
}

/// A pattern as it is stored.
pub(super) fn parse(pattern: &str) -> Result<Cron, croner::errors::CronError> {
    // As in crontab, a time without * or / happens once on the days when clocks change.
    let parser = CronParser::builder()
        .seconds(Seconds::Optional)
        .year(Year::Disallowed)
        .fixed_time_rule(FixedTimeRule::NoWildcard);
    let mut fields = Vec::from_iter(pattern.split_whitespace());
    // To Kubernetes and Debian these are `*`, so that the other day field decides alone.
    for day in fields.iter_mut().rev().step_by(2).take(2) {
        if matches!(day.split(',').next(), Some("*" | "*/1")) {
            *day = "*";
        }
    }
    parser.build().parse(&fields.join(" "))
}

/// Whether a stored pattern names times of day, and not an interval.
pub(super) fn has_fixed_times(pattern: &str) -> bool {
    let mut minutes_and_hours = pattern.split_whitespace().rev().skip(3).take(2);
    !pattern.eq_ignore_ascii_case("@hourly")
        && minutes_and_hours.all(|field| !field.contains(['*', '/']))
}
