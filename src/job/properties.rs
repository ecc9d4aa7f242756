//! Seeded property tests of the entry parser and of the decisions about a job.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::entry::{Entry, Field, RawEntry};
use super::name::EntryId;
use super::next::{Case, Due, Next};
use super::outcome::{Draft, Outcome};
use super::policy::Rules;
use super::state::State;
use super::verdict::{Ending, Failure, Stop};

const ADDED: EntryId = EntryId { ms: 1_800_000_000_000, seq: 7 };

fn config() -> ProptestConfig {
    ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

fn parse(fields: Vec<Field>) -> Result<Entry, super::entry::Invalid> {
    RawEntry { id: ADDED, fields, withheld: None }.parse(1024)
}

fn any_field() -> impl Strategy<Value = Field> {
    let name = "(?i:type|payload|encoding|id|delay|run_at|expires_in|max_attempts|timeout|key|reply_to)\
                |_origin|_record|ackline\\.x|[a-z]{0,3}";
    let text = "-?[0-9]{0,22}(\\.[0-9]{0,22})?(ms|s|m|h|y|-0)?|json|msgpack|\\{\\}|\\PC{0,8}";
    let value = prop_oneof![4 => text.prop_map(String::into_bytes), 1 => any::<Vec<u8>>()];
    (name.prop_map(String::into_bytes), value)
}

fn output(bytes: Vec<u8>) -> super::output::Output {
    super::output::Output { bytes, ..Default::default() }
}

fn any_ending() -> impl Strategy<Value = Ending> {
    let failed = |failure| Ending::Returned(Err(failure));
    prop_oneof![
        any::<Vec<u8>>().prop_map(|bytes| Ending::Returned(Ok(output(bytes)))),
        any::<String>().prop_map(move |why| failed(Failure::retry(why))),
        any::<String>().prop_map(move |why| failed(Failure::permanent(why))),
        any::<u64>()
            .prop_map(move |secs| failed(Failure::snooze(Duration::from_secs(secs), "busy"))),
        any::<String>().prop_map(Ending::Panicked),
    ]
}

fn case<'a>(job: &'a Entry, rules: &'a Rules, chance: f64) -> Case<'a> {
    Case { job, rules, crashes: 0, worker: "w", now: ADDED.ms, ran_for: Duration::ZERO, chance }
}

fn stored(draft: &Draft) -> Outcome {
    let json = draft.to_json();
    assert!(!json.contains(&b'\n'));
    Outcome::from_json(&json).unwrap()
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_entry_has_a_printable_id_and_is_a_job_or_has_a_reason(fields in prop::collection::vec(any_field(), 1..5)) {
        let id = match parse(fields) {
            Ok(job) => job.id,
            Err(invalid) => {
                prop_assert!(invalid.reason.contains(':') && !invalid.reason.contains(char::is_control));
                invalid.id
            }
        };
        prop_assert!((1..=256).contains(&id.len()) && !id.contains(char::is_control));
    }

    #[test]
    fn a_payload_arrives_unchanged_under_any_letter_case(name in "(?i-u:payload)", bytes in prop::collection::vec(any::<u8>(), 1..200)) {
        let job = parse(vec![(name.into(), bytes.clone()), ("note".into(), "x".into())]).unwrap();
        prop_assert_eq!(job.payload.bytes, bytes);
        prop_assert_eq!(job.metadata, vec![("note".to_owned(), "x".to_owned())]);
        prop_assert_eq!(job.id, ADDED.to_string());
    }

    #[test]
    fn loose_fields_become_an_object_of_strings(map in prop::collection::btree_map("x\\PC{0,5}", ".{0,20}", 1..6)) {
        let fields = map.iter().map(|(name, value)| (name.clone().into(), value.clone().into()));
        let decoded = parse(fields.collect()).unwrap().payload.decode();
        prop_assert_eq!(decoded, Ok(map));
    }

    #[test]
    fn only_failures_spend_attempts_and_no_job_outlasts_its_limits(
        ending in any_ending(),
        attempts in prop_oneof![0..20_u32, Just(u32::MAX)],
        snoozed_ms in 0..100_000_000_u64,
        chance in 0.0..1.0,
    ) {
        let mut job = Entry::default();
        (job.record.attempts, job.record.snoozed_ms) = (attempts, snoozed_ms);
        let rules = Rules::default();
        let succeeded = matches!(ending, Ending::Returned(Ok(_)));
        let failure = if let Ending::Returned(Err(failure)) = &ending { Some(failure.clone()) } else { None };
        let snoozed = failure.as_ref().is_some_and(|failure| failure.snoozed_for().is_some());
        let gave_up = failure.is_some_and(|failure| failure.is_permanent());
        match case(&job, &rules, chance).after(ending, None) {
            Next::Finish { outcome, .. } => {
                let used_up = if snoozed { snoozed_ms >= 86_400_000 } else { attempts >= 14 };
                prop_assert!(succeeded || gave_up || used_up);
                let outcome = stored(&outcome);
                prop_assert_eq!(outcome.state, if succeeded { State::Succeeded } else { State::Dead });
                prop_assert_eq!(outcome.error.is_none(), succeeded);
            }
            Next::Park { record, .. } if snoozed => {
                prop_assert_eq!(record.attempts, attempts);
                prop_assert!((snoozed_ms + 1..=86_400_000).contains(&record.snoozed_ms));
            }
            Next::Park { record, due } => {
                prop_assert!(!gave_up && record.attempts == attempts + 1 && record.attempts < 15);
                prop_assert!(matches!(due, Due::Retry(delay) if delay <= rules.max_backoff));
            }
            Next::HandBack | Next::Hold(_) | Next::Seal | Next::Suspend { .. } => prop_assert!(false, "nobody asked the handler to stop"),
        }
    }

    #[test]
    fn a_shutdown_keeps_a_success_and_hands_back_the_rest(ending in any_ending()) {
        let succeeded = matches!(ending, Ending::Returned(Ok(_)));
        let next = case(&Entry::default(), &Rules::default(), 0.0).after(ending, Some(Stop::Shutdown));
        prop_assert_eq!(matches!(next, Next::HandBack), !succeeded);
    }

    #[test]
    fn the_backoff_stays_within_a_quarter_below_its_cap(failures in 20..=u32::MAX, chance in 0.0..1.0) {
        let rules = Rules { max_backoff: Duration::from_millis(5), ..Rules::default() };
        let delay = rules.retry_delay(failures, chance);
        prop_assert!((Duration::from_micros(3750)..=Duration::from_millis(5)).contains(&delay));
    }

    #[test]
    fn any_output_is_stored_whole_or_not_at_all(
        bytes in prop_oneof![any::<Vec<u8>>(), "x.{0,40}".prop_map(String::into_bytes)],
        max in 1..100_usize,
    ) {
        let outcome = stored(&Draft::new(("j".into(), Default::default()), State::Succeeded, "w", 0).with_output(&output(bytes.clone()), max));
        prop_assert_eq!(outcome.output_truncated, bytes.len() > max);
        let text = outcome.output::<Option<String>>().map(Option::unwrap_or_default);
        if outcome.output_truncated {
            prop_assert!(text.is_err() && outcome.output_json() == "null" && outcome.output_binary().is_none());
            return Ok(());
        }
        let is_json = serde_json::from_slice::<serde::de::IgnoredAny>(&bytes).is_ok();
        prop_assume!(!is_json);
        let kept = outcome.output_binary().unwrap_or_else(|| text.unwrap().into_bytes());
        prop_assert_eq!(kept, bytes);
    }
}

#[test]
fn json_output_keeps_its_numbers_and_strings() {
    let json =
        "{\n \"n\": 9007199254740993, \"x\": 1.10, \"s\": \"a \\\" b\\u00e9\", \"e\": [ ]\n}\n";
    let draft = Draft::new(("j".into(), Default::default()), State::Succeeded, "w", 0)
        .with_output(&output(json.into()), 1000);
    assert_eq!(
        stored(&draft).output_json(),
        r#"{"n":9007199254740993,"x":1.10,"s":"a \" b\u00e9","e":[]}"#
    );
}
