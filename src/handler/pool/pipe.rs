//! A library's test kit as a pool of one process, on the other end of a pipe (clients/kit-protocol.md).

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;
use tokio::sync::mpsc::UnboundedReceiver;

use super::outgoing;
use super::protocol;
use super::steps::Steps;
use crate::error::{Error, Result};
use crate::handler::{Context, Handler, Handlers};
use crate::job::name::EntryId;
use crate::job::verdict::Failure;

/// The kit's own number for a run that it has begun is lower.
const FIRST_RUN: u64 = 1 << 30;

pub(crate) struct Pipe {
    lines: UnboundedReceiver<Vec<u8>>,
    send: fn(Vec<u8>),
    runs: u64,
    /// The kit's own messages that came during a run.
    pub set_aside: Vec<Vec<u8>>,
    /// The next run is one that the kit has begun.
    pub has_begun: bool,
    /// The origin and the id of the workflow under test.
    pub root: (EntryId, String),
}

impl Pipe {
    pub fn new(lines: UnboundedReceiver<Vec<u8>>, send: fn(Vec<u8>)) -> Self {
        Self {
            lines,
            send,
            runs: FIRST_RUN,
            set_aside: Vec::new(),
            has_begun: false,
            root: Default::default(),
        }
    }

    /// The next of the kit's own messages. What is left over from a run is dropped.
    pub async fn next_line(&mut self) -> Option<Vec<u8>> {
        loop {
            let line = self.lines.recv().await?;
            if !protocol::parse(&line).is_ok_and(|message| message.op.is_durable()) {
                return Some(line);
            }
        }
    }

    /// The handlers that a `hello` declares.
    pub fn handlers(pipe: &Arc<Mutex<Self>>, hello: &[u8]) -> Result<Handlers> {
        let hello =
            protocol::parse(hello).and_then(|it| it.into_hello()).map_err(Error::invalid)?;
        let hello = Arc::new(hello);
        let handler = {
            let (pipe, hello) = (pipe.clone(), hello.clone());
            Handler::raw(move |context| {
                let (pipe, is_raw) = (pipe.clone(), hello.takes_raw(context.job_type()));
                async move { pipe.lock().await.run(&context, is_raw).await }
            })
        };
        let any = hello.types.is_none().then(|| handler.clone());
        let handlers = any.into_iter().fold(Handlers::new(), Handlers::catch_all);
        let declared = hello.declared.options.iter();
        Ok(declared.fold(handlers, |all, (name, policy)| {
            all.handle(name, handler.clone().policy(policy.clone()))
        }))
    }

    fn start(&mut self, context: &Context, is_raw: bool) -> Result<(), Failure> {
        let job = &context.attempt.job;
        let payload = job.payload.for_outside().map_err(Failure::permanent)?;
        let parent = job.parent().map(|parent| match parent.origin == self.root.0 {
            true => self.root.1.clone(),
            false => parent.origin.to_string(),
        });
        self.runs += 1;
        let mut line = outgoing::run(self.runs, context, (&payload, is_raw), None);
        line.truncate(line.len() - "}\n".len());
        line.extend(
            format!(",\"parent\":{},\"generation\":{}}}\n", json!(parent), job.record.generation)
                .bytes(),
        );
        (self.send)(line);
        Ok(())
    }

    async fn run(&mut self, context: &Context, is_raw: bool) -> Result<Vec<u8>, Failure> {
        #[derive(Deserialize)]
        struct Kind {
            op: String,
        }
        if !std::mem::take(&mut self.has_begun) {
            self.start(context, is_raw)?;
        }
        let mut steps: Option<Box<Steps<'_>>> = None;
        loop {
            if let Some(steps) = &mut steps {
                steps.advance(self.send).await;
            }
            let line = tokio::select! {
                line = self.lines.recv() => line.ok_or_else(|| Failure::permanent("the test kit has gone"))?,
                () = Steps::timer(steps.as_deref()) => continue,
            };
            match protocol::parse(&line) {
                Ok(message) if message.ends_run() => {
                    return Steps::conclude(steps, message.into_result(context)).await;
                }
                Ok(message) if message.op.is_durable() => match &mut steps {
                    Some(steps) => steps.receive(message),
                    None => steps.insert(Steps::open(&context.attempt).await).receive(message),
                },
                Ok(_) => {}
                Err(_) if serde_json::from_slice(&line).is_ok_and(|it: Kind| it.op == "signal") => {
                    self.set_aside.push(line)
                }
                Err(why) => {
                    return Err(Failure::permanent(format!(
                        "the test kit broke the protocol: {why}"
                    )));
                }
            }
        }
    }
}
