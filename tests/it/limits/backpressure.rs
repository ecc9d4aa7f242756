//! An upstream that is busy, or down.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use ackline::State;

use crate::support::mock::{Mock, answer};
use crate::support::process::Process;
use crate::support::{QUEUE, Rig, assert_has, until};

fn worker(rig: &Rig, api: &Mock, flags: &str, config: &str) -> Process {
    rig.configured_worker(flags, &format!("handlers.'*'.http.url = '{}'\n{config}", api.url), &[])
}

#[tokio::test]
async fn a_busy_reply_to_one_worker_holds_the_queue_for_all_unless_the_handler_opts_out() {
    let rule = "handlers.'*'.http.rules = [{ status = 409, then = 'snooze' }]";
    for (status, config, holds) in [
        ("429", "", true),
        ("401", "", true),
        ("409", rule, true),
        ("429", "handlers.'*'.hold_queue = false", false),
    ] {
        let (rig, api) = (
            Rig::start().await,
            Mock::start(|seen| {
                answer(seen.text().parse().unwrap(), &[("retry-after", "86400")], "")
            })
            .await,
        );
        let _workers = [
            worker(&rig, &api, "", config).started().await,
            worker(&rig, &api, "", config).started().await,
        ];
        rig.wait_state(&rig.xadd(&[("payload", status)]).await, State::Retrying).await;
        let next = rig.xadd(&[("payload", "200")]).await;
        if holds {
            rig.wait_heartbeats(1).await;
            assert_eq!(api.seen().len(), 1);
            assert!(
                (200_000..=300_000).contains(&rig.admin.queue(QUEUE).await.unwrap().throttled_ms)
            );
            assert_has(rig.run("queue list").await.ok().stdout, "throttled for");
            rig.run("queue resume q").await.ok();
        }
        rig.success(&next, 1).await;
    }
}

#[tokio::test]
async fn a_job_that_is_always_turned_away_holds_the_queue_only_once() {
    let (rig, api) = (
        Rig::start().await,
        Mock::start(|seen| {
            answer(if seen.text() == "cursed" { 429 } else { 200 }, &[("retry-after", "0")], "")
        })
        .await,
    );
    rig.xadd(&[("payload", "cursed")]).await;
    let others = rig.xadd_numbered(50).await;
    let _worker = worker(&rig, &api, "--concurrency 1", "");
    rig.success(&others[49], 1).await;
    rig.wait_total("snoozed", 4).await;
    assert_eq!(rig.total("throttled").await, 1);
}

#[tokio::test]
async fn the_breaker_probes_with_one_job_and_keeps_an_outage_from_burning_attempts() {
    let (rig, up) = (Rig::start().await, Arc::new(AtomicBool::new(false)));
    let flag = up.clone();
    let api =
        Mock::start(move |_| answer(if flag.load(SeqCst) { 200 } else { 500 }, &[], "")).await;
    rig.xadd_numbered(100).await;
    let config = "queues.q.breaker = { failures = 3, cooldown = '300ms' }";
    let workers = [(); 2].map(|()| worker(&rig, &api, "--concurrency 5 --max-attempts 1", config));
    rig.wait_total("breaker_opened", 2).await;
    assert!(rig.admin.queue(QUEUE).await.unwrap().breaker_open);

    // Each probe that fails opens it again, so the two grow together.
    let extra = async || {
        let totals = rig.counts().await.totals;
        totals["snoozed"] - totals["breaker_opened"]
    };
    let before = extra().await;
    rig.wait_total("breaker_opened", rig.total("breaker_opened").await + 4).await;
    assert_eq!(extra().await, before);

    up.store(true, SeqCst);
    let outcomes = rig.audit().await;
    assert_eq!(
        outcomes.iter().filter(|outcome| outcome["state"] != "succeeded").count(),
        2,
        "only those before it opened"
    );
    assert!(!rig.admin.queue(QUEUE).await.unwrap().breaker_open);
    let logs = || workers.iter().map(Process::log).collect::<String>();
    until("the log", async || {
        logs().matches("job is dead").count() == 2 && logs().contains("spent no attempt")
    })
    .await;
}

#[tokio::test]
async fn a_backlog_that_has_all_been_turned_away_before_still_holds_the_queue() {
    let (rig, api) =
        (Rig::start().await, Mock::start(|_| answer(429, &[("retry-after", "0")], "")).await);
    rig.xadd_numbered(3).await;
    let _worker = worker(&rig, &api, "--concurrency 1", "");
    rig.wait_total("snoozed", 9).await;
    let totals = rig.counts().await.totals;
    assert_eq!(totals["throttled"], totals["snoozed"]);
}

/// Answers with the status that its path names, and asks for a long pause.
async fn upstream() -> Mock {
    Mock::start(|seen| answer(seen.uri.path()[1..].parse().unwrap(), &[("retry-after", "600")], ""))
        .await
}

#[tokio::test]
async fn a_busy_api_holds_its_own_handler_on_every_worker_unless_the_queue_is_to_be_held() {
    for setting in ["", "queues.q.hold = 'queue'", "handlers.api.hold_queue = true"] {
        let (rig, api) = (Rig::start().await, upstream().await);
        let config = format!(
            "handlers.api.http.url = '{}/{{{{ payload }}}}'\nhandlers.other.exec = ['cat']\n{setting}",
            api.url
        );
        let first = rig.configured_worker("", &config, &[]);
        rig.wait_state(&rig.xadd(&[("type", "api"), ("payload", "429")]).await, State::Retrying)
            .await;
        first.terminate().await;
        let _second = rig.configured_worker("", &config, &[]).started().await;
        let same = rig.xadd(&[("type", "api"), ("payload", "200")]).await;
        let other = rig.xadd(&[("type", "other")]).await;
        if setting.is_empty() {
            rig.success(&other, 1).await;
            assert_eq!(rig.wait_state(&same, State::Scheduled).await.attempts, 0);
        } else {
            rig.wait_heartbeats(1).await;
            assert_eq!(rig.counts().await.waiting, 2, "{setting}");
        }
        assert_eq!((api.seen().len(), rig.total("snoozed").await), (1, 1));
        rig.run("queue resume q").await.ok();
        rig.success(&rig.xadd(&[("type", "api"), ("payload", "200")]).await, 1).await;
    }
}

#[tokio::test]
async fn a_customers_url_that_is_busy_or_refuses_holds_only_that_customer() {
    let (rig, api) = (Rig::start().await, upstream().await);
    let config = "handlers.'*'.http = { url = '{{ payload.callback }}', allow = ['127.0.0.1'] }";
    let _worker = rig.configured_worker("--lease 1s", config, &[]);
    let call = async |key, status: u16| {
        rig.xadd(&[("key", key), ("callback", &format!("{}/{status}", api.url))]).await
    };
    for (key, status) in [("busy", 429), ("locked", 401), ("", 429)] {
        rig.wait_state(&call(key, status).await, State::Retrying).await;
    }
    // The pruner comes round meanwhile, and must not end the pause.
    rig.wait_heartbeats(16).await;
    let held = [call("busy", 200).await, call("locked", 200).await];
    for key in ["fine", ""] {
        rig.success(&call(key, 200).await, 1).await;
    }
    for id in &held {
        rig.wait_state(id, State::Held).await;
    }
    rig.run("key resume q busy").await.ok();
    rig.success(&held[0], 1).await;
    assert_eq!((api.seen().len(), rig.admin.queue(QUEUE).await.unwrap().throttled_ms), (6, 0));
}

#[tokio::test]
async fn held_jobs_run_by_themselves_once_the_pause_of_their_key_or_handler_is_over() {
    let rig = Rig::start().await;
    let api = Mock::start(|seen| {
        answer(if seen.repeat == 0 { 429 } else { 200 }, &[("retry-after", "1")], "")
    })
    .await;
    let config = format!(
        "handlers.own.http.url = '{}/own'\nhandlers.theirs.http = {{ url = '{{{{ payload }}}}', allow = ['127.0.0.1'] }}",
        api.url
    );
    let url = format!("{}/theirs", api.url);
    for job_type in ["own", "theirs"].repeat(20) {
        rig.xadd(&[("type", job_type), ("key", job_type), ("payload", &url)]).await;
    }
    let _worker = rig.configured_worker("--concurrency 1", &config, &[]);
    rig.audit_first_attempts().await;
    assert_eq!((api.seen().len(), rig.total("throttled").await), (42, 2));
}

#[tokio::test]
async fn a_throttled_handler_keeps_the_order_of_a_key_and_of_its_own_jobs() {
    for setting in ["queues.q.per_key = 1", ""] {
        let (rig, first) = (Rig::start().await, std::sync::atomic::AtomicBool::new(true));
        let api = Mock::start(move |_| {
            let is_busy = first.swap(false, std::sync::atomic::Ordering::SeqCst);
            answer(if is_busy { 429 } else { 200 }, &[("retry-after", "5")], "")
        })
        .await;
        let config =
            format!("handlers.a.http.url = '{0}'\nhandlers.b.http.url = '{0}'\n{setting}", api.url);
        rig.xadd(&[("type", "a"), ("key", "other"), ("payload", "0")]).await;
        for number in 1..=9 {
            let job_type = if number % 3 == 0 { "b" } else { "a" };
            rig.xadd(&[("type", job_type), ("key", "acme"), ("payload", &number.to_string())])
                .await;
        }
        let _worker = rig.configured_worker("--concurrency 1", &config, &[]);
        rig.audit_first_attempts().await;
        let order = String::from_iter(api.seen().iter().map(|seen| seen.text())).replace('0', "");
        match setting {
            "" => assert_eq!(order.replace(['3', '6', '9'], ""), "124578"),
            _ => assert_eq!(order, "123456789"),
        }
    }
}
