//! The names and values of a query or a form.

use crate::job::filter::Filter;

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

    pub fn filter(&self) -> Filter {
        let given = |name| self.optional(name).into_iter();
        let filter = given("type").fold(Filter::new(), Filter::job_type);
        let filter = given("key").fold(filter, Filter::key);
        given("up_to").fold(given("group").fold(filter, Filter::group), Filter::up_to)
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
