//! Feeds mutated samples to the parsers, and checks that each answers without a panic and keeps its
//! promises. It is seeded, and not guided by coverage. `ACKLINE_FUZZ_SECONDS` makes it run that long
//! for each parser, in place of a fixed number of cases.

use std::time::{Duration, Instant};

use crate::format::time::{MAX_DURATION, parse_duration, parse_time, rfc3339};
use crate::handler::http::Template;
use crate::job::entry::RawEntry;
use crate::job::name::EntryId;
use crate::store::Store;
use crate::{NewJob, Rate, Redis, Schedule};

const CASES: u64 = 3000;
const PIECES: [&str; 30] = [
    "{{",
    "}}",
    "\"",
    "'",
    "?",
    "/",
    "@",
    ":",
    ",",
    ".",
    "-",
    "+",
    "%",
    "#",
    "[",
    "]",
    "*",
    "\\",
    " ",
    "\0",
    "\n",
    "é",
    "😀",
    "0",
    "999999999",
    "18446744073709551615",
    "18446744073709551616",
    "0.000000001",
    "y",
    "ms",
];

fn fuzz(samples: &[&str], check: impl Fn(&[u8])) {
    let seconds = std::env::var("ACKLINE_FUZZ_SECONDS")
        .ok()
        .map(|seconds| Duration::from_secs(seconds.parse().unwrap()));
    let (mut random, started, mut cases) = (fastrand::Rng::with_seed(1), Instant::now(), 0);
    while seconds.map_or(cases < CASES, |limit| started.elapsed() < limit) {
        let mut input = random.choice(samples).unwrap().as_bytes().to_vec();
        for _ in 0..random.usize(1..5) {
            let from = random.usize(..=input.len());
            let to = (from + random.usize(..4)).min(input.len());
            let other = random.choice(samples).unwrap().as_bytes();
            let piece = match random.u8(..8) {
                0 => vec![random.u8(..)],
                1 => other[random.usize(..=other.len())..].to_vec(),
                2 => Vec::new(),
                _ => random.choice(PIECES).unwrap().into(),
            };
            input.splice(from..to, piece);
        }
        let checked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(&input)));
        assert!(checked.is_ok(), "the input was b\"{}\"", input.escape_ascii());
        cases += 1;
    }
    println!("{cases} cases");
}

#[test]
fn entries() {
    let samples = [
        "type|a|payload|{}|id|x|key|k",
        "delay|1h 30m|expires_in|2h|timeout|1.5s|max_attempts|3",
        "run_at|2030-01-01T00:00:00+01:00|batch|b|after_batch|c",
        "_origin|1-1|_record|{\"attempts\":1,\"replayed_at\":5}|expires_in|1s|encoding|msgpack|payload|x",
    ];
    fuzz(&samples, |input| {
        let values: Vec<Vec<u8>> = input.split(|byte| *byte == b'|').map(Into::into).collect();
        let fields = values
            .as_chunks()
            .0
            .iter()
            .map(|[name, value]| (name.clone(), value.clone()))
            .collect();
        match (RawEntry { id: EntryId { ms: 1_800_000_000_000, seq: 0 }, fields, withheld: None })
            .parse(4096)
        {
            Ok(job) => {
                assert!(!job.id.is_empty() && !job.payload.bytes.is_empty());
                _ = job.payload.for_outside();
            }
            Err(invalid) => {
                assert!(!invalid.reason.is_empty() && !invalid.reason.contains(char::is_control))
            }
        }
    });
}

#[test]
fn durations_times_and_rates() {
    fuzz(
        &[
            "1h 30m",
            "1.5s",
            "99y",
            "1e-05s",
            "P1DT1H",
            "1 day, 1:30:00",
            "2030-01-01T00:00:00.5Z",
            "2030-01-01 01:00:00.25 +0100 CET",
            "Tue Jan 01 2030 01:00:00 GMT+0100 (CET)",
            "1893456000.25",
            "100/s",
            "3/10s",
            "0.5 per second",
        ],
        |input| {
            let text = String::from_utf8_lossy(input);
            assert!(parse_duration(&text).map_or(true, |duration| duration <= MAX_DURATION));
            assert!(parse_time(&text).map_or(true, |time| parse_time(&rfc3339(time)) == Ok(time)));
            assert!(
                text.parse::<Rate>()
                    .map_or(true, |rate| rate.to_string().parse::<Rate>().ok() == Some(rate))
            );
        },
    );
}

#[test]
fn cron_patterns() {
    let samples = [
        "*/15 2-4 1,15 * MON-FRI",
        "0 30 2 L * *",
        "0 0 * * 5#2",
        "@daily",
        "@every 1h30m",
        "CRON_TZ=Europe/Berlin 0/15 2/3 ? * 1/2",
    ];
    fuzz(&samples, |input| {
        if let Ok(plan) =
            Schedule::cron("s", String::from_utf8_lossy(input), "q", NewJob::default()).into_plan()
        {
            assert!(
                plan.timing
                    .next_after(1_800_000_000_000)
                    .is_none_or(|tick| tick > 1_800_000_000_000)
            );
        }
    });
}

#[test]
fn templates() {
    let samples = [
        "https://host/{{ payload.a? }}/x?k={{ id }}",
        "http://h:1/{{ \"{{\" }}{{{ meta.m }}}",
        "http://u:p@host/a{{ key }}#{{ type }}",
    ];
    fuzz(&samples, |input| {
        // A mutation must not make the test read a file or a variable.
        let text = String::from_utf8_lossy(input)
            .replace("file", "")
            .replace("env.", "")
            .replace("var.", "");
        if let Ok(template) = Template::try_from(text) {
            let origins = ["x", "@other/", "\\other", ".other", ":9"].map(|value| {
                template
                    .url_with(value)
                    .ok()
                    .map(|url| (url.scheme().to_owned(), url.authority().to_owned()))
            });
            assert!(origins.iter().flatten().is_sorted_by(|a, b| a == b), "a job chose the host");
        }
    });
}

#[test]
fn connection_settings() {
    let samples = [
        "redis://user:hunter2@a:1,[::1]/2",
        "rediss+sentinel://:hunter2@a,b/name/1",
        "unix:///a?db=1&pass=hunter2",
        "redis://:hunter2@a?db=3&ssl=true&ssl_cert_reqs=none",
    ];
    fuzz(&samples, |input| {
        let text = String::from_utf8_lossy(input);
        // Nothing connects until a first call.
        let shown = Store::new(&Redis::new(&*text))
            .map_or_else(|error| error.to_string(), |store| store.address().to_owned());
        let is_password = text.matches("hunter2").count() == 1
            && text.contains(":hunter2@")
            && !text.contains("unix");
        assert!(!is_password || !shown.contains("hunter2"), "{shown}");
    });
}
