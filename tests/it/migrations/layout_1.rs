//! The data of 2b932d4.

use std::time::Duration;

use ackline::{
    Admin, Client, Context, Failure, Filter, Handler, Handlers, JobInfo, NewJob, State, Worker,
};
use serde_json::{Value, json};

use super::restore;
use crate::support::cluster::three_nodes;
use crate::support::local::Local;
use crate::support::{eventually, until};

/// Each job's queue and id, its state in the fixture, and its state once workers have run.
const JOBS: &str = "finished small succeeded succeeded, finished large succeeded succeeded,
    finished second-try succeeded succeeded, finished cancelled cancelled cancelled, finished expired expired expired,
    finished dead dead dead, finished invalid dead dead, finished reborn succeeded succeeded, finished twice dead dead,
    waiting done succeeded succeeded, waiting scheduled scheduled scheduled, waiting expiring scheduled scheduled,
    waiting retrying retrying retrying, waiting snoozed retrying retrying, waiting scheduled-due scheduled succeeded,
    waiting retrying-due retrying succeeded, waiting handed-back waiting succeeded, waiting raw waiting succeeded,
    waiting raw-delayed waiting scheduled, waiting raw-overdue waiting expired, waiting marked cancelled cancelled,
    waiting withdrawn cancelled cancelled, waiting enqueued waiting succeeded,
    crashed running running succeeded, crashed cancelling running cancelled,
    crashed rerun running succeeded, suspects suspect waiting succeeded, keyed busy-1 running succeeded,
    keyed busy-3 held succeeded, keyed paused-1 held held, keyed disabled-2 held held,
    ordered retry-1 retrying retrying, ordered retry-2 held held, ordered blocked-1 dead dead,
    ordered blocked-2 held held, ordered front-1 held held, paused before succeeded succeeded,
    paused after waiting waiting, debounced burst scheduled succeeded, debounced far scheduled scheduled,
    batches open-2 scheduled scheduled, batches sealed-2 dead dead, batches sealed-3 scheduled succeeded,
    batches sealed-callback held succeeded, workflows graph suspended succeeded, workflows parent suspended succeeded,
    workflows order suspended suspended, workflows order-early scheduled succeeded, workflows order-dead dead dead,
    workflows order-replaced suspended suspended, workflows nap suspended suspended,
    workflows nap-due suspended succeeded, outbox stuck suspended succeeded, outbox mourned dead dead";

const QUEUES: &str = "finished waiting crashed suspects keyed ordered paused debounced batches workflows steps outbox target";

async fn workflow(_: Value, context: Context) -> Result<Value, Failure> {
    let workflow = context.workflow();
    let charge: String = workflow.step("charge", async { Ok("charged anew".to_owned()) }).await?;
    let waited: Value = match context.job_type() {
        Some("order") => workflow.wait_for_signal("approved").await?,
        Some("nap") => json!(workflow.sleep("nap", Duration::from_hours(1)).await),
        _ => workflow.call("ship", "steps", NewJob::raw("\"child\"").job_type("echo")).await?,
    };
    Ok(json!([charge, waited]))
}

fn start_worker(url: String) {
    let echo = Handler::raw(async |context: Context| {
        Ok(context
            .checkpoint::<Value>()
            .await?
            .map_or(context.payload().to_vec(), |it| it.to_string().into()))
    });
    let durable = |handlers: Handlers, name| handlers.handle(name, Handler::new(workflow));
    let handlers =
        ["order", "nap", "parent"].into_iter().fold(Handlers::new().catch_all(echo), durable);
    let worker = QUEUES.split(' ').fold(Worker::new(url, handlers), Worker::queue);
    let worker = worker.lease(Duration::from_secs(2)).dead_ttl(Duration::from_hours(18_250 * 24));
    tokio::spawn(async { worker.run().await.unwrap() });
}

struct Opened<'a> {
    admin: Admin,
    nodes: &'a [Local],
}

impl Opened<'_> {
    async fn job(&self, queue: &str, id: &str) -> JobInfo {
        self.admin.job(queue, id).await.unwrap().expect(id)
    }

    async fn output(&self, queue: &str, id: &str) -> Value {
        let outcome = eventually(id, async || self.job(queue, id).await.outcome).await;
        outcome.result().unwrap()
    }

    async fn reply(&self, queue: &str, name: &str) -> Value {
        let range = ("XRANGE", format!("ackline:{{{queue}}}:reply:{name}"), "-", "+");
        eventually(name, async || {
            for node in self.nodes {
                let entries: Vec<(String, Vec<String>)> =
                    node.try_call(&range).await.unwrap_or_default();
                if let Some((_, fields)) = entries.first() {
                    return Some(
                        serde_json::from_str::<Value>(&fields[3]).unwrap()["output"].clone(),
                    );
                }
            }
            None
        })
        .await
    }

    async fn check_what_is_stored(&self) {
        let running = self.job("crashed", "running").await;
        assert_eq!(running.progress_json(), Some(r#"{"done": 2, "total": 5}"#));
        for (queue, id) in
            [("crashed", "running"), ("finished", "dead"), ("finished", "second-try")]
        {
            assert_eq!(self.job(queue, id).await.log[0].message, format!("{id}: attempt 1"));
        }
        assert_eq!(self.output("finished", "large").await.as_str().unwrap().len(), 5000);
        let succeeded =
            self.admin.jobs("finished", State::Succeeded, &Filter::new(), None, 9).await;
        assert_eq!(succeeded.unwrap().items.len(), 4);
        let paused = self.admin.queue("paused").await.unwrap();
        assert_eq!(
            (paused.paused, paused.limits.limit, paused.limits.rate),
            (true, Some(2), "10/s".parse().ok())
        );
        let key = async |name| self.admin.key("keyed", name).await.unwrap();
        assert_eq!(
            (key("busy").await.active, key("busy").await.held, key("paused").await.paused),
            (1, 2, true)
        );
        assert!(format!("{:?}", key("vip").await).contains("gold"));
        assert_eq!(self.admin.schedules().await.unwrap().len(), 4);
    }

    async fn check_what_has_run(&self) {
        assert_eq!(self.output("crashed", "running").await, json!({"page": 2}));
        for (queue, name, output) in [
            ("waiting", "done-reply", "done"),
            ("crashed", "rerun-reply-1", "rerun-2"),
            ("crashed", "rerun-reply-2", "rerun-2"),
            ("debounced", "burst-reply-1", "burst-2"),
            ("debounced", "burst-reply-2", "burst-2"),
        ] {
            assert_eq!(self.reply(queue, name).await, output);
        }
        assert_eq!(self.output("workflows", "parent").await, json!(["charged", "child"]));
        assert_eq!(self.output("workflows", "order-early").await, json!(["charged anew", "early"]));
        assert_eq!(self.output("workflows", "graph").await["last"], json!({"from": "first"}));
        assert_eq!(self.output("outbox", "stuck").await, json!({"only": {"step": "only"}}));
        let succeeded = async || self.admin.counts("target").await.unwrap().total("succeeded");
        until("the job of on_dead", async || succeeded().await == 2).await;
    }

    async fn finish_the_rest(&self, client: &Client) {
        let retried = self.admin.retry_all_dead("finished", &Filter::new(), drop).await.unwrap();
        let skipped = Vec::from_iter(retried.skipped.iter().map(|job| job.id.as_str()));
        assert_eq!((retried.count, skipped), (4, vec!["reborn", "twice"]));
        assert_eq!(self.output("finished", "twice").await, "twice-2");
        assert!(
            client
                .enqueue("finished", NewJob::raw("1").job_type("echo").id("small"))
                .await
                .unwrap()
                .duplicate
        );
        for (queue, id) in
            [("ordered", "retry-1"), ("ordered", "blocked-1"), ("workflows", "order-dead")]
        {
            self.admin.retry(queue, id).await.unwrap();
        }
        for (queue, key) in [("keyed", "paused"), ("keyed", "disabled"), ("ordered", "front")] {
            self.admin.resume_key(queue, key).await.unwrap();
        }
        for key in ["retry", "blocked", "front"] {
            let mut times = Vec::new();
            for id in (1..=3).map(|number| format!("{key}-{number}")) {
                assert_eq!(self.output("ordered", &id).await, id);
                times.push(self.job("ordered", &id).await.outcome.unwrap().finished_at);
            }
            assert!(times.is_sorted(), "{key}: {times:?}");
        }
        assert_eq!(self.output("keyed", "disabled-2").await, "disabled-2");
        for id in ["order", "order-dead", "order-replaced"] {
            let waiting = self.job("workflows", id).await.entry_id.unwrap();
            let signal = client.enqueue("workflows", NewJob::signal(id, "approved", &true));
            let (outcome, _) = tokio::join!(client.wait("workflows", &waiting), signal);
            assert_eq!(outcome.unwrap().output_json(), r#"["charged",true]"#);
        }
        self.admin.run_now("workflows", "order-replaced").await.unwrap();
        assert_eq!(self.output("workflows", "order-replaced").await, "replacement");
    }
}

/// What a cancel left when its job had `ackline.replace`, and no worker had read it.
async fn add_cancelled_replacement(nodes: &[Local]) {
    for node in nodes {
        let add = ("XADD", "ackline:{waiting}", "*", &["id", "withdrawn", "ackline.replace", "1"]);
        if let Ok(entry) = node.try_call::<String>(&add).await {
            node.call::<()>(("HSET", "ackline:{waiting}:marks", "withdrawn", entry)).await;
        }
    }
}

async fn open_and_finish(nodes: &[Local]) {
    restore("2b932d4", nodes).await;
    add_cancelled_replacement(nodes).await;
    let client = Client::connect(nodes[0].url()).await.unwrap();
    let opened = Opened { admin: Admin::from(&client), nodes };
    assert_eq!(opened.admin.migrate().await.unwrap().from, 1);
    let jobs = Vec::from_iter(JOBS.split(',').map(|row| Vec::from_iter(row.split_whitespace())));
    for job in &jobs {
        assert_eq!(opened.job(job[0], job[1]).await.state.as_str(), job[2], "{job:?}");
    }
    opened.check_what_is_stored().await;
    start_worker(nodes[0].url());
    for job in &jobs {
        until(&job.join(" "), async || opened.job(job[0], job[1]).await.state.as_str() == job[3])
            .await;
    }
    opened.check_what_has_run().await;
    opened.finish_the_rest(&client).await;
    for queue in QUEUES.split(' ') {
        let counts = opened.admin.counts(queue).await.unwrap();
        assert_eq!(counts.total("trimmed") + counts.total("destroyed"), 0, "{queue}");
    }
}

#[tokio::test]
async fn every_job_opens_whole_and_finishes() {
    open_and_finish(&[Local::start(&[]).await]).await;
}

#[tokio::test]
async fn every_job_opens_whole_and_finishes_on_a_cluster() {
    open_and_finish(&three_nodes(&[]).await).await;
}

#[tokio::test]
async fn an_unread_job_is_kept_when_a_dead_one_with_its_id_was_retried_after_it() {
    let node = Local::start(&[]).await;
    let record = r#"{"attempts":0,"delayed":true,"replayed_at":3}"#;
    node.call::<()>(("HSET", "ackline:layout", "version", 1)).await;
    node.call::<()>(("XADD", "ackline:{q}", "2-0", &["id", "x", "payload", "new"])).await;
    let retried = ["_origin", "1-0", "_record", record, "id", "x", "payload", "old"];
    node.call::<()>(("XADD", "ackline:{q}", "3-0", &retried)).await;
    node.call::<()>(("HSET", "ackline:{q}:moved", "1-0", "3-0")).await;
    node.call::<()>(("HSET", "ackline:{q}:ids", "x", "1-0")).await;
    let admin = Admin::connect(node.url()).await.unwrap();
    admin.migrate().await.unwrap();
    assert_eq!(admin.job("q", "x").await.unwrap().unwrap().state, State::Waiting);
    assert_eq!(admin.job("q", "2-0").await.unwrap().unwrap().state, State::Dead);
}
