//! The names and values of a query or a form.

use super::Options;
use crate::error::{Error, Result};
use crate::job::filter::Filter;
use crate::web::filters;

#[derive(Clone, Debug, Default)]
pub(super) struct Params(pub Vec<(String, String)>);

impl Params {
    pub fn parse(encoded: &[u8]) -> Self {
        Self(form_urlencoded::parse(encoded).into_owned().collect())
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |pair| pair.0 == name).map(|pair| pair.1.as_str())
    }

    /// Empty if it is missing.
    pub fn get(&self, name: &str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    pub fn optional(&self, name: &str) -> Option<&str> {
        Some(self.get(name)).filter(|value| !value.is_empty())
    }

    pub fn number(&self, name: &str) -> u64 {
        self.get(name).parse().unwrap_or(0)
    }

    pub fn filter(&self, options: &Options) -> Result<Filter> {
        let filter = filters::read(filters::NAMES.map(|name| self.optional(name)));
        let filter = filter.map_err(|(name, why)| Error::invalid(format!("{name}: {why}")))?;
        let mut filter = self.optional("up_to").into_iter().fold(filter, Filter::up_to);
        filter.0.hides_payloads = options.hide_payloads;
        Ok(filter)
    }

    /// The parts of the filter that are given.
    pub fn filters(&self) -> Vec<(&'static str, &str)> {
        filters::NAMES.into_iter().filter_map(|name| Some((name, self.optional(name)?))).collect()
    }

    /// A link to a page with the current queue, state and filter, and with `more`.
    pub fn link_filtered(&self, page: &str, more: &[(&str, &str)]) -> String {
        self.link_keeping(page, &[&["queue", "state"][..], &filters::NAMES].concat(), more)
    }

    /// A link to a page with `changes`, and with those of the current parameters that are in `kept`.
    pub fn link_keeping(&self, page: &str, kept: &[&str], changes: &[(&str, &str)]) -> String {
        let kept = kept.iter().map(|name| (*name, self.get(name)));
        link(page, &kept.chain(changes.iter().copied()).collect::<Vec<_>>())
    }
}

/// Empty values are left out.
pub(super) fn link(page: &str, params: &[(&str, &str)]) -> String {
    let given = params.iter().filter(|(_, value)| !value.is_empty());
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish() {
        query if query.is_empty() => format!("./{page}"),
        query => format!("./{page}?{query}"),
    }
}
