//! What the routes that list things share.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::json::Json;
use super::problem::{Problem, Reply, patiently};
use crate::web::filters;
use crate::{Filter, Page};

const DEFAULT_LIMIT: usize = 50;
const MAX_LIMIT: usize = 1000;

/// A part of a list.
#[derive(Serialize, ToSchema)]
pub(super) struct Listed<T> {
    pub items: Vec<T>,
    /// The cursor for the next page, or `null` at the end.
    pub next: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Paging {
    /// The `next` of the page before.
    pub cursor: Option<String>,
    /// About how many to list. The default is 50.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<usize>,
}

pub(super) fn limit(given: Option<usize>) -> Reply<usize> {
    match given.unwrap_or(DEFAULT_LIMIT) {
        limit @ 1..=MAX_LIMIT => Ok(limit),
        _ => Err(Problem::invalid("limit", format!("must be from 1 to {MAX_LIMIT}"))),
    }
}

/// `values` are in the order of [`filters::NAMES`].
pub(super) fn filter(values: [&Option<String>; 7]) -> Reply<Filter> {
    filters::read(values.map(Option::as_deref)).map_err(|(name, why)| Problem::invalid(name, why))
}

/// For a call whose other inputs have been checked, so that only its cursor can be invalid.
pub(super) async fn page<T>(
    call: impl Future<Output = crate::Result<Page<T>>>,
) -> Reply<Json<Listed<T>>> {
    let page = patiently(call).await.map_err(|problem| problem.about("cursor"))?;
    Ok(Json(Listed { items: page.items, next: page.next }))
}
