//! Matches the children that a replay asks for to those that were added, so that each outcome goes to its own job.

use std::collections::{HashMap, HashSet};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::children::NewChild;
use crate::job::entry::{is_reserved, reserved_value};

/// A number that is a time within so many seconds of now may have come from a clock.
const CLOCK_RANGE: f64 = 400.0 * 86_400.0;

type Hash = [u8; 8];

/// Hashes of a job's queue, type, key and payload.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Fingerprint {
    exact: Hash,
    /// It ignores timestamps, and the order of an object's members.
    loose: Hash,
}

fn hash<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Hash {
    let mut hasher = sha1_smol::Sha1::new();
    for part in parts {
        hasher.update(&(part.len() as u32).to_le_bytes());
        hasher.update(part);
    }
    hasher.digest().bytes().as_chunks().0[0]
}

fn is_timestamp(value: &Value, now: u64) -> bool {
    let is_near = |number: f64| {
        [1.0, 1e3, 1e6, 1e9]
            .iter()
            .any(|unit| (number / unit - now as f64 / 1e3).abs() < CLOCK_RANGE)
    };
    let is_date = |text: &str| {
        text.get(..10)
            .is_some_and(|date| date.parse::<jiff::civil::Date>().is_ok() && date.contains('-'))
            && text.bytes().all(|byte| byte.is_ascii_digit() || b"-:.+ TZ".contains(&byte))
    };
    match value {
        Value::String(text) => is_date(text) || text.parse().is_ok_and(is_near),
        other => other.as_f64().is_some_and(is_near),
    }
}

fn blank_timestamps(value: &mut Value, now: u64) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| blank_timestamps(item, now)),
        Value::Object(members) => members.values_mut().for_each(|it| blank_timestamps(it, now)),
        _ if is_timestamp(value, now) => *value = "\0".into(),
        _ => {}
    }
}

fn without_timestamps(bytes: &[u8], is_msgpack: bool, now: u64) -> Vec<u8> {
    let value = match is_msgpack {
        true => rmp_serde::from_slice(bytes).ok(),
        false => serde_json::from_slice(bytes).ok(),
    };
    let text = || str::from_utf8(bytes).ok().map(Value::from);
    let Some(mut value) = value.or_else(text) else { return bytes.to_vec() };
    blank_timestamps(&mut value, now);
    value.sort_all_objects();
    value.to_string().into()
}

impl Fingerprint {
    pub fn of((queue, fields): &NewChild, now: u64) -> Self {
        let field = |name| reserved_value(fields, name).unwrap_or_default();
        let mut payload = vec![field("payload")];
        // Without a payload, the other fields are the payload.
        if payload[0].is_empty() {
            let own =
                fields.iter().filter(|(name, _)| !is_reserved(&String::from_utf8_lossy(name)));
            payload = own.flat_map(|(name, value)| [&name[..], &value[..]]).collect();
        }
        let head = [queue.as_str().as_bytes(), field("type"), field("key")];
        let is_msgpack = field("encoding") == b"msgpack";
        let loose =
            Vec::from_iter(payload.iter().map(|it| without_timestamps(it, is_msgpack, now)));
        Self {
            loose: hash(head.into_iter().chain(loose.iter().map(Vec::as_slice))),
            exact: hash(head.into_iter().chain(payload)),
        }
    }

    pub fn write_all(all: &[Self]) -> String {
        BASE64_STANDARD
            .encode(Vec::from_iter(all.iter().flat_map(|it| [it.exact, it.loose]).flatten()))
    }

    pub fn read_all(text: &str) -> Vec<Self> {
        let bytes = BASE64_STANDARD.decode(text).unwrap_or_default();
        let pairs = bytes.as_chunks::<8>().0.as_chunks().0;
        pairs.iter().map(|&[exact, loose]| Self { exact, loose }).collect()
    }
}

/// It lasts for a run, since the calls of a loop can trade places too.
#[derive(Debug, Default)]
pub(super) struct Matcher {
    /// Stored jobs whose places have gone to jobs that differ in a timestamp. If the run asks for one of them after
    /// all, that timestamp was data.
    displaced: HashSet<Hash>,
}

impl Matcher {
    /// The index among `stored` of each job that is asked for, or the index of one that has none for certain.
    pub fn places(
        &mut self,
        stored: &[Fingerprint],
        asked: &[Fingerprint],
    ) -> Result<Vec<usize>, usize> {
        if let Some(at) = asked.iter().position(|job| self.displaced.contains(&job.exact)) {
            return Err(at);
        }
        let mut same: HashMap<Hash, Vec<usize>> = HashMap::new();
        for (index, job) in stored.iter().enumerate().rev() {
            same.entry(job.exact).or_default().push(index);
        }
        let places = Vec::from_iter(asked.iter().map(|job| same.get_mut(&job.exact)?.pop()));
        // Jobs that differ only in their timestamps cannot be told apart once those have changed.
        let mut alike: HashMap<Hash, Vec<Vec<usize>>> = HashMap::new();
        for left in same.into_values().filter(|left| !left.is_empty()) {
            alike.entry(stored[left[0]].loose).or_default().push(left);
        }
        let mut place_loosely = |at: usize| match alike.get_mut(&asked[at].loose)?.as_mut_slice() {
            [only] => only.pop().inspect(|index| _ = self.displaced.insert(stored[*index].exact)),
            _ => None,
        };
        let place =
            |(at, place): (usize, Option<usize>)| place.or_else(|| place_loosely(at)).ok_or(at);
        places.into_iter().enumerate().map(place).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::name::Queue;

    const NOW: u64 = 1_800_000_000_000;

    fn prints(payloads: &[&str]) -> Vec<Fingerprint> {
        let job = |payload: &&str| {
            (Queue::new("q").unwrap(), vec![("payload".into(), (*payload).into())])
        };
        let all = Vec::from_iter(payloads.iter().map(|it| Fingerprint::of(&job(it), NOW)));
        Fingerprint::read_all(&Fingerprint::write_all(&all))
    }

    fn places(stored: &[&str], asked: &[&str]) -> Result<Vec<usize>, usize> {
        Matcher::default().places(&prints(stored), &prints(asked))
    }

    #[test]
    fn jobs_keep_their_outcomes_in_any_order_and_with_any_timestamp() {
        assert_eq!(places(&["1", "2", "1"], &["2", "1", "1"]), Ok(vec![1, 0, 2]));
        let stored = [r#"{"c":"a","at":1800000000.5}"#, r#"{"c":"b","at":"2027-01-15T08:00:00Z"}"#];
        let asked = [r#"{"at":"2027-01-15T08:00:09Z","c":"b"}"#, r#"{"c":"a","at":1800000009.1}"#];
        assert_eq!(places(&stored, &asked), Ok(vec![1, 0]));
        assert_eq!(places(&["1800000000000"; 2], &["1800000000007"; 2]), Ok(vec![0, 1]));
    }

    #[test]
    fn a_job_that_has_changed_or_could_be_either_of_two_has_no_place() {
        assert_eq!(places(&["1", "2"], &["1", "3"]), Err(1));
        let days = [r#"["2027-01-01",1800000000]"#, r#"["2027-01-02",1800000000]"#];
        let later = [r#"["2027-01-02",1800000001]"#, r#"["2027-01-01",1800000001]"#];
        assert_eq!(places(&days, &later), Err(0));
    }

    #[test]
    fn calls_for_dates_cannot_trade_places() {
        let [first, second] = [["\"2027-01-01\""], ["\"2027-01-02\""]].map(|it| prints(&it));
        let mut matcher = Matcher::default();
        assert_eq!(matcher.places(&first, &second), Ok(vec![0]));
        assert_eq!(matcher.places(&second, &first), Err(0));
    }
}
