//! What producers write, and what they get back.

use ackline::{Context, Handler, Handlers, State};
use serde_json::{Value, json};

use crate::support::{QUEUE, Rig, STREAM, assert_has, eventually};

fn pairs(fields: &[(&[u8], &[u8])]) -> Vec<(Vec<u8>, Vec<u8>)> {
    fields.iter().map(|(name, value)| (name.to_vec(), value.to_vec())).collect()
}

fn echo() -> Handlers {
    Handlers::new().catch_all(Handler::raw(async |context: Context| Ok(context.payload().to_vec())))
}

#[tokio::test]
async fn the_outcome_has_the_documented_members_and_leaves_an_empty_stream() {
    let rig = Rig::start().await;
    let before = rig.now().await;
    rig.xadd(&[("Type", "welcome"), ("id", "signup-42"), ("key", ""), ("to", "ada@example.com")])
        .await;
    let _worker = rig.worker("", "cat");
    let outcome = rig.audit().await.remove(0);
    let expected = json!({
        "id": "signup-42", "state": "succeeded", "type": "welcome",
        "output": {"to": "ada@example.com"}, "error": null,
        "attempts": 1, "worker": outcome["worker"].as_str().unwrap(),
        "duration_ms": outcome["duration_ms"].as_u64().unwrap(), "finished_at": outcome["finished_at"],
        "entry_id": outcome["entry_id"].as_str().unwrap(),
    });
    assert_eq!(outcome, expected);
    let finished_at: jiff::Timestamp = outcome["finished_at"].as_str().unwrap().parse().unwrap();
    assert!((before..=rig.now().await).contains(&(finished_at.as_millisecond() as u64)));
    assert!(
        (3500..=3600).contains(&rig.redis::<i64>(&["TTL", "ackline:{q}:result:signup-42"]).await)
    );
}

#[tokio::test]
async fn redis_writes_dates_as_a_calendar_library_does() {
    let rig = Rig::start().await;
    let module = include_str!("../../../src/store/jobs/lua/modules/outcome.lua");
    let script = format!(
        "local function use() return {{}} end
        local outcome = (function() {module} end)()
        return cjson.decode(outcome.of({{ id = 'a' }}, 'dead', 0, nil, tonumber(ARGV[1]))).finished_at"
    );
    // Steps of 97 days and some, from 1970 to past 2100, and the days around two leap days.
    let edges =
        [951_782_399_999, 951_782_400_000, 1_835_395_200_000, 1_835_481_600_000, 4_107_542_400_000];
    for ms in (0..500).map(|step| step * 8_400_061_007_i64).chain(edges) {
        let written: String = rig.redis(("EVAL", &script, 0, ms)).await;
        assert_eq!(written, format!("{:.3}", jiff::Timestamp::from_millisecond(ms).unwrap()));
    }
}

#[tokio::test]
async fn each_bad_entry_is_dead_with_a_reason_and_its_bytes_and_holds_up_nothing() {
    let rig = Rig::start().await;
    let many = (0..10_000).map(|n| (format!("f{n}").into_bytes(), vec![0xff, n as u8])).collect();
    let bad = [
        (pairs(&[(b"type", b"a"), (b"TYPE", b"b")]), "type: appears more than once"),
        (pairs(&[(b"x", b"1"), (b"x", b"2")]), "\"x\": appears more than once"),
        (pairs(&[(b"\xff\xfe", b"1")]), "field name"),
        (pairs(&[(b"to", b"\xff")]), "\"to\": is not valid UTF-8"),
        (many, "10000 fields"),
        (pairs(&[(b"timeout", b"-1s")]), "timeout: "),
        (pairs(&[(b"delay", b"NaN")]), "delay: \"NaN\" is not a duration"),
        (pairs(&[(b"delay", b"18446744073709551616")]), "delay: "),
        (pairs(&[(b"delay", b"30")]), "ambiguous"),
        (pairs(&[(b"run_at", b"tomorrow")]), "run_at: "),
        (pairs(&[(b"max_attempts", b"0")]), "max_attempts: "),
        (pairs(&[(b"encoding", b"xml")]), "encoding: "),
        (pairs(&[(b"_id", b"7")]), "Ackline's own"),
        (pairs(&[(b"_origin", b"1-1"), (b"x", b"1")]), "Ackline's own"),
        (pairs(&[(b"_origin", b"1-1"), (b"_record", b"{}"), (b"delay", b"1s")]), "Ackline's own"),
        (pairs(&[(b"payload", &[b'x'; 200_001])]), "200001 bytes is over max_payload"),
        (pairs(&[(b"id", b"1700000000000-0")]), "shaped like a stream entry id"),
        (pairs(&[(b"id", &[b'x'; 257])]), "id: is 257 bytes"),
        (pairs(&[(b"id", b"a\nb")]), "control character"),
        (pairs(&[(b"id", b"a\xc2\x85")]), "control character"),
        (pairs(&[(b"id", b"\xed\xa0\x80")]), "id: is not valid UTF-8"),
        (pairs(&[(b"id", b"\xc0\xaf")]), "id: is not valid UTF-8"),
    ];
    let (mut good, mut dead) = (Vec::new(), Vec::new());
    for (fields, _) in &bad {
        dead.push(rig.accept(&rig.redis::<String>(("XADD", STREAM, "*", fields)).await));
        good.push(rig.xadd(&[("payload", "1")]).await);
    }
    for id in ["é \"quoted\" \\ {x}", "\u{10ffff}\u{a0}日本", "123-4"] {
        good.push(rig.xadd(&[("id", id)]).await);
    }
    rig.embed(echo(), |worker| worker.max_payload(200_000));
    rig.audit().await;
    for (id, (fields, reason)) in dead.iter().zip(&bad) {
        assert_has(rig.death(id).await, reason);
        assert!(rig.admin.job(QUEUE, id).await.unwrap().unwrap().fields == *fields, "{reason}");
    }
    for id in &good {
        rig.success(id, 1).await;
    }
}

#[tokio::test]
async fn a_payload_is_unchanged_by_delay_retry_death_and_replay() {
    let rig = Rig::start().await;
    let payload = r#"{"big":9007199254740993,"price":1.10,"none":[],"face":"😀"}"#;
    let id = rig.xadd(&[("payload", payload), ("delay", "200ms"), ("max_attempts", "2")]).await;
    let _worker = rig.worker("--backoff 10ms", "tee -a seen; echo >> seen; [ -e mended ]");
    rig.death(&id).await;
    rig.write("mended", "");
    rig.run(&format!("dead retry q {id}")).await.ok();
    rig.audit_first_attempts().await;
    assert_has(rig.result(&id).await.unwrap(), &format!(r#""output":{payload},"#));
    assert_eq!(rig.lines("seen"), [payload; 3]);
    assert_has(rig.run(&format!("job wait q {id} --json")).await.stdout, payload);
}

#[tokio::test]
async fn output_is_json_text_base64_or_not_stored() {
    let rig = Rig::start().await;
    rig.embed(echo(), |worker| worker.policy(ackline::Policy::new().max_output(8)));
    for (payload, output, base64, cut) in [
        (&b"[1, 2]\n"[..], json!([1, 2]), Value::Null, Value::Null),
        (b"plain", json!("plain"), Value::Null, Value::Null),
        (b"\xff\x00", Value::Null, json!("/wA="), Value::Null),
        (b"123456789", Value::Null, Value::Null, json!(true)),
        ("1234567é".as_bytes(), Value::Null, Value::Null, json!(true)),
    ] {
        let outcome = rig
            .outcome(&rig.redis::<String>(("XADD", STREAM, "*", "payload", payload)).await)
            .await;
        assert_eq!(
            [&outcome["output"], &outcome["output_base64"], &outcome["output_truncated"]],
            [&output, &base64, &cut]
        );
    }
}

#[tokio::test]
async fn a_reply_stream_gets_the_outcome_even_if_no_result_is_stored() {
    let rig = Rig::start().await;
    rig.redis::<()>(&["SET", "ackline:{q}:reply:taken", "x"]).await;
    rig.xadd(&[("reply_to", "taken")]).await;
    let id = rig.xadd(&[("payload", "7"), ("reply_to", "me")]).await;
    let _worker = rig.worker("--result-ttl 0", "cat");
    let read = async || {
        rig.redis::<Vec<(String, Vec<String>)>>(&["XRANGE", "ackline:{q}:reply:me", "-", "+"])
            .await
            .pop()
    };
    let (_, fields) = eventually("the reply", read).await;
    assert_eq!(fields[..3], ["id", &id, "result"]);
    assert_eq!(serde_json::from_str::<Value>(&fields[3]).unwrap()["output"], 7);
    assert!(rig.redis::<i64>(&["TTL", "ackline:{q}:reply:me"]).await > 0);
    assert_eq!(rig.result(&id).await, None);
    rig.audit_totals().await;
}

#[tokio::test]
async fn delayed_jobs_wait_outside_the_stream_and_never_start_early() {
    let rig = Rig::start().await;
    let due = rig.now().await + 1500;
    let far = rig.xadd(&[("id", "far"), ("delay", "1h 30m")]).await;
    let near =
        [rig.xadd(&[("delay", "1.5s")]).await, rig.xadd(&[("run_at", &due.to_string())]).await];
    rig.embed(echo(), |worker| worker.concurrency(1));
    for id in near {
        let finished_at: jiff::Timestamp =
            rig.outcome(&id).await["finished_at"].as_str().unwrap().parse().unwrap();
        assert!(finished_at.as_millisecond() as u64 >= due);
    }
    let job = rig.wait_state(&far, State::Scheduled).await;
    let time =
        |text: Option<String>| text.unwrap().parse::<jiff::Timestamp>().unwrap().as_millisecond();
    assert_eq!(time(job.due_at) - time(job.enqueued_at), 90 * 60_000);
    assert_eq!(rig.redis::<u64>(&["XLEN", STREAM]).await, 0);
}

#[tokio::test]
async fn an_expired_job_starts_no_attempt() {
    let rig = Rig::start().await;
    let late = rig.xadd(&[("expires_in", "1ms")]).await;
    let too_delayed = rig.xadd(&[("expires_in", "1h"), ("delay", "2h")]).await;
    let failing = rig.xadd(&[("expires_in", "10m")]).await;
    rig.let_pass(2).await;
    let _worker =
        rig.worker("--backoff 1h --max-backoff 1h", "echo $ACKLINE_JOB_ID >> runs; exit 1");
    rig.audit().await;
    for (id, state, attempts) in
        [(&late, "expired", 0), (&too_delayed, "expired", 0), (&failing, "dead", 1)]
    {
        let outcome = rig.outcome(id).await;
        assert!(outcome["state"] == state && outcome["attempts"] == attempts, "{outcome}");
    }
    assert_eq!((rig.lines("runs"), rig.counts().await.dead), (vec![failing], 1));
}

#[tokio::test]
async fn a_job_of_an_unknown_type_waits_for_a_worker_that_knows_it() {
    let rig = Rig::start().await;
    let id = rig.xadd(&[("type", "new"), ("max_attempts", "1")]).await;
    let only = |name| Handlers::new().handle(name, Handler::raw(async |_| Ok(vec![])));
    let old = rig.embed(only("old"), |worker| worker);
    assert_has(
        &rig.wait_state(&id, State::Retrying).await.history[0].error,
        "no handler for the type \"new\"",
    );
    rig.success(&rig.xadd(&[("payload", "goes to the only handler")]).await, 1).await;
    old.drain();
    rig.embed(only("new"), |worker| worker);
    rig.audit_first_attempts().await;
}
