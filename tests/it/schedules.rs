//! Cron and interval schedules.

use std::time::Duration;

use ackline::{Context, Handler, Handlers, NewJob, Schedule};
use serde_json::json;

use crate::support::mock::{Mock, Seen, answer};
use crate::support::process::{Process, Signal};
use crate::support::{GATED, QUEUE, Rig, assert_has, ms_of, until};

/// A config file whose jobs tell the API their tick, with a schedule that sends `payload`.
fn config(api: &Mock, payload: Option<&str>) -> String {
    let schedule = payload.map(|payload| {
        format!("schedules.s = {{ cron = '* * * * * *', queue = 'q', payload = '{payload}' }}")
    });
    format!(
        "handlers.'*'.http.url = '{}/?tick={{{{ meta.scheduled_at? }}}}'\n{}",
        api.url,
        schedule.unwrap_or_default()
    )
}

async fn start(rig: &Rig, api: &Mock, payload: Option<&str>) -> Process {
    rig.configured_worker("--lease 2s", &config(api, payload), &[]).started().await
}

fn tick_of(seen: &Seen) -> u64 {
    ms_of(&json!(seen.param("tick")))
}

async fn api() -> Mock {
    Mock::start(|_| answer(200, &[], "")).await
}

#[tokio::test]
async fn five_rolling_replicas_add_one_job_per_tick_and_ten_missed_ticks_become_one() {
    let (rig, api) = (Rig::start().await, api().await);
    let mut replicas = Vec::new();
    for round in 0..10 {
        replicas.push(start(&rig, &api, Some("1")).await);
        if round >= 5 {
            api.wait_seen(round - 4).await;
            replicas.remove(0).terminate().await;
        }
    }
    for replica in replicas {
        replica.terminate().await;
    }
    let (fired, stopped_at) = (rig.total("ticks_fired").await as usize, rig.now().await);
    rig.let_pass(10_000).await;
    let _back = start(&rig, &api, Some("1")).await;
    let mut ticks: Vec<u64> = api.wait_seen(fired + 2).await.iter().map(tick_of).collect();
    ticks.sort_unstable();
    assert!(
        ticks.is_sorted_by(|a, b| a < b) && ticks.iter().all(|tick| tick % 1000 == 0),
        "{ticks:?}"
    );
    assert!(
        ticks[fired] <= stopped_at + 1000 && ticks[fired + 1] > stopped_at + 10_000,
        "{ticks:?}"
    );
}

#[tokio::test]
async fn a_change_or_a_removal_takes_effect_while_old_pods_run_and_so_does_a_rollback() {
    let (rig, api) = (Rig::start().await, api().await);
    let sends = async |payload: &str| {
        let from = rig.now().await;
        let since =
            || api.seen().into_iter().filter(|seen| tick_of(seen) > from).collect::<Vec<_>>();
        until("two more ticks", async || since().len() >= 2).await;
        assert!(since().iter().all(|seen| seen.text() == payload), "{:?}", since());
    };
    let _old = start(&rig, &api, Some("old")).await;
    sends("old").await;
    let new = start(&rig, &api, Some("new")).await;
    let restarted = start(&rig, &api, Some("old")).await;
    sends("new").await;
    assert_has(restarted.log(), "a newer configuration");

    new.signal(Signal::STOP);
    until("the old ones to take over", async || api.seen().last().unwrap().text() == "old").await;
    new.signal(Signal::CONT);
    until("it to take its place back", async || api.seen().last().unwrap().text() == "new").await;
    sends("new").await;
    rig.run("schedule remove q s --yes").await.failed(1, "a running process's configuration");

    new.terminate().await;
    until("the rollback", async || api.seen().last().unwrap().text() == "old").await;

    let _without = start(&rig, &api, None).await;
    let fired = rig.total("ticks_fired").await;
    rig.wait_heartbeats(6).await;
    assert_eq!(
        (rig.total("ticks_fired").await, rig.run("schedule list --json").await.ok().json()),
        (fired, json!({ "items": [] }))
    );
}

#[tokio::test]
async fn another_applications_config_leaves_a_schedule_alone_and_its_own_removes_it() {
    let rig = Rig::start().await;
    let run = async |queue: &str, config: &str| {
        rig.write("ackline.toml", config);
        rig.run(&format!("worker --queue {queue} --stop-when-empty -- cat")).await.ok();
        rig.admin.schedules().await.unwrap().len()
    };
    let nightly = "schedules.nightly = { cron = '30 2 * * *', timezone = 'Asia/Kolkata', queue = 'q', type = 'report' }";
    assert_eq!(run("mine", nightly).await, 1);
    let listed = rig.run("schedule list --json").await.ok().json()["items"][0].clone();
    assert_eq!(
        (&listed["timing"], &listed["type"]),
        (&json!("30 2 * * * (Asia/Kolkata)"), &json!("report"))
    );
    assert_eq!(
        json!([listed["cron"], listed["timezone"], listed["every_ms"]]),
        json!(["30 2 * * *", "Asia/Kolkata", null])
    );
    assert_has(listed["next_runs"][0].to_string(), "T02:30:00+05:30");
    assert_eq!(ms_of(&listed["next_runs"][2]) - ms_of(&listed["next_runs"][0]), 2 * 86_400_000);
    assert_eq!(run("q", "").await, 1);
    assert_eq!(run("mine", "").await, 0);
}

#[tokio::test]
async fn no_overlap_skips_ticks_while_the_last_job_is_unfinished() {
    let rig = Rig::start().await;
    rig.write("ackline.toml", "schedules.s = { every = '1s', queue = 'q', no_overlap = true }");
    let _worker = rig.worker("", GATED);
    rig.wait_total("ticks_skipped", 2).await;
    assert_eq!(rig.total("ticks_fired").await, 1);
    rig.write("go", "");
    rig.wait_lines("runs", 2).await;
}

#[tokio::test]
async fn the_library_declares_schedules_and_an_operator_adds_and_removes_them() {
    let rig = Rig::start().await;
    let (sender, mut names) = tokio::sync::mpsc::unbounded_channel();
    let handler = Handler::raw(move |context: Context| {
        std::future::ready(Ok(sender
            .send(context.metadata("schedule").map(str::to_owned))
            .map(|()| vec![])
            .unwrap_or_default()))
    });
    let every_second =
        |name| Schedule::every(name, Duration::from_secs(1), QUEUE, NewJob::default());
    rig.admin.put_schedule(every_second("added")).await.unwrap();
    rig.embed(Handlers::new().catch_all(handler), |worker| {
        worker.schedules([every_second("declared")])
    });
    for name in ["added", "declared"] {
        until(name, async || names.recv().await.flatten().as_deref() == Some(name)).await;
    }
    rig.run("schedule remove q added --yes").await.ok();
    assert_eq!(
        rig.admin.schedules().await.unwrap().iter().map(|info| &info.name).collect::<Vec<_>>(),
        ["declared"]
    );
}

#[test_with::no_env(ACKLINE_TEST_LACKS_FAKETIME)]
#[tokio::test]
async fn clocks_that_are_ten_minutes_off_change_no_delay_lease_rate_or_tick() {
    let library = crate::support::faketime();
    let (rig, api) = (Rig::start().await, api().await);
    let skewed = |args: &str, offset: &str| {
        Process::spawn(
            rig.ackline(args)
                .env("LD_PRELOAD", &library)
                .env("FAKETIME", offset)
                .env("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
        )
    };
    rig.write(
        "ackline.toml",
        config(&api, Some("1")) + "\nqueues.q.rate = '4/s'\nhandlers.slow.exec = ['sleep', '4']",
    );
    let began = rig.now().await;
    let workers = ["+10m", "-10m"].map(|offset| skewed("worker --queue q --lease 2s", offset));
    let slow = rig.xadd(&[("type", "slow")]).await;
    for (worker, offset) in workers.iter().zip(["+10m", "-10m"]) {
        worker.logged("worker started").await;
        let own_time = ms_of(&json!(worker.log().split(' ').next()));
        assert!(own_time.abs_diff(began) > 400_000, "the clock is not skewed");
        let before = rig.now().await;
        let outcome = skewed("enqueue q --delay 1s --expires-in 5m --wait --json", offset)
            .exit()
            .await
            .ok()
            .json();
        assert!((before + 1000..=rig.now().await).contains(&ms_of(&outcome["finished_at"])));
    }
    rig.success(&slow, 1).await;
    let (seen, now) = (api.seen(), rig.now().await);
    let ticks: Vec<u64> =
        seen.iter().filter(|seen| !seen.param("tick").is_empty()).map(tick_of).collect();
    assert!(ticks.len() >= 2 && ticks.iter().all(|tick| (began..=now).contains(tick)), "{ticks:?}");
    assert!(seen.len() as u64 <= (now - began) / 250 + 1);
    assert_eq!(rig.total("reclaimed").await, 0);
}

#[tokio::test]
async fn a_daily_schedule_ignores_the_hosts_time_zone_files_and_runs_once_when_its_rules_change() {
    const HOUR: u64 = 3_600_000;
    let rig = Rig::start().await;
    // The host has this zone nine hours ahead of where it is.
    std::fs::create_dir_all(rig.path("zones/Africa")).unwrap();
    let counts = [0_u32, 0, 0, 0, 1, 4].map(u32::to_be_bytes).concat();
    rig.write(
        "zones/Africa/Accra",
        [&b"TZif"[..], &[0; 16], &counts, &32_400_i32.to_be_bytes(), b"\0\0XXX\0"].concat(),
    );
    let tick = (rig.now().await / HOUR + 2) * HOUR;
    let config = format!(
        "handlers.'*'.exec = ['cat']\nschedules.s = {{ cron = '0 {} * * *', timezone = 'Africa/Accra', queue = 'q' }}",
        tick / HOUR % 24
    );
    let zones = rig.path("zones");
    let worker =
        rig.configured_worker("", &config, &[("TZDIR", zones.to_str().unwrap())]).started().await;
    let key = |name| format!("{}:schedules:{name}", crate::support::STREAM);
    let next = async || rig.redis::<u64>(&["ZSCORE", &key("next"), "s"]).await;
    assert_eq!(next().await, tick);
    assert_eq!(rig.redis::<String>(&["HGET", &key("offset"), "s"]).await, format!("{tick} 0"));

    // What a version would have stored to which the zone is three hours ahead.
    let early = tick - 3 * HOUR;
    rig.redis::<()>(("HSET", key("offset"), "s", format!("{early} 10800"))).await;
    rig.redis::<()>(("ZADD", key("next"), early, "s")).await;
    worker.logged("a schedule added its job").await;
    assert_eq!((next().await, rig.total("ticks_fired").await), (tick + 24 * HOUR, 1));
}
