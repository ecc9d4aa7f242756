//! Reads a filter from a query, a form or a body.

use crate::error::{Error, Result};
use crate::format::time::parse_past;
use crate::job::filter::Filter;

pub(super) const NAMES: [&str; 7] = ["search", "tag", "type", "key", "since", "until", "group"];

/// `values` are in the order of [`NAMES`]. An error comes with the name of the value that is wrong.
pub(super) fn read(values: [Option<&str>; 7]) -> Result<Filter, (&'static str, Error)> {
    let mut given = NAMES.into_iter().zip(values).filter_map(|(name, value)| Some((name, value?)));
    given.try_fold(Filter::new(), |filter, (name, value)| {
        narrowed(filter, name, value).map_err(|why| (name, why))
    })
}

fn narrowed(filter: Filter, name: &str, value: &str) -> Result<Filter> {
    let time = || parse_past(value).map_err(Error::invalid);
    let filter = match name {
        "search" => filter.search(value),
        "tag" => value.split(',').fold(filter, Filter::tag),
        "type" => filter.job_type(value),
        "key" => filter.key(value),
        "since" => filter.since(time()?),
        "until" => filter.until(time()?),
        _ => filter.group(value),
    };
    filter.check()?;
    Ok(filter)
}
