//! What clears a checkpoint, and what does not.

use ackline::{Context, Failure, Handler, Handlers, State};
use serde_json::json;

use crate::handlers::pool::pool;
use crate::support::{Rig, STREAM};

#[tokio::test]
async fn a_pools_checkpoint_outlasts_timeouts_and_crashes_and_not_a_failure_that_it_reports() {
    for config in ["", "queues.q.breaker = { failures = 100, cooldown = '1h' }"] {
        let rig = Rig::start().await;
        rig.write("ackline.toml", config);
        let _worker = pool(&rig, "--concurrency 1 --backoff 1ms --timeout 3s", 1);
        for (endings, count) in
            [(json!(["timeout", "crash", "done"]), 3), (json!(["crash", "fail", "done"]), 1)]
        {
            let id = rig.xadd(&[("type", "counting"), ("payload", &endings.to_string())]).await;
            assert_eq!(rig.success(&id, 3).await, count, "{endings}");
        }
    }
}

#[tokio::test]
async fn a_rust_handlers_checkpoint_outlasts_a_panic_and_a_forced_stop() {
    let rig = Rig::start().await;
    let count = async |(): (), context: Context| {
        let count = context.checkpoint().await?.unwrap_or(0) + 1;
        context.save_checkpoint(&count).await?;
        match context.attempt() {
            1 => panic!("as the test asks"),
            2 => std::future::pending().await,
            _ => Ok::<u32, Failure>(count),
        }
    };
    let brief = std::time::Duration::from_millis(1);
    let handler =
        Handler::new(count).policy(ackline::Policy::new().backoff(brief).kill_after(brief));
    rig.embed(Handlers::new().catch_all(handler), |worker| worker);
    assert_eq!(rig.success(&rig.xadd(&[("payload", "null"), ("timeout", "3s")]).await, 3).await, 3);
}

#[tokio::test]
async fn a_dead_job_that_is_retried_has_its_checkpoint_unless_it_had_reported_the_failure() {
    let rig = Rig::start().await;
    let _worker = pool(&rig, "--concurrency 1 --max-attempts 1", 1);
    for (ending, count) in [("crash", 2), ("fail", 1)] {
        let payload = json!([ending]).to_string();
        let id = rig.xadd(&[("type", "counting"), ("payload", &payload)]).await;
        rig.wait_state(&id, State::Dead).await;
        rig.run(&format!("job retry q {id}")).await.ok();
        rig.wait_state(&id, State::Dead).await;
        assert_eq!(rig.lines("counts").pop(), Some(count.to_string()));
        rig.run(&format!("job delete q {id} --yes")).await.ok();
    }
    assert!(!rig.redis::<bool>(&["EXISTS", &format!("{STREAM}:notes")]).await);
}
