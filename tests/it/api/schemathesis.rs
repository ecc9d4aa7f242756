//! The API against its own OpenAPI document.

use ackline::{NewJob, Schedule};

use super::{Api, TOKEN};
use crate::support::{QUEUE, Rig};

/// Most requests go to the queue, jobs and names that exist. No wait or stream may last, and no backlog may
/// be full, since schemathesis takes every 503 for a fault.
const CONFIG: &str = r#"
[dictionaries]
queues.values = ["q"]
ids.values = ["done", "dead", "later"]
names.values = ["nightly"]

[parameters]
"path.queue" = { dictionary = "queues", probability = 0.8 }
"path.id" = { dictionary = "ids", probability = 0.7 }
"path.name" = { dictionary = "names", probability = 0.7 }
"query.wait" = "0s"
"query.max_backlog" = 1000000
"query.confirm" = "q"

[[operations]]
include-operation-id = "follow_job"
headers = { Last-Event-ID = "end" }
"#;

#[tokio::test]
#[ignore = "needs schemathesis, which scripts/test-api installs"]
async fn no_request_breaks_the_api_or_gets_a_reply_that_the_document_lacks() {
    let rig = Rig::start().await;
    let api = Api::start(&rig, "").await;
    let _worker =
        rig.worker("--keep-payloads", "echo line >&2; [ $ACKLINE_JOB_ID != dead ] || exit 65; cat");
    rig.admin
        .put_schedule(Schedule::cron("nightly", "0 0 1 1 *", QUEUE, NewJob::default()))
        .await
        .unwrap();
    rig.xadd(&[("id", "later"), ("delay", "1h"), ("batch", "nightly")]).await;
    for id in ["done", "dead"] {
        rig.outcome(&rig.xadd(&[("id", id), ("type", "t"), ("payload", "1")]).await).await;
    }
    rig.write("schemathesis.toml", CONFIG);
    let setting = |name, default: &str| std::env::var(name).unwrap_or(default.to_owned());
    let mut command = rig.program("schemathesis");
    command
        .args([
            "run",
            &format!("{}/api/v1/openapi.json", api.web.url),
            "--header",
            &format!("Authorization: Bearer {TOKEN}"),
        ])
        .args(["--seed", &setting("SEED", "1"), "--max-examples", &setting("EXAMPLES", "10")])
        .args([
            "--phases",
            &setting("PHASES", "examples,coverage,fuzzing"),
            "--generation-database",
            "none",
            "--no-color",
        ])
        // A schema cannot say which strings are durations or cron patterns.
        .args(["--checks", "all", "--exclude-checks", "positive_data_acceptance"]);
    assert!(tokio::process::Command::from(command).status().await.unwrap().success());
}
