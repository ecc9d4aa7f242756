//! Listing jobs, grouping the dead, and deleting.

use std::collections::BTreeSet;

use ackline::{ErrorKind, Filter, Handler, Handlers, Limits, Period, State};

use crate::support::every_state::{MARKUP, STATES, id_of};
use crate::support::{QUEUE, Rig, assert_has, until};

async fn all_ids(rig: &Rig, state: State, filter: &Filter, limit: usize) -> Vec<String> {
    let (mut ids, mut cursor) = (Vec::new(), None);
    loop {
        let page = rig.admin.jobs(QUEUE, state, filter, cursor.as_deref(), limit).await.unwrap();
        assert!(page.items.len() <= limit);
        ids.extend(page.items.into_iter().map(|job| job.id));
        cursor = page.next;
        if cursor.is_none() {
            return ids;
        }
    }
}

#[tokio::test]
async fn each_state_lists_just_its_own_job_and_a_bad_cursor_or_filter_is_refused() {
    let rig = Rig::start().await;
    rig.fill_every_state().await;
    let counts = rig.counts().await;
    assert_eq!((counts.scheduled, counts.retrying, counts.unfinished()), (1, 1, 5));
    for state in STATES {
        let page = rig.admin.jobs(QUEUE, state, &Filter::new(), None, 1).await.unwrap();
        assert_eq!((page.items.len(), &page.items[0].id), (1, &id_of(state)));
        // Finished states share an index, so a full page can be followed by an empty one.
        assert_eq!(all_ids(&rig, state, &Filter::new(), 1).await, [id_of(state)]);
        assert_eq!(
            all_ids(&rig, state, &Filter::new().job_type(MARKUP).key(MARKUP), 5).await,
            [id_of(state)]
        );
        assert_eq!(all_ids(&rig, state, &Filter::new().key("other"), 5).await, [""; 0]);
        for cursor in ["x", "0-0", "1_2_x", "18446744073709551615-18446744073709551615"] {
            rig.run(&format!("job list q --state {state} --cursor {cursor}"))
                .await
                .failed(2, "not a cursor");
        }
    }
    rig.run("job list q --state gone").await.failed(2, "the states are waiting");
    rig.run("dead list q --group nonsense").await.failed(2, "12 hex digits");
    assert_eq!(rig.admin.batches(QUEUE, None, 10).await.unwrap().items[0].name, MARKUP);
}

#[tokio::test]
async fn pages_skip_and_repeat_nothing_in_any_state() {
    let rig = Rig::start().await;
    let some = |count, fields: &[(&'static str, &str)]| {
        let fields: Vec<_> =
            fields.iter().map(|(name, value)| (*name, (*value).to_owned())).collect();
        rig.xadd_all(std::iter::repeat_n(fields, count))
    };
    let succeeded = some(230, &[("type", "quick")]).await;
    // All due in the same millisecond.
    let scheduled = some(230, &[("run_at", "2099-01-01T00:00:00Z")]).await;
    let mut held = some(231, &[("key", "k")]).await;
    let mut running = some(9, &[("payload", "1")]).await;
    running.push(held.remove(0));
    let handlers = Handlers::new()
        .handle("quick", Handler::raw(async |_| Ok(vec![])))
        .catch_all(Handler::raw(|_| std::future::pending()));
    rig.embed(handlers, |worker| worker.concurrency(10).limits(QUEUE, Limits::new().per_key(1)));
    until("all to be in place", async || {
        let counts = rig.counts().await;
        (counts.held, counts.running, counts.waiting, counts.scheduled) == (230, 10, 0, 230)
    })
    .await;
    let waiting = some(230, &[("payload", "2")]).await;
    for (state, expected) in [
        (State::Succeeded, succeeded),
        (State::Scheduled, scheduled.clone()),
        (State::Held, held),
        (State::Running, running),
        (State::Waiting, waiting),
    ] {
        let listed = all_ids(&rig, state, &Filter::new(), 7).await;
        assert_eq!(listed.len(), expected.len(), "{state}");
        assert_eq!(BTreeSet::from_iter(listed), BTreeSet::from_iter(expected), "{state}");
    }

    let first = rig.admin.jobs(QUEUE, State::Scheduled, &Filter::new(), None, 100).await.unwrap();
    rig.admin.delete(QUEUE, &first.items[99].id).await.unwrap();
    let rest = rig
        .admin
        .jobs(QUEUE, State::Scheduled, &Filter::new(), first.next.as_deref(), 500)
        .await
        .unwrap();
    assert_eq!(rest.items.len(), 130, "a cursor outlives its job");
}

#[tokio::test]
async fn a_search_goes_on_by_its_cursor_until_it_finds_the_one_match() {
    let rig = Rig::start().await;
    rig.xadd_numbered(20_000).await;
    let needle = rig.xadd(&[("TYPE", "needle")]).await;
    assert_eq!(
        all_ids(&rig, State::Waiting, &Filter::new().job_type("needle"), 50).await,
        [needle]
    );
}

/// Redis 7.0 would go through the whole stream for that.
#[tokio::test]
async fn a_list_of_dead_jobs_never_asks_for_what_is_before_the_oldest() {
    let rig = Rig::start().await;
    rig.fill_dead((0..9).map(|number| format!("error {number}"))).await;
    // The pages of nine jobs end just at the oldest, and so does the cursor of the second list.
    for limit in [50, 9] {
        rig.redis::<()>(&["CONFIG", "RESETSTAT"]).await;
        assert_eq!(all_ids(&rig, State::Dead, &Filter::new(), limit).await.len(), 9);
        assert_eq!(rig.calls("xrevrange").await, 2);
    }
}

#[tokio::test]
async fn dead_jobs_are_grouped_by_what_their_errors_share_and_acted_on_by_group() {
    let rig = Rig::start().await;
    let error = |number: usize| match number % 6 {
        0..3 => format!(
            "HTTP 500: order {number} of user{number}@example.com, request 3fa85f64-abcd-4562-b3fc-{number:012x}"
        ),
        3..5 => format!(
            "HTTP 404: order {number} of ada@example.com, request 3fa85f64-5717-4562-b3fc-2c963f66afa6"
        ),
        _ => "no \"such\" file".to_owned(),
    };
    rig.fill_dead((0..600).map(error)).await;
    let groups = rig.admin.dead_groups(QUEUE).await.unwrap();
    assert_eq!(groups.iter().map(|group| group.count).collect::<Vec<_>>(), [300, 200, 100]);
    assert_eq!(groups[2].error, "no \"such\" file");
    let largest = Filter::new().group(&groups[0].id);
    assert_eq!(all_ids(&rig, State::Dead, &largest, 70).await.len(), 300);
    assert_eq!(
        rig.admin.count_dead(QUEUE, &largest.clone().job_type("b")).await.unwrap().count,
        100
    );

    // What dies after the count is not what was confirmed.
    let counted = rig.admin.count_dead(QUEUE, &largest).await.unwrap();
    rig.fill_dead([error(0)]).await;
    let mut reports = Vec::new();
    let purged = rig
        .admin
        .purge_all_dead(QUEUE, &largest.up_to(counted.up_to), |done| reports.push(done))
        .await
        .unwrap();
    assert_eq!((counted.count, purged.count, reports), (300, 300, vec![100, 200, 300, 300]));

    let command = format!("dead retry q --all --type a --group {}", groups[1].id);
    assert_has(rig.run(&command).await.ok().stdout, "Retried 100 jobs.");
    let left = rig.run("dead groups q --json").await.ok().json();
    assert_eq!([0, 1, 2].map(|index| left["items"][index]["count"].clone()), [100, 100, 1]);
    rig.run("dead purge q x --type a --yes").await.failed(2, "cannot be used with");
}

#[tokio::test]
async fn a_job_is_deleted_in_any_state_but_running_and_only_once_that_is_confirmed() {
    let rig = Rig::start().await;
    rig.fill_every_state().await;
    let plain = rig.xadd(&[("payload", "1")]).await;
    rig.run(&format!("job delete q {plain}")).await.failed(2, "--yes");
    rig.run(&format!("job delete q {plain} --yes")).await.ok();
    rig.run(&format!("job show q {plain}")).await.failed(1, "has no job");
    // An unread entry goes, and takes nothing of an earlier job with its id along.
    rig.xadd(&[("id", "unread")]).await;
    let again =
        rig.redis::<String>(&["XADD", "ackline:{q}", "*", "id", &id_of(State::Succeeded)]).await;
    for id in ["unread", &again] {
        rig.admin.delete(QUEUE, id).await.unwrap();
    }
    assert_eq!(rig.counts().await.waiting, 1);
    assert!(rig.result(&id_of(State::Succeeded)).await.is_some());
    for state in STATES {
        let deleted = rig.admin.delete(QUEUE, &id_of(state)).await;
        match state {
            State::Running => assert_has(deleted.unwrap_err().to_string(), "is running"),
            _ => {
                deleted.unwrap();
                assert_eq!(all_ids(&rig, state, &Filter::new(), 5).await, [""; 0], "{state}");
                assert_eq!(rig.result(&id_of(state)).await, None);
            }
        }
    }
}

#[tokio::test]
async fn the_history_has_the_successes_the_failures_and_the_backlog() {
    let rig = Rig::start().await;
    let _worker = rig.worker("--lease 1s", "exit $(cat)");
    until("a first sample", async || rig.redis(&["EXISTS", "ackline:{q}:history"]).await).await;

    for period in [Period::Hour, Period::Day] {
        until("the rates to show", async || {
            rig.xadd_all(["0", "65"].map(|exit| vec![("payload", exit.to_owned())])).await;
            rig.drained().await;
            let points = rig.admin.history(None, period).await.unwrap();
            points
                .iter()
                .any(|point| point.succeeded_per_second > 0.0 && point.failed_per_second > 0.0)
        })
        .await;
    }
    rig.admin.pause(QUEUE).await.unwrap();
    rig.xadd_numbered(7).await;
    assert_eq!(
        rig.admin.history(Some(QUEUE), Period::Hour).await.unwrap().last().unwrap().backlog,
        7
    );
}

#[tokio::test]
async fn an_action_touches_one_job_among_those_that_have_had_its_id() {
    let rig = Rig::start().await;
    let add = async |payload| {
        rig.redis::<String>(&["XADD", "ackline:{q}", "*", "id", "same", "payload", payload]).await
    };
    let work = async || rig.worker("--stop-when-empty", "exit $(cut -c1-2)").exit().await.ok();
    let mut dead = Vec::new();
    for payload in ["65 a", "65 b", "65 c"] {
        dead.push(add(payload).await);
        work().await;
    }
    let (original, duplicate) = (add("0").await, add("0").await);
    assert_eq!(rig.admin.explain(QUEUE, "same").await.unwrap().state, State::Waiting);
    rig.run(&format!("job cancel q {duplicate}")).await.failed(1, "has no job");
    assert_eq!(rig.admin.job(QUEUE, &original).await.unwrap().unwrap().state, State::Waiting);
    work().await;
    rig.success("same", 1).await;

    rig.admin.delete(QUEUE, "same").await.unwrap();
    assert_eq!(rig.admin.purge_dead(QUEUE, &[&dead[1]]).await.unwrap().count, 1);
    assert_has(rig.admin.retry(QUEUE, &dead[0]).await.unwrap_err().to_string(), "overtaken");
    for (entry, state, payload) in
        [(&dead[0], State::Dead, b"65 a"), (&dead[2], State::Dead, b"65 c")]
    {
        let job = rig.admin.job(QUEUE, entry).await.unwrap().unwrap();
        assert_eq!((job.state, job.field("payload")), (state, Some(&payload[..])));
    }
    assert_eq!(rig.counts().await.dead, 2);
}

#[tokio::test]
async fn an_empty_value_in_a_filter_is_refused_and_purges_nothing() {
    let rig = Rig::start().await;
    rig.fill_dead(["failed".to_owned()]).await;
    for narrow in [Filter::key, Filter::job_type, Filter::group, Filter::up_to] {
        let purged = rig.admin.purge_all_dead(QUEUE, &narrow(Filter::new(), ""), drop).await;
        assert_eq!(purged.unwrap_err().kind(), ErrorKind::Invalid);
    }
    assert_eq!(rig.counts().await.dead, 1);
}

#[tokio::test]
async fn errors_tell_an_unknown_job_from_one_in_the_wrong_state() {
    let rig = Rig::start().await;
    let waiting = rig.xadd(&[("payload", "1")]).await;
    let errors = [
        rig.admin.retry(QUEUE, "unknown").await,
        rig.admin.delete(QUEUE, "unknown").await,
        rig.admin.retry(QUEUE, &waiting).await,
    ];
    assert_eq!(
        errors.map(|result| result.unwrap_err().kind()),
        [ErrorKind::NotFound, ErrorKind::NotFound, ErrorKind::Conflict]
    );
}

#[tokio::test]
async fn the_queue_of_a_worker_that_ends_at_once_is_listed() {
    let rig = Rig::start().await;
    for number in 0..20 {
        let idle = Handlers::new().catch_all(Handler::raw(async |_| Ok(Vec::new())));
        let worker = ackline::Worker::new(rig.server.url(), idle).queue(format!("q{number}"));
        worker.stop_when_empty(true).run().await.unwrap();
    }
    assert_eq!(rig.admin.queues().await.unwrap().len(), 20);
}
