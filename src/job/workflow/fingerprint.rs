//! Matches the children that a replay asks for to those that were added, so that each outcome goes to its own job.

use std::collections::{HashMap, HashSet};
use std::hash::Hasher;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use jiff::civil::{DateTime, Time};
use serde_json::Value;
use twox_hash::XxHash64;

use super::children::NewChild;
use crate::job::entry::{is_reserved, reserved_value, sentry_names};

const DAY: f64 = 86_400.0;

type Hash = [u8; 8];

/// Hashes of a job's queue, type, key, payload and metadata. The first is exact. The others ignore the order of an
/// object's members, and what one of the [`CLOCKS`] takes for a timestamp.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Fingerprint([Hash; 3]);

/// Which times may have come from a clock.
#[derive(Clone, Copy)]
struct Clock {
    seconds_from_now: f64,
    has_dates: bool,
}

/// The time or the date of today, in any zone; and a time such as a week from now. Any other date is data.
const CLOCKS: [Clock; 2] = [
    Clock { seconds_from_now: 2.0 * DAY, has_dates: true },
    Clock { seconds_from_now: 400.0 * DAY, has_dates: false },
];

fn hash<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Hash {
    let mut hasher = XxHash64::default();
    for part in parts {
        hasher.write(&(part.len() as u32).to_le_bytes());
        hasher.write(part);
    }
    hasher.finish().to_le_bytes()
}

impl Clock {
    fn could_give(self, value: &Value, now: u64) -> bool {
        let is_near = |seconds: f64| (seconds - now as f64 / 1e3).abs() < self.seconds_from_now;
        let is_count = |number: f64| [1.0, 1e3, 1e6, 1e9].iter().any(|unit| is_near(number / unit));
        let Value::String(text) = value else { return value.as_f64().is_some_and(is_count) };
        if !text.starts_with(|first: char| first.is_ascii_digit()) {
            return false;
        }
        match text.strip_suffix('Z').unwrap_or(text).parse::<DateTime>() {
            Ok(time) if text.contains('-') => {
                let seconds = time.duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0));
                is_near(seconds.as_secs_f64())
                    && (self.has_dates || time.time() != Time::midnight())
            }
            _ => text.parse().is_ok_and(is_count),
        }
    }

    /// Objects have their members in order.
    fn hash(self, value: &Value, now: u64) -> Hash {
        let fold = |all: Hash, (name, value): (&str, &Value)| {
            hash([&all, name.as_bytes(), &self.hash(value, now)])
        };
        match value {
            Value::Array(items) => items.iter().map(|item| ("", item)).fold(*b"an array", fold),
            Value::Object(members) => {
                members.iter().map(|it| (&**it.0, it.1)).fold(*b"a record", fold)
            }
            _ if self.could_give(value, now) => *b"the time",
            Value::String(text) => hash([b"text", text.as_bytes()]),
            other => hash([other.to_string().as_bytes()]),
        }
    }
}

fn read(bytes: &[u8], is_msgpack: bool) -> Value {
    let value = if is_msgpack {
        rmp_serde::from_slice(bytes).ok()
    } else {
        serde_json::from_slice(bytes).ok()
    };
    let text = || str::from_utf8(bytes).map_or_else(|_| hash([bytes]).to_vec().into(), Value::from);
    let mut value = value.unwrap_or_else(text);
    value.sort_all_objects();
    value
}

/// The hash of what is always compared exactly, and the payload and the values of the metadata.
fn parts((queue, fields): &NewChild) -> (Hash, Vec<&[u8]>) {
    let field = |name| reserved_value(fields, name).unwrap_or_default();
    let trace = sentry_names(fields);
    let is_data = |name: &str| !(is_reserved(name) || trace.contains(&name));
    let mut metadata =
        Vec::from_iter(fields.iter().filter(|it| is_data(&String::from_utf8_lossy(&it.0))));
    metadata.sort_unstable();
    let head = [queue.as_str().as_bytes(), field("type"), field("key")];
    let head = hash(head.into_iter().chain(metadata.iter().map(|(name, _)| &name[..])));
    (
        head,
        [field("payload")]
            .into_iter()
            .chain(metadata.iter().map(|(_, value)| &value[..]))
            .collect(),
    )
}

impl Fingerprint {
    pub fn of(job: &NewChild, now: u64) -> Self {
        let (head, body) = parts(job);
        let is_msgpack = |at| at == 0 && reserved_value(&job.1, "encoding") == Some(b"msgpack");
        let values =
            Value::from_iter(body.iter().enumerate().map(|(at, it)| read(it, is_msgpack(at))));
        let [near, far] = CLOCKS.map(|clock| hash([&head[..], &clock.hash(&values, now)]));
        Self([hash([&head[..]].into_iter().chain(body)), near, far])
    }

    fn is_exactly(&self, job: &NewChild) -> bool {
        let (head, body) = parts(job);
        self.0[0] == hash([&head[..]].into_iter().chain(body))
    }

    pub fn write_all(all: &[Self]) -> String {
        BASE64_STANDARD.encode(Vec::from_iter(all.iter().flat_map(|it| it.0).flatten()))
    }

    pub fn read_all(text: &str) -> Vec<Self> {
        let bytes = BASE64_STANDARD.decode(text).unwrap_or_default();
        bytes.as_chunks::<8>().0.as_chunks().0.iter().copied().map(Self).collect()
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
    /// The index among `stored` of each job, or the index of a job that has none for certain.
    pub fn place(
        &mut self,
        stored: &[Fingerprint],
        jobs: &[NewChild],
        now: u64,
    ) -> Result<Vec<usize>, usize> {
        let is_same = |(print, job): (&Fingerprint, _)| {
            print.is_exactly(job) && !self.displaced.contains(&print.0[0])
        };
        if stored.len() == jobs.len() && stored.iter().zip(jobs).all(is_same) {
            return Ok((0..jobs.len()).collect());
        }
        self.places(stored, &Vec::from_iter(jobs.iter().map(|job| Fingerprint::of(job, now))))
    }

    fn places(
        &mut self,
        stored: &[Fingerprint],
        asked: &[Fingerprint],
    ) -> Result<Vec<usize>, usize> {
        if let Some(at) = asked.iter().position(|job| self.displaced.contains(&job.0[0])) {
            return Err(at);
        }
        let (mut places, mut free) = (vec![None; asked.len()], vec![true; stored.len()]);
        for level in 0..=CLOCKS.len() {
            let mut alike: HashMap<Hash, Vec<usize>> = HashMap::new();
            for index in (0..stored.len()).rev().filter(|index| free[*index]) {
                alike.entry(stored[index].0[level]).or_default().push(index);
            }
            // Jobs that differ only in their timestamps cannot be told apart once those have changed.
            alike.retain(|_, all| {
                all.iter().all(|index| stored[*index].0[0] == stored[all[0]].0[0])
            });
            for (job, place) in asked.iter().zip(&mut places).filter(|(_, place)| place.is_none()) {
                *place = alike.get_mut(&job.0[level]).and_then(Vec::pop);
                if let Some(index) = *place {
                    free[index] = false;
                    self.displaced.extend((level > 0).then_some(stored[index].0[0]));
                }
            }
        }
        places.into_iter().enumerate().map(|(at, place)| place.ok_or(at)).collect()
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
        assert_eq!(places(&[r#""2026-11-01""#], &[r#""2026-12-01""#]), Err(0));
        assert_eq!(places(&["1800000001", "1800000002"], &["1800000004", "1800000003"]), Err(0));
        let days = [r#"["2027-01-01",1800000000]"#, r#"["2027-01-02",1800000000]"#];
        let later = [r#"["2027-01-02",1800000001]"#, r#"["2027-01-01",1800000001]"#];
        assert_eq!(places(&days, &later), Ok(vec![1, 0]));
    }

    #[test]
    fn metadata_tells_jobs_apart() {
        let job = |tenant: &str| {
            (
                Queue::new("q").unwrap(),
                vec![("payload".into(), "1".into()), ("tenant".into(), tenant.into())],
            )
        };
        let [a, b] = ["a", "b"].map(|tenant| Fingerprint::of(&job(tenant), NOW));
        assert_eq!(Matcher::default().places(&[a, b], &[b, a]), Ok(vec![1, 0]));
    }

    #[test]
    fn a_trace_does_not_tell_jobs_apart() {
        let plain = (Queue::new("q").unwrap(), vec![("payload".into(), "1".into())]);
        let mut traced: NewChild = plain.clone();
        traced.1.push(("sentry-trace".into(), "a".into()));
        assert_eq!(Fingerprint::of(&traced, NOW), Fingerprint::of(&plain, NOW));
    }

    #[test]
    fn calls_for_recent_dates_cannot_trade_places() {
        let [first, second] = [["\"2027-01-14\""], ["\"2027-01-15\""]].map(|it| prints(&it));
        let mut matcher = Matcher::default();
        assert_eq!(matcher.places(&first, &second), Ok(vec![0]));
        assert_eq!(matcher.places(&second, &first), Err(0));
    }
}
