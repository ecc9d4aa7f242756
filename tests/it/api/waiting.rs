//! Long polls and server-sent events.

use ackline::{Context, Failure, Handler, Handlers};
use futures_util::future::join_all;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};

use super::{Api, TOKEN};
use crate::support::{QUEUE, Rig, until, within};

struct Events {
    response: reqwest::Response,
    unread: String,
}

impl Events {
    async fn open(request: reqwest::RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Self { response, unread: String::new() }
    }

    /// The name and data of the next event, or `None` at the end.
    async fn next(&mut self) -> Option<(String, Value)> {
        loop {
            let Some(end) = self.unread.find("\n\n") else {
                self.unread +=
                    str::from_utf8(&within("an event", self.response.chunk()).await.unwrap()?)
                        .unwrap();
                continue;
            };
            let event: String = self.unread.drain(..end + 2).collect();
            let field = |name: &str| event.lines().find_map(|line| line.strip_prefix(name));
            if let Some((name, data)) = field("event: ").zip(field("data: ")) {
                return Some((name.to_owned(), serde_json::from_str(data).unwrap()));
            }
        }
    }
}

#[tokio::test]
async fn events_show_each_state_and_progress_and_end_with_the_outcome_even_if_none_is_stored() {
    let rig = Rig::start().await;
    let api = Api::start(&rig, "").await;
    let id = rig.xadd(&[("id", "raw"), ("payload", "1")]).await;
    assert_eq!(
        api.expect(202, "GET jobs/raw/outcome?wait=100ms", "").await,
        json!({"id": id, "state": "waiting", "progress": null})
    );
    api.expect(404, "GET jobs/unknown/outcome", "").await;
    let mut events = Events::open(api.request("GET jobs/raw/events")).await;
    assert_eq!(events.next().await.unwrap().1["state"], "waiting");

    let (step, steps) = tokio::sync::watch::channel(0);
    let handler = move |_: u32, context: Context| {
        let mut steps = steps.clone();
        async move {
            for page in 1..=2 {
                context.report_progress(&json!({"page": page})).await?;
                steps.wait_for(|step| *step >= page).await.unwrap();
            }
            Ok::<_, Failure>("done")
        }
    };
    rig.embed(Handlers::new().catch_all(Handler::new(handler)), |worker| {
        worker.policy(ackline::Policy::new().result_ttl(std::time::Duration::ZERO))
    });
    for page in 1..=2 {
        let expected = (
            "status".to_owned(),
            json!({"id": "raw", "state": "running", "progress": {"page": page}}),
        );
        while events.next().await.unwrap() != expected {}
        step.send_replace(page);
    }
    let (name, outcome) = events.next().await.unwrap();
    assert_eq!(
        (name.as_str(), &outcome["output"], events.next().await),
        ("outcome", &json!("done"), None)
    );
    assert_eq!(
        api.request("GET jobs/raw/events")
            .header("last-event-id", "end")
            .send()
            .await
            .unwrap()
            .status(),
        204
    );
}

#[tokio::test]
async fn a_thousand_clients_wait_on_twenty_queues_over_a_few_connections_to_redis() {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let rig = Rig::start().await;
    let api = Api::start(&rig, "").await;
    let job = |number: usize| (format!("q{}", number % 20), format!("j{number}"));
    for (queue, id) in (0..1000).map(job) {
        rig.client.enqueue(&queue, ackline::NewJob::raw("1").id(id)).await.unwrap();
    }
    let (client, _) = api.request("GET jobs").build_split();
    let get = |number, route| {
        let (queue, id) = job(number);
        client
            .get(format!("{}/api/v1/queues/{queue}/jobs/{id}/{route}", api.web.url))
            .bearer_auth(TOKEN)
    };
    let poll = |request: reqwest::RequestBuilder| async move {
        loop {
            let (status, body) = crate::support::web::send(request.try_clone().unwrap()).await;
            if status != 202 && status != 503 {
                return serde_json::from_str::<Value>(&body).unwrap();
            }
        }
    };
    let polls: Vec<_> =
        (0..500).map(|number| tokio::spawn(poll(get(number, "outcome?wait=55s")))).collect();
    let mut streams = Vec::new();
    for number in 500..1000 {
        streams.push(Events::open(get(number, "events")).await);
    }
    until("all to wait", async || {
        let count = async |number| {
            rig.redis::<u64>(("ZCARD", format!("ackline:{{q{number}}}:waiters"))).await
        };
        join_all((0..20).map(count)).await == [50; 20]
    })
    .await;
    let connections = rig.statistic("connected_clients:").await;
    assert!(connections < 25, "{connections}");
    api.web.wait_status("/healthz", 200).await;

    let echo = Handler::new(async |number: u32, _: Context| Ok::<_, Failure>(number));
    rig.embed(Handlers::new().catch_all(echo), |worker| {
        (0..20).fold(worker, |worker, number| worker.queue(job(number).0))
    });
    let mut outcomes: Vec<Value> =
        within("the polls", join_all(polls)).await.into_iter().map(Result::unwrap).collect();
    for mut stream in streams {
        let mut last = Value::Null;
        while let Some((_, data)) = stream.next().await {
            last = data;
        }
        outcomes.push(last);
    }
    for (number, outcome) in outcomes.iter().enumerate() {
        assert_eq!(
            (&outcome["id"], &outcome["state"]),
            (&json!(job(number).1), &json!("succeeded")),
            "{outcome}"
        );
    }
}

#[tokio::test]
async fn one_job_token_cannot_take_every_place_and_a_cancel_ends_the_waits() {
    let rig = Rig::start().await;
    let api = Api::start(&rig, "").await;
    api.expect(201, "POST jobs", r#"{"id": "x"}"#).await;
    let issued = api.expect(200, "POST jobs/x/token", "").await;
    let request =
        || api.anonymous("GET jobs/x/events").bearer_auth(issued["token"].as_str().unwrap());
    let mut streams = join_all((0..16).map(|_| Events::open(request()))).await;
    assert_eq!(request().send().await.unwrap().status(), 429);
    streams.pop();
    until("a free place", async || request().send().await.unwrap().status() == 200).await;
    rig.admin.cancel(QUEUE, "x").await.unwrap();
    streams[0].next().await;
    assert_eq!(streams[0].next().await.unwrap().1["state"], "cancelled");
}
