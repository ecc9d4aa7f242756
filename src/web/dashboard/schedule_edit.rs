//! Stores what the form for a schedule holds.

use super::params::Params;
use crate::admin::{Admin, ScheduleInfo, unknown_schedule};
use crate::error::{Error, Result};
use crate::format::time::parse_duration;
use crate::job::entry::reserved_value;
use crate::job::payload::typed_payload;
use crate::{NewJob, Schedule};

/// `None` for one that a browser would not send back as it is.
pub(super) fn editable_payload(schedule: &ScheduleInfo) -> Option<&str> {
    let text = str::from_utf8(reserved_value(&schedule.fields, "payload")?).ok();
    text.filter(|text| {
        !text.contains(['\r', '\0'])
            && reserved_value(&schedule.fields, "encoding").is_none_or(|name| name == b"json")
    })
}

/// The fields that the form does not have stay as they are.
pub(super) async fn save(admin: &Admin, form: &Params) -> Result<()> {
    let given = |name| Some(form.get(name).trim()).filter(|value| !value.is_empty());
    let (queue, name) = (form.get("queue").trim(), form.get("name").trim());
    let mut fields = match (admin.schedule(queue, name).await?, given("stored")) {
        (Some(old), Some(_)) => old.fields,
        (None, None) => Vec::new(),
        (None, Some(_)) => return Err(unknown_schedule(queue, name)),
        (Some(_), None) => {
            return Err(Error::conflict(format!("queue {queue} has a schedule {name} already")));
        }
    };
    fields.retain(|(name, _)| name != b"type" && name != b"key");
    let job = given("type").into_iter().fold(NewJob::from_fields(fields), NewJob::job_type);
    let job = given("key").into_iter().fold(job, NewJob::key);
    let payload = form.all("payload").next().map(typed_payload).transpose()?;
    let job = payload.into_iter().fold(job, |job, text| job.with("payload", text));
    let every = given("every")
        .map(parse_duration)
        .transpose()
        .map_err(|why| Error::invalid(format!("the interval: {why}")))?;
    let schedule =
        Schedule::by_one_of(name, (given("cron").map(str::to_owned), every), queue, job)?;
    let schedule = given("timezone").into_iter().fold(schedule, Schedule::timezone);
    admin.edit_schedule(schedule.no_overlap(given("no_overlap").is_some())).await.map(drop)
}
