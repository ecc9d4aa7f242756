//! What a later version of Ackline may write is left for it, whole.

use ackline::State;

use crate::support::{QUEUE, Rig, STREAM, assert_has};

#[tokio::test]
async fn a_job_with_a_field_of_a_later_version_is_snoozed() {
    let rig = Rig::start().await;
    let id = rig.xadd(&[("ackline.from_the_future", "1")]).await;
    let _worker = rig.worker("", "echo >> runs");
    let job = rig.wait_state(&id, State::Retrying).await;
    assert_has(&job.history[0].error, "does not know the field");
    assert_eq!((job.attempts, rig.lines("runs").len()), (0, 0));
}

#[tokio::test]
async fn a_record_keeps_its_unknown_members_through_a_retry_a_death_and_a_replay() {
    const MEMBER: &str = r#""future":{"big":9007199254740993,"text":"a,\"}"}"#;
    let rig = Rig::start().await;
    let id = rig.xadd(&[("delay", "1h"), ("max_attempts", "2")]).await;
    let _worker = rig.worker("--backoff 5m", "exit 1");
    rig.wait_state(&id, State::Scheduled).await;
    let add_member = "local job = cmsgpack.unpack(redis.call('HGET', KEYS[1], ARGV[1]))
        job[4] = string.sub(job[4], 1, -2) .. ',' .. ARGV[2] .. '}'
        redis.call('HSET', KEYS[1], ARGV[1], cmsgpack.pack(job))";
    let parked = format!("{STREAM}:parked");
    rig.redis::<()>(("EVAL", add_member, 1, &parked, &id, MEMBER)).await;
    for state in [State::Retrying, State::Dead, State::Retrying] {
        rig.admin.retry(QUEUE, &id).await.unwrap();
        rig.wait_state(&id, state).await;
    }
    assert_has(String::from_utf8_lossy(&rig.redis::<Vec<u8>>(("HGET", parked, id)).await), MEMBER);
}
