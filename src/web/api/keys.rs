//! The routes for one `key` of a queue, and its record.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde::Deserialize;
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::access::{Access, Change, ChangeWithBody, Read};
use super::json::{Body, Json};
use super::limits::KeyLimitChanges;
use super::lists::{self, Listed, Paging};
use super::problem::{Problem, Reply, patiently, to_the_end};
use crate::format::time::parse_past;
use crate::{Affected, Cleared, KeyInfo, KeyRecord, Running};

impl<N, Q> Access<N, Q> {
    async fn key(&self) -> Reply<Json<KeyInfo>> {
        patiently(self.api.admin.key(self.queue.as_str(), &self.id)).await.map(Json)
    }
}

/// List keys
///
/// Needs the scope `read`. The first page has the busiest keys. Every page has some that are paused, disabled or overridden.
#[utoipa::path(get, path = "/api/v1/queues/{queue}/keys", tag = "keys", params(Paging), responses((status = 200, description = "A page of keys.", body = Listed<KeyInfo>)))]
pub(super) async fn list_keys(
    Access { api, queue, query, .. }: Access<Read, Paging>,
) -> Reply<Json<Listed<KeyInfo>>> {
    lists::page(api.admin.keys(queue.as_str(), query.cursor.as_deref(), lists::limit(query.limit)?))
        .await
}

/// Get a key
///
/// Needs the scope `read`. The key need not have been used yet. No secret of its record is shown.
#[utoipa::path(get, path = "/api/v1/queues/{queue}/keys/{key}", tag = "keys", responses((status = 200, description = "The key.", body = KeyInfo)))]
pub(super) async fn get_key(access: Access<Read>) -> Reply<Json<KeyInfo>> {
    access.key().await
}

/// Pause a key
///
/// Needs the scope `admin`. Its running jobs go on.
#[utoipa::path(post, path = "/api/v1/queues/{queue}/keys/{key}/pause", tag = "keys", responses((status = 200, description = "The key.", body = KeyInfo)))]
pub(super) async fn pause_key(access: Access<Change>) -> Reply<Json<KeyInfo>> {
    patiently(access.api.admin.pause_key(access.queue.as_str(), &access.id)).await?;
    access.key().await
}

/// Resume a key
///
/// Needs the scope `admin`. It also enables the key, and ends whatever else holds its jobs.
#[utoipa::path(post, path = "/api/v1/queues/{queue}/keys/{key}/resume", tag = "keys", responses((status = 200, description = "The key.", body = KeyInfo)))]
pub(super) async fn resume_key(access: Access<Change>) -> Reply<Json<KeyInfo>> {
    patiently(access.api.admin.resume_key(access.queue.as_str(), &access.id)).await?;
    access.key().await
}

/// Override a key's limits
///
/// Needs the scope `admin`.
#[utoipa::path(patch, path = "/api/v1/queues/{queue}/keys/{key}/limits", tag = "keys", request_body = KeyLimitChanges, responses((status = 200, description = "The key.", body = KeyInfo)))]
pub(super) async fn override_key_limits(
    access: Access<ChangeWithBody>,
    body: Body,
) -> Reply<Json<KeyInfo>> {
    let changes = body.parse::<KeyLimitChanges>()?.overrides()?;
    patiently(access.api.admin.override_key(access.queue.as_str(), &access.id, &changes)).await?;
    access.key().await
}

/// Clear a key's overrides
///
/// Needs the scope `admin`.
#[utoipa::path(delete, path = "/api/v1/queues/{queue}/keys/{key}/limits", tag = "keys", responses((status = 200, description = "The key.", body = KeyInfo)))]
pub(super) async fn clear_key_overrides(access: Access<Change>) -> Reply<Json<KeyInfo>> {
    patiently(access.api.admin.clear_key_overrides(access.queue.as_str(), &access.id)).await?;
    access.key().await
}

fn past(name: &str, text: &str) -> Reply<SystemTime> {
    parse_past(text).map_err(|why| Problem::invalid(name, why))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Clearing {
    /// The key again, since this cannot be undone.
    confirm: String,
    /// Only jobs that were added before this time, or this long ago.
    #[param(example = "3d")]
    before: Option<String>,
    /// Cancel the running jobs too.
    cancel_running: Option<bool>,
}

/// Clear a key
///
/// Needs the scope `admin`. It cancels the key's unfinished jobs.
#[utoipa::path(post, path = "/api/v1/queues/{queue}/keys/{key}/clear", tag = "keys", params(Clearing), responses((status = 200, description = "What was cancelled.", body = Cleared)))]
pub(super) async fn clear_key(access: Access<Change, Clearing>) -> Reply<Json<Cleared>> {
    if access.query.confirm != access.id {
        return Err(Problem::invalid("confirm", "must be the key"));
    }
    let before = access.query.before.as_deref().map(|text| past("before", text)).transpose()?;
    // This shows whether Redis answers, since the work itself has no time limit.
    access.key().await?;
    let Access { api, queue, id, query, .. } = access;
    let running = if query.cancel_running == Some(true) { Running::Cancel } else { Running::Leave };
    to_the_end(async move { api.admin.clear_key(queue.as_str(), &id, before, running).await })
        .await
        .map(Json)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Replay {
    /// A time, or a duration that stands for so long ago.
    #[param(example = "2h")]
    since: String,
}

/// Replay a key
///
/// Needs the scope `admin`. It retries the key's jobs that have died since a time, and resumes the key.
#[utoipa::path(post, path = "/api/v1/queues/{queue}/keys/{key}/replay", tag = "keys", params(Replay), responses((status = 200, description = "What was retried.", body = Affected)))]
pub(super) async fn replay_key(access: Access<Change, Replay>) -> Reply<Json<Affected>> {
    let since = past("since", &access.query.since)?;
    access.key().await?;
    let Access { api, queue, id, .. } = access;
    to_the_end(async move { api.admin.replay_key(queue.as_str(), &id, since).await })
        .await
        .map(Json)
}

/// Changes to a key's record. A member that is left out stays as it is.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"url": "https://acme.example/hooks", "secrets": ["whsec_c2VjcmV0"]})))]
struct RecordChanges {
    /// Where its requests go.
    url: Option<String>,
    /// All of its signing secrets, with the newest first.
    secrets: Option<Vec<String>>,
    /// A signing secret to put before those that it has.
    add_secret: Option<String>,
    /// Keep only this many of the newest secrets.
    #[schema(maximum = 255)]
    keep_secrets: Option<u8>,
    /// All of its headers.
    headers: Option<BTreeMap<String, String>>,
    /// All of its values that are no secrets.
    values: Option<BTreeMap<String, String>>,
}

impl RecordChanges {
    /// Serde's message would quote a secret that is in the wrong place.
    fn read(body: &Body) -> Reply<Self> {
        serde_path_to_error::deserialize(body.parse::<Value>()?).map_err(|error| {
            let why = crate::format::text::without_value(&error.inner().to_string());
            Problem::invalid(&super::json::field_of(&error, "body"), why)
        })
    }

    fn apply(&self, mut record: KeyRecord) -> KeyRecord {
        if let Some(secrets) = &self.secrets {
            record = secrets.iter().rev().fold(record.keep_secrets(0), KeyRecord::secret);
        }
        if let Some(headers) = &self.headers {
            record.headers.clear();
            record =
                headers.iter().fold(record, |record, (name, value)| record.header(name, value));
        }
        record.values = self.values.clone().unwrap_or(record.values);
        let record = self
            .add_secret
            .iter()
            .fold(self.url.iter().fold(record, KeyRecord::url), KeyRecord::secret);
        self.keep_secrets.map(usize::from).into_iter().fold(record, KeyRecord::keep_secrets)
    }
}

/// Store or change a key's record
///
/// Needs the scope `admin`. An http handler's templates can use the record.
#[utoipa::path(patch, path = "/api/v1/queues/{queue}/keys/{key}/record", tag = "keys", request_body = RecordChanges, responses((status = 200, description = "The key.", body = KeyInfo)))]
pub(super) async fn change_record(
    access: Access<ChangeWithBody>,
    body: Body,
) -> Reply<Json<KeyInfo>> {
    let changes = RecordChanges::read(&body)?;
    let count = changes.secrets.as_ref().map_or(0, Vec::len);
    if count > crate::job::key_record::MAX_SECRETS {
        return Err(Problem::invalid("secrets", "there are too many"));
    }
    if let Some((name, why)) = changes.apply(KeyRecord::new()).fault() {
        return Err(Problem::invalid(name, why));
    }
    let change = access
        .api
        .admin
        .change_key_record(access.queue.as_str(), &access.id, |old| changes.apply(old));
    patiently(change).await.map_err(|problem| problem.about("body"))?;
    access.key().await
}

/// Delete a key's record
///
/// Needs the scope `admin`.
#[utoipa::path(delete, path = "/api/v1/queues/{queue}/keys/{key}/record", tag = "keys", responses((status = 200, description = "The key.", body = KeyInfo)))]
pub(super) async fn delete_record(access: Access<Change>) -> Reply<Json<KeyInfo>> {
    patiently(access.api.admin.delete_key_record(access.queue.as_str(), &access.id)).await?;
    access.key().await
}
