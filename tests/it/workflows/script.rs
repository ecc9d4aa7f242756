//! A workflow that does what its payload says, as the libraries' conformance programs do.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use ackline::{Context, Failure, First, Handler, Handlers, NewJob, Retries};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, select_all, try_join_all};
use serde_json::{Value, json};

use super::{job, with_leaves};

type Values = Result<Vec<Value>, Failure>;

/// What its steps have done, and the code that `load` runs.
#[derive(Clone, Default)]
pub struct World {
    notes: Arc<Mutex<Vec<String>>>,
    code: Arc<Mutex<Value>>,
}

pub fn script(ops: Value) -> NewJob {
    job("script", ops)
}

fn seconds(value: &Value) -> Duration {
    Duration::from_secs_f64(value.as_f64().unwrap())
}

fn child(op: &Value) -> NewJob {
    job(op["type"].as_str().unwrap(), &op["payload"])
}

impl World {
    pub fn handlers(&self) -> Handlers {
        with_leaves(self.handler())
    }

    pub fn handler(&self) -> Handler {
        Handler::with_state(self.clone(), |world, ops, context| world.run(ops, context))
    }

    pub fn notes(&self) -> Vec<String> {
        self.notes.lock().unwrap().clone()
    }

    pub fn deploy(&self, ops: Value) {
        *self.code.lock().unwrap() = ops;
    }

    /// Gives how often it has been noted.
    pub fn note(&self, text: &str) -> u64 {
        let mut notes = self.notes.lock().unwrap();
        notes.push(text.to_owned());
        notes.iter().filter(|note| *note == text).count() as u64
    }

    pub fn run(&self, ops: Value, context: Context) -> BoxFuture<'static, Values> {
        let world = self.clone();
        Box::pin(async move {
            let mut values = Vec::new();
            for op in ops.as_array().into_iter().flatten() {
                values.push(world.perform(op, &context).await?);
            }
            Ok(values)
        })
    }

    async fn step(&self, op: &Value, context: &Context) -> Result<String, Failure> {
        let (name, text) = (op["step"].as_str().unwrap(), op["value"].as_str().unwrap());
        let work = || async {
            let count = self.note(text);
            if let Some(ms) = op["ms"].as_u64() {
                tokio::time::sleep(Duration::from_millis(ms)).await;
            }
            while op["until_deploy"] == true && self.code.lock().unwrap().is_null() {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            if op["snoozes"] == true && count == 1 {
                return Err(Failure::snooze(Duration::ZERO, "later"));
            }
            match count <= op["fails"].as_u64().unwrap_or(0) {
                true => {
                    Err(Failure::retry_in(Duration::from_millis(10), format!("declined {text}")))
                }
                false => Ok(text.to_owned()),
            }
        };
        match op["max_attempts"].as_u64() {
            Some(most) => {
                context.workflow().step_with_retries(name, Retries::new(most as u32), work).await
            }
            None => context.workflow().step(name, work()).await,
        }
    }

    async fn perform(&self, op: &Value, context: &Context) -> Result<Value, Failure> {
        let (workflow, queue) =
            (context.workflow(), op["queue"].as_str().unwrap_or(context.queue()));
        let run = |ops: &Value| self.run(ops.clone(), context.clone());
        let list = |name: &str| op[name].as_array().into_iter().flatten();
        let members = |name: &str| op[name].as_object().into_iter().flatten();
        let kinds = "step sleep signal call call_all first all race patched on_cancel continue_as_new load pause note key";
        let kind = kinds.split(' ').find(|kind| op.get(kind).is_some()).unwrap();
        let name = op[kind].as_str().unwrap_or_default();
        let result = match kind {
            "step" => self.step(op, context).await.map(Value::from),
            "sleep" => Ok(json!(workflow.sleep(name, seconds(&op["seconds"])).await)),
            "signal" => {
                let timeout = op.get("seconds").map(seconds);
                let payload: Option<Value> = match timeout {
                    Some(timeout) => workflow.wait_for_signal_within(name, timeout).await?,
                    None => Some(workflow.wait_for_signal(name).await?),
                };
                Ok(payload.map_or(json!("timeout"), |payload| json!({ "payload": payload })))
            }
            "call" => workflow.call(name, queue, child(op)).await,
            "call_all" => workflow
                .call_all::<Value>(name, queue, list("jobs").map(child))
                .await
                .into_iter()
                .collect(),
            "first" => {
                let of =
                    list("signals").fold(First::new(), |of, it| of.signal(it.as_str().unwrap()));
                let of =
                    members("sleeps").fold(of, |of, (name, time)| of.sleep(name, seconds(time)));
                let of = members("jobs").fold(of, |of, (name, it)| of.call(name, queue, child(it)));
                let winner = workflow.first(name, of).await;
                let value: Value = winner.value()?;
                Ok(
                    json!({ "name": winner.name(), "value": value, "then": run(&op["then"][winner.name()]).await? }),
                )
            }
            "all" => Ok(json!(try_join_all(list("all").map(run)).await?)),
            "race" => {
                let (values, index) =
                    select_all(list("race").map(run)).map(|it| (it.0, it.1)).await;
                Ok(
                    json!({ "index": index, "values": values?, "then": run(&op["then"][index]).await? }),
                )
            }
            "patched" => {
                Ok(json!(run(&op[if workflow.patched(name).await { "new" } else { "old" }]).await?))
            }
            "on_cancel" => {
                Ok(json!(workflow.on_cancel(run(&op[kind]).map(|values| values.map(drop)))))
            }
            "continue_as_new" => workflow.continue_as_new(NewJob::raw(op[kind].to_string())).await,
            "load" => {
                let code = self.code.lock().unwrap().clone();
                Ok(json!(run(&code).await?))
            }
            "pause" => Ok(json!(
                tokio::time::sleep(Duration::from_millis(op[kind].as_u64().unwrap())).await
            )),
            "note" => Ok(json!(self.note(name))),
            _ => Ok(json!(context.idempotency_key())),
        };
        match (result, op.get("catch")) {
            (Err(failure), Some(ops)) => {
                let caught = if kind == "call" { "dead".to_owned() } else { failure.to_string() };
                Ok(json!({ "caught": caught, "then": run(ops).await? }))
            }
            (result, _) => result,
        }
    }
}
