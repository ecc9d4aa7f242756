//! A migration that is cut off.

use std::collections::BTreeMap;

use ackline::{Admin, Filter, State};

use super::restore;
use crate::support::every_state::STATES;
use crate::support::local::Local;
use crate::support::process::Process;
use crate::support::{QUEUE, Rig, STREAM, eventually};

const STEP: &str = include_str!("../../../migrations/0002_stored_states.lua");
/// An empty MessagePack map.
const NO_INPUTS: &[u8] = &[0x80];

/// Every job and key of every queue, as an operator sees them.
async fn describe(admin: &Admin, queues: &[String]) -> BTreeMap<(String, String), Vec<String>> {
    let mut all = BTreeMap::new();
    for queue in queues {
        admin.job(queue, "none").await.unwrap();
        for state in STATES.into_iter().chain([State::Suspended]) {
            let page = admin.jobs(queue, state, &Filter::new(), None, 1000).await.unwrap();
            let jobs = page.items.into_iter().filter(|job| job.job_type.as_deref() != Some("late"));
            let mut jobs = Vec::from_iter(jobs.map(|mut job| {
                // This one ends only when it is admitted.
                job.finished_at.take_if(|_| job.id == "marked");
                format!("{job:?}")
            }));
            jobs.sort();
            all.insert((queue.clone(), state.to_string()), jobs);
        }
        let keys = admin.keys(queue, None, 100).await.unwrap().items;
        let keys = keys.iter().map(|key| format!("{} {} {}", key.key, key.active, key.held));
        all.insert((queue.clone(), "keys".to_owned()), keys.collect());
    }
    all
}

/// A call is atomic, so a process can die only between two.
#[tokio::test]
async fn both_fixtures_open_the_same_wherever_their_migration_stops_while_jobs_arrive() {
    let nodes = [Local::start(&[]).await];
    let [server] = &nodes;
    for fixture in ["layout-1", "2b932d4"] {
        let mut expected = None;
        for calls in 0.. {
            server.call::<()>("FLUSHALL").await;
            restore(fixture, &nodes).await;
            server
                .call::<()>(&["HSET", "ackline:layout", "version", "2", "readable_from", "2"])
                .await;
            let streams: Vec<String> = server.call(&["KEYS", "ackline:{*}"]).await;
            let mut is_complete = calls > 0;
            for stream in &streams {
                for call in 1..=calls {
                    let verdict: String = server.call(("EVAL", STEP, 1, stream, NO_INPUTS)).await;
                    is_complete &= call < calls || verdict == "done";
                    server
                        .call::<()>((
                            "XADD",
                            stream,
                            "*",
                            "type",
                            "late",
                            "id",
                            format!("late-{call}"),
                        ))
                        .await;
                }
            }
            let queues = Vec::from_iter(streams.iter().map(|key| key[9..key.len() - 1].to_owned()));
            let admin = Admin::connect(server.url()).await.unwrap();
            let found = describe(&admin, &queues).await;
            assert_eq!(
                *expected.get_or_insert(found.clone()),
                found,
                "{fixture} after {calls} calls"
            );
            for queue in &queues {
                let late = Filter::new().job_type("late");
                let late = admin.jobs(queue, State::Waiting, &late, None, 100).await.unwrap();
                assert_eq!(late.items.len(), calls);
            }
            if is_complete {
                break;
            }
        }
    }
}

#[tokio::test]
async fn processes_that_are_killed_in_a_long_migration_leave_it_to_the_next() {
    const JOBS: u64 = 40_000;
    const FILL: &str = "for i = 1, ARGV[1] do
          local origin = '1700000000000-' .. i
          local fields = { '_origin', origin, '_record', '{\"attempts\":0,\"delayed\":true}', 'payload', '' .. i }
          redis.call('HSET', KEYS[1] .. ':parked', origin, cmsgpack.pack(fields))
          redis.call('ZADD', KEYS[1] .. ':scheduled', 4000000000000 + i, origin)
        end";
    let rig = Rig::start().await;
    rig.redis::<()>(("EVAL", FILL, 1, STREAM, JOBS)).await;
    let left = async || rig.redis::<u64>(("HLEN", format!("{STREAM}:parked"))).await;
    let mut before = JOBS;
    while before > 0 {
        let _killed_on_drop = [(); 2].map(|()| Process::spawn(&mut rig.ackline("queue show q")));
        before =
            eventually("progress", async || Some(left().await).filter(|now| *now < before)).await;
        rig.xadd(&[("payload", "late")]).await;
    }
    let _worker = rig.worker("", "cat");
    rig.admin.run_now(QUEUE, "1700000000000-777").await.unwrap();
    assert_eq!(rig.success("1700000000000-777", 1).await, 777);
    let counts = eventually("the late jobs", async || {
        Some(rig.counts().await).filter(|counts| counts.waiting + counts.running == 0)
    });
    assert_eq!(counts.await.scheduled, JOBS - 1);
}
