//! Chains and batches.

use ackline::{Context, Failure, Handler, Handlers, NewJob, Policy, State};
use serde_json::json;

use crate::support::proxy::Proxy;
use crate::support::{GATED, QUEUE, Rig, assert_has};

const MEMBER: &str = r#"p=$(cat); [ "$ACKLINE_JOB_TYPE" = done ] && echo "$p" >> callbacks; [ "$p" != bad ] || exit 65"#;

fn callbacks(rig: &Rig) -> Vec<serde_json::Value> {
    rig.lines("callbacks").iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Follows up on the queue that its payload names, and then fails on its first attempt.
fn parent() -> Handlers {
    let handler = Handler::raw(async |context: Context| {
        context.follow_up(
            str::from_utf8(context.payload())?,
            NewJob::raw(context.attempt().to_string()),
        )?;
        if context.attempt() == 1 { Err(Failure::retry("once")) } else { Ok(vec![]) }
    });
    Handlers::new().catch_all(handler.policy(Policy::new().backoff(Default::default())))
}

#[tokio::test]
async fn a_follow_up_exists_only_if_its_parent_succeeds_and_only_once_despite_a_lost_reply() {
    let rig = Rig::start().await;
    let proxy = Proxy::to(rig.server.port).await;
    proxy.drop_reply_to("follow_ups");
    rig.xadd(&[("payload", "next")]).await;
    rig.xadd(&[("payload", "next"), ("max_attempts", "1")]).await;
    tokio::spawn(ackline::Worker::new(proxy.url(), parent()).queue(QUEUE).run());
    proxy.dropped().await;
    rig.success(&rig.xadd(&[("payload", "elsewhere")]).await, 2).await;
    rig.audit().await;
    let added: Vec<(String, Vec<String>)> =
        rig.redis(&["XRANGE", "ackline:{next}", "-", "+"]).await;
    assert_eq!(added.into_iter().map(|entry| entry.1).collect::<Vec<_>>(), [["payload", "2"]]);
}

#[tokio::test]
async fn a_parent_whose_follow_up_cannot_be_added_is_dead_with_the_reason() {
    let rig = Rig::start().await;
    rig.redis::<()>(&["RPUSH", "ackline:{list}", "x"]).await;
    rig.embed(parent(), |worker| worker);
    assert_has(
        rig.death(&rig.xadd(&[("payload", "list")]).await).await,
        "ackline:{list} holds a list",
    );
    rig.audit().await;
}

#[tokio::test]
async fn the_config_file_chains_handlers_and_a_batch_waits_for_its_members_chains() {
    let rig = Rig::start().await;
    let config = r#"
        handlers.double = { exec = ["sh", "-c", "expr $(cat) \\* 2"], follow_up = [{ type = "store" }] }
        handlers.store.exec = ["sh", "-c", "echo $ACKLINE_JOB_KEY $(cat) >> runs"]
        handlers.done.exec = ["sh", "-c", "echo $ACKLINE_JOB_FINISHED_BATCH >> runs"]
    "#;
    rig.xadd(&[("type", "double"), ("payload", "21"), ("key", "acme"), ("batch", "b")]).await;
    rig.xadd(&[("type", "done"), ("payload", "own"), ("after_batch", "b")]).await;
    let _worker = rig.configured_worker("", config, &[]);
    let runs = rig.wait_lines("runs", 2).await;
    assert_eq!(runs[0], "acme 42");
    assert_has(&runs[1], r#""succeeded":2"#);
}

#[tokio::test]
async fn a_batch_of_plain_xadds_gets_one_callback_with_a_total_for_each_state() {
    let rig = Rig::start().await;
    let member =
        async |fields: &[(&str, &str)]| rig.xadd(&[&[("batch", "b")], fields].concat()).await;
    for fields in [
        &[("id", "a")][..],
        &[("id", "a")],
        &[("payload", "bad")],
        &[("delay", "bad")],
        &[("expires_in", "1s"), ("delay", "1h")],
    ] {
        member(fields).await;
    }
    let (unread, last) = (member(&[]).await, member(&[("delay", "1h")]).await);
    rig.admin.cancel(QUEUE, &unread).await.unwrap();
    let seal = [("after_batch", "b"), ("type", "done")];
    let (callback, second_seal) = (rig.xadd(&seal).await, rig.xadd(&seal).await);
    let _worker = rig.worker("", MEMBER);
    rig.wait_state(&callback, State::Held).await;
    assert_has(rig.outcome(&second_seal).await["error"].to_string(), "already closed");
    crate::support::until("all but one to end", async || {
        rig.admin.batch(QUEUE, "b").await.unwrap().unwrap().unfinished == 1
    })
    .await;
    assert_eq!(rig.run("batch show q b --json").await.ok().json()["sealed"], true);

    rig.run("dead retry q --all").await.ok();
    rig.admin.retry(QUEUE, &last).await.unwrap();
    rig.success(&callback, 1).await;
    rig.xadd(&seal).await;
    rig.audit().await;
    assert_eq!(
        callbacks(&rig),
        [json!({"batch": "b", "succeeded": 2, "dead": 2, "cancelled": 1, "expired": 1})]
    );
}

#[tokio::test]
async fn a_batch_has_one_callback_although_its_workers_are_killed_and_leaves_nothing() {
    let rig = Rig::start().await;
    rig.write("jobs.jsonl", "1\n".repeat(300));
    let summary = rig.run("enqueue q --file jobs.jsonl --callback done --json").await.ok().json();
    let (flags, script) =
        ("--lease 1s --dedup-ttl 1s --max-crashes 100", format!("sleep 0.02; {MEMBER}"));
    let mut doomed = rig.worker(flags, GATED);
    rig.wait_lines("runs", 1).await;
    for kill in 1..=3 {
        let mut victim = rig.worker(flags, &script);
        rig.wait_total("succeeded", kill * 60).await;
        victim.kill();
    }
    doomed.kill();
    let _worker = rig.worker(flags, &script);
    rig.success(summary["callback"].as_str().unwrap(), 1).await;
    assert_eq!(
        callbacks(&rig),
        [
            json!({"batch": summary["batch"], "succeeded": 300, "dead": 0, "cancelled": 0, "expired": 0})
        ]
    );
    crate::support::until("the batch to be forgotten", async || {
        rig.redis::<Vec<String>>(&["KEYS", "*batch*"]).await.is_empty()
    })
    .await;
}

#[tokio::test]
async fn a_library_batch_tells_its_callback_the_totals_even_when_empty_or_replayed() {
    let rig = Rig::start().await;
    let replayed = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
    let report = Handler::raw(move |context: Context| {
        let first_run = !replayed.swap(true, std::sync::atomic::Ordering::SeqCst);
        let succeeded = context.finished_batch().unwrap().1.succeeded;
        async move {
            if first_run { Err(Failure::permanent("no")) } else { Ok(succeeded.to_string().into()) }
        }
    });
    rig.embed(
        Handlers::new().handle("report", report).catch_all(Handler::raw(async |_| Ok(vec![]))),
        |worker| worker,
    );
    let enqueue = async |size| {
        let members = (0..size).map(|_| NewJob::raw("1"));
        rig.client
            .enqueue_batch(QUEUE, members, NewJob::raw("own").job_type("report"))
            .await
            .unwrap()
            .id
    };
    let callback = enqueue(700).await;
    rig.death(&callback).await;
    rig.admin.retry_dead(QUEUE, &[&callback]).await.unwrap();
    assert_eq!(rig.success(&callback, 1).await, 700);
    assert_eq!(rig.success(&enqueue(0).await, 1).await, 0);
}

#[tokio::test]
async fn a_bad_or_cancelled_seal_leaves_room_for_one_callback_and_a_replayed_chain_makes_no_second()
{
    let rig = Rig::start().await;
    let config = format!(
        "handlers.first = {{ exec = ['sh', '-c', '{GATED}; [ -e mended ] || exit 65'], follow_up = [{{ type = 'second' }}] }}\n\
         handlers.'*'.exec = ['sh', '-c', '{MEMBER}']"
    );
    let _worker = rig.configured_worker("", &config, &[]);
    let member = rig.xadd(&[("type", "first"), ("batch", "b")]).await;
    let seal = [("after_batch", "b"), ("type", "done")];
    rig.death(&rig.xadd(&[seal[0], ("delay", "5")]).await).await;
    let withdrawn = rig.wait_state(&rig.xadd(&seal).await, State::Held).await.id;
    rig.admin.cancel(QUEUE, &withdrawn).await.unwrap();
    let callback = rig.xadd(&seal).await;
    rig.write("go", "");
    rig.success(&callback, 1).await;

    rig.write("mended", "");
    rig.admin.retry_dead(QUEUE, &[member]).await.unwrap();
    rig.drained().await;
    assert_eq!(rig.outcome(&rig.xadd(&seal).await).await["state"], "cancelled");
    assert_eq!(callbacks(&rig).len(), 1);
}
