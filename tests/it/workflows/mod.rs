//! Workflows: graphs from the config file, and durable steps in Rust.

mod batches;
mod cancelling;
mod faults;
mod graphs;
mod history;
mod kit;
mod loading;
mod loops;
mod memory;
mod property;
mod replays;
mod script;
mod signals;
mod steps;

use ackline::{ChildInfo, Context, Failure, Handler, Handlers, NewJob, State};
use serde_json::Value;

use crate::support::{QUEUE, Rig, STREAM, eventually, until};

/// The type `echo` gives its payload back, `doomed` dies, and `hang` waits until it is cancelled.
fn with_leaves(workflow: Handler) -> Handlers {
    let doomed = async |_: Value, _| Err::<(), _>(Failure::permanent("out of stock"));
    let hang = async |_: Value, context: Context| {
        context.cancelled().await;
        Err::<(), _>(Failure::retry("stopped"))
    };
    Handlers::new()
        .handle("echo", Handler::new(async |payload: Value, _| Ok(payload)))
        .handle("doomed", Handler::new(doomed))
        .handle("hang", Handler::new(hang))
        .catch_all(workflow)
}

fn job(job_type: &str, payload: impl ToString) -> NewJob {
    NewJob::raw(payload.to_string()).job_type(job_type)
}

impl Rig {
    /// Starts a worker that runs scripts, and adds one.
    async fn start_script(&self, world: &script::World, ops: Value) -> String {
        self.embed(world.handlers(), |worker| worker);
        self.xadd(&[("payload", &ops.to_string())]).await
    }

    async fn signal(&self, id: &str, name: &str) {
        self.xadd(&[("ackline.signal", name), ("ackline.job", id), ("payload", name)]).await;
    }

    /// Waits until one of a step's jobs is in this state.
    pub async fn wait_child(&self, id: &str, step: &str, state: State) -> ChildInfo {
        eventually(&format!("a job of {step} to be {state}"), async || {
            let steps = self.admin.workflow(QUEUE, id).await.unwrap()?.steps;
            let children = steps.into_iter().find(|it| it.name == step)?.children;
            children.into_iter().find(|child| child.state == Some(state))
        })
        .await
    }

    /// Makes a workflow ask after its children without the usual wait.
    async fn check_children_now(&self, id: &str) {
        let timer = ("ZADD", format!("{STREAM}:timers"), "XX", "CH", 0, format!("children:{id}"));
        assert!(self.redis::<bool>(timer).await);
    }

    /// Waits until Redis holds no job on any queue, and nothing of a workflow that does not expire.
    async fn audit_workflows(&self) {
        const LEFT: &str = "local left = 0
            for _, name in ipairs({ 'journal:*', 'children:*', 'inbox:*', 'received:*', 'in:*', 'bodies', 'requests' }) do
              for _, key in ipairs(redis.call('KEYS', 'ackline:{*}:' .. name)) do
                left = left + (redis.call('PTTL', key) < 0 and 1 or 0)
              end
            end
            for _, pattern in ipairs({ 'ackline:{*}', 'ackline:{*}:outgoing' }) do
              for _, key in ipairs(redis.call('KEYS', pattern)) do left = left + redis.call('XLEN', key) end
            end
            return left";
        until("nothing to be left", async || self.redis::<u64>(("EVAL", LEFT, 0)).await == 0).await;
    }
}
