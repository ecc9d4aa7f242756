//! Reads a stream entry, which anyone may have written, into a job.

use std::time::Duration;

use super::{
    AT_MOST_ONCE, BACKOFF, DEDUP_TTL, Entry, FINAL_RUN, Invalid, MAX_BACKOFF, MAX_FIELDS, RESERVED,
    RawEntry, UNIQUE, has_future_prefix, reserved_index,
};
use crate::format::text::quoted;
use crate::format::time::{millis, parse_delay, parse_duration, parse_time};
use crate::job::parent::Parent;
use crate::job::payload::Encoding;
use crate::job::priority::{PRIORITY, read_priority};
use crate::job::replacement::{DEBOUNCE, MAX_WAIT, REPLACE, Replacement};
use crate::job::tags::{TAGS, read_tags};
use crate::job::trace_context::{read_traceparent, read_tracestate};
use crate::job::values::{
    object_of, read_count, read_encoding, read_flag, read_metadata, read_positive_duration,
    read_timeout,
};
use crate::job::{name, on_dead, parent, signal};

impl RawEntry {
    pub fn parse(self, max_payload: usize) -> Result<Entry, Invalid> {
        let mut job = Entry { id: self.job_id(), origin: self.origin(), ..Entry::default() };
        match job.fill(self, max_payload) {
            Ok(()) => Ok(job),
            Err(reason) => Err(Invalid { id: job.id, origin: job.origin, reason }),
        }
    }
}

/// What has been read of an entry and can only be judged once all of it has.
#[derive(Default)]
struct Reading {
    payload: Option<Vec<u8>>,
    id: Option<String>,
    delay: Option<Duration>,
    expires_in: Option<Duration>,
}

impl Entry {
    fn fill(&mut self, mut raw: RawEntry, max_payload: usize) -> Result<(), String> {
        let record = raw.take_record().transpose()?;
        self.record = record.unwrap_or_default();
        check_size(&raw, max_payload)?;
        let mut reading = Reading::default();
        let mut reserved_seen = [false; RESERVED.len()];
        let mut others = Vec::new();
        for (name, value) in raw.fields {
            let name = String::from_utf8(name).map_err(|error| {
                format!("the field name {} is not valid UTF-8", quoted(error.as_bytes()))
            })?;
            let Some(index) = reserved_index(&name) else {
                match has_future_prefix(&name) {
                    true if value.is_empty() => {}
                    true => _ = self.unknown_field.get_or_insert_with(|| quoted(name.as_bytes())),
                    false => others.push((name, value)),
                }
                continue;
            };
            let name = RESERVED[index];
            if std::mem::replace(&mut reserved_seen[index], true) {
                return Err(format!("{name}: appears more than once"));
            }

            if name == "payload" {
                reading.payload = Some(value);
            } else if !value.is_empty() {
                self.set(name, &value, &mut reading).map_err(|why| format!("{name}: {why}"))?;
            }
        }
        if !others.is_empty() {
            self.metadata = read_metadata(others)?;
        }
        self.complete(reading)
    }

    fn set(&mut self, name: &str, value: &[u8], reading: &mut Reading) -> Result<(), String> {
        let text = || str::from_utf8(value).map_err(|_| "is not valid UTF-8".to_owned());
        let label = || name::label(value).map(str::to_owned);
        match name {
            "type" => self.job_type = Some(label()?),
            "id" => reading.id = Some(name::job_id(value)?.to_owned()),
            "key" => self.key = Some(label()?),
            TAGS => self.tags = read_tags(value)?,
            "reply_to" => self.reply_to = Some(label()?),
            "batch" => self.batch = Some(label()?),
            "after_batch" => self.after_batch = Some(label()?),
            "encoding" => self.payload.encoding = Some(read_encoding(value)?),
            "delay" => reading.delay = Some(parse_delay(text()?)?),
            "run_at" => self.start_at = Some(parse_time(text()?)?),
            "expires_in" => reading.expires_in = Some(read_positive_duration(text()?)?),
            "timeout" => self.timeout = Some(read_timeout(text()?)?),
            BACKOFF => self.backoff = Some(parse_duration(text()?)?),
            MAX_BACKOFF => self.max_backoff = Some(parse_duration(text()?)?),
            AT_MOST_ONCE => self.at_most_once = Some(read_flag(value)?),
            // Only `admission.lua` acts on it.
            UNIQUE if matches!(value, b"true" | b"false") => {}
            UNIQUE => return Err(format!("{} is neither true nor false", quoted(value))),
            FINAL_RUN if matches!(value, b"cancel" | b"clear") => self.reports_cancel = true,
            FINAL_RUN => return Err(format!("{} is neither cancel nor clear", quoted(value))),
            DEDUP_TTL => self.dedup_ttl = Some(parse_duration(text()?)?),
            // Only the scripts act on it.
            PRIORITY => _ = read_priority(text()?)?,
            "max_attempts" => self.max_attempts = Some(read_count(text()?)?),
            "traceparent" => self.traceparent = read_traceparent(value),
            "tracestate" => self.tracestate = read_tracestate(value),
            on_dead::MARK => self.on_dead_of = Some(label()?),
            DEBOUNCE | MAX_WAIT => {
                let (own, time) =
                    (self.replacement.get_or_insert_default(), read_positive_duration(text()?)?);
                *if name == DEBOUNCE { &mut own.debounce } else { &mut own.max_wait } = Some(time);
            }
            REPLACE if read_flag(value)? => _ = self.replacement.get_or_insert_default(),
            parent::PARENT => {
                let parent = Parent::parse(value).ok_or("is not as Ackline writes it")?;
                self.workflow.get_or_insert_default().parent = Some(parent);
            }
            parent::RESUMED => {
                self.workflow.get_or_insert_default().is_graph = text()? == parent::GRAPH
            }
            signal::NAME => self.workflow.get_or_insert_default().signal = Some(label()?),
            signal::JOB => self.workflow.get_or_insert_default().signal_for = Some(label()?),
            _ => {}
        }
        Ok(())
    }

    fn complete(&mut self, reading: Reading) -> Result<(), String> {
        let after = |start: u64, duration| start.saturating_add(millis(duration));
        self.start_at = self.start_at.max(reading.delay.map(|delay| after(self.origin.ms, delay)));
        self.tracestate.take_if(|_| self.traceparent.is_none());
        if self.batch.is_some() && self.batch == self.after_batch {
            return Err("after_batch: a job cannot wait for the batch that it is in".to_owned());
        }
        if self
            .workflow
            .as_ref()
            .is_some_and(|has| has.signal.is_some() != has.signal_for.is_some())
        {
            return Err(format!("{}: a signal needs both this and {}", signal::NAME, signal::JOB));
        }
        match self.workflow.as_mut().filter(|has| has.signal.is_some()) {
            Some(_) if self.replacement.is_some() || self.dedup_ttl.is_some() => {
                return Err(format!("a signal cannot have {DEBOUNCE}, {REPLACE} or {DEDUP_TTL}"));
            }
            Some(fields) => fields.signal_id = reading.id,
            None => self.has_own_id = reading.id.is_some(),
        }
        if let Some(Replacement { debounce, max_wait }) = self.replacement {
            let name = if debounce.is_some() { DEBOUNCE } else { REPLACE };
            if max_wait.is_some() && debounce.is_none() {
                return Err(format!("{MAX_WAIT}: needs {DEBOUNCE}"));
            } else if !self.has_own_id || self.after_batch.is_some() {
                return Err(format!("{name}: needs an id, and cannot go with after_batch"));
            }
        }
        if self.dedup_ttl.is_some() && !self.has_own_id {
            return Err(format!("{DEDUP_TTL}: needs an id"));
        }
        self.expires_at = reading.expires_in.map(|life| self.end_of(life));
        self.payload.bytes = match reading.payload {
            Some(bytes) if !bytes.is_empty() => bytes,
            _ if self.payload.encoding == Some(Encoding::Msgpack) => {
                return Err("encoding: is msgpack, but there is no payload field".to_owned());
            }
            _ if self.metadata.is_empty()
                && let Some(report) = self.batch_report() =>
            {
                report.into()
            }
            _ => object_of(&std::mem::take(&mut self.metadata)),
        };
        Ok(())
    }
}

fn check_size(raw: &RawEntry, max_payload: usize) -> Result<(), String> {
    let too_large =
        |what: String, size| format!("{what}: {size} bytes is over max_payload ({max_payload})");
    let (count, withheld_rest) = match &raw.withheld {
        Some((name, count)) if name == b"_fields" => (*count, 0),
        Some((name, size)) if name == b"_others" => (0, *size),
        Some((name, size)) => return Err(too_large(quoted(name), *size)),
        None => (raw.fields.len(), 0),
    };
    if count > MAX_FIELDS {
        return Err(format!("the entry has {count} fields, and the limit is {MAX_FIELDS}"));
    }
    let payload = raw.get("payload").map_or(0, <[u8]>::len);
    let rest = withheld_rest.max(raw.size() - payload);
    if payload > max_payload {
        return Err(too_large(quoted(b"payload"), payload));
    }
    if rest > max_payload {
        return Err(too_large("the fields other than payload".to_owned(), rest));
    }
    Ok(())
}
