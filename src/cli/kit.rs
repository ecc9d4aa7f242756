//! `ackline kit`, which runs one workflow for a library's test kit (clients/kit-protocol.md).

use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::{Mutex, mpsc};

use crate::handler::Routes;
use crate::handler::pool::{JobToAdd, Pipe};
use crate::job::entry::{Field, LARGEST_VALUE, RawEntry};
use crate::job::name::{EntryId, Queue};
use crate::job::policy::Rules;
use crate::job::workflow::export::Export;
use crate::kit::Tree;
use crate::kit::report::{Report, Standing};
use crate::{Error, Policy, Result, State, text_file};

/// So that an endless loop cannot hang a test.
const MAX_WAITS: u32 = 1000;

#[derive(Deserialize)]
struct Options {
    max_output: Option<usize>,
    crash_at: Option<u32>,
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Order {
    Begin { queue: Queue, id: String, attempt: u32, job: JobToAdd },
    Signal { fields: BTreeMap<String, String> },
    Cancel,
    Resume { attempt: Option<u32> },
    Replay { path: PathBuf },
}

struct Session {
    pipe: Arc<Mutex<Pipe>>,
    routes: Arc<Routes>,
    crash_at: Option<u32>,
    tree: Option<Tree>,
    /// Those that the tree has yet to get.
    signals: Vec<Vec<Field>>,
}

fn send(line: Vec<u8>) {
    // A kit that has gone has closed stdin too, which ends this process.
    _ = std::io::stdout().write_all(&line);
}

fn tell(op: &str, members: impl Serialize) {
    #[derive(Serialize)]
    struct Message<'a, T> {
        op: &'a str,
        #[serde(flatten)]
        members: T,
    }
    let mut line = serde_json::to_vec(&Message { op, members }).expect("messages hold only JSON");
    line.push(b'\n');
    send(line);
}

fn read<'a, T: Deserialize<'a>>(line: &'a [u8]) -> Result<T> {
    serde_json::from_slice(line).map_err(|error| {
        Error::invalid(format!("the test kit and the binary may be of different versions: {error}"))
    })
}

pub(super) async fn run() -> bool {
    let (sender, lines) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        std::io::stdin()
            .lock()
            .split(b'\n')
            .map_while(Result::ok)
            .try_for_each(|line| sender.send(line))
    });
    let served = serve(Arc::new(Mutex::new(Pipe::new(lines, send)))).await;
    served.inspect_err(|error| tell("error", json!({ "message": error.to_string() }))).is_ok()
}

async fn serve(pipe: Arc<Mutex<Pipe>>) -> Result<()> {
    let Some(hello) = pipe.lock().await.next_line().await else { return Ok(()) };
    let Options { max_output, crash_at } = read(&hello)?;
    let rules = Policy { max_output, ..Policy::new() }.over(&Rules::default())?;
    let routes = Arc::new(Pipe::handlers(&pipe, &hello)?.into_routes(&rules)?);
    let mut session =
        Session { pipe: pipe.clone(), routes, crash_at, tree: None, signals: Vec::new() };
    loop {
        let Some(line) = pipe.lock().await.next_line().await else { return Ok(()) };
        session.obey(read(&line)?).await?;
    }
}

impl Session {
    fn tree(&mut self) -> Result<&mut Tree> {
        self.tree.as_mut().ok_or_else(|| Error::invalid("no workflow has begun"))
    }

    fn note_signal(&mut self, order: Order) {
        if let Order::Signal { fields } = order {
            self.signals.push(
                fields.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
            );
        }
    }

    async fn obey(&mut self, order: Order) -> Result<()> {
        match order {
            Order::Signal { .. } => {
                self.note_signal(order);
                return Ok(());
            }
            Order::Replay { path } => return self.replay(path).await,
            Order::Begin { queue, id, attempt, job } => {
                self.begin(&queue, id, attempt, job).await?
            }
            Order::Cancel => self.tree()?.cancel(),
            Order::Resume { attempt } => {
                let tree = self.tree()?;
                tree.resume();
                attempt.inspect(|attempt| tree.job().record.attempts = attempt.saturating_sub(1));
            }
        }
        let mut waits: HashMap<String, u32> = HashMap::new();
        while let Some(reports) = self.advance().await? {
            for report in reports {
                let count = waits.entry(report.id.clone()).or_default();
                *count +=
                    u32::from(matches!(report.state, Standing::Suspended | Standing::Snoozed));
                if *count > MAX_WAITS {
                    return Err(Error::invalid(format!(
                        "job {} has been suspended or snoozed more than 1,000 times in a row, so it may never end",
                        report.id
                    )));
                }
                tell("ran", report);
            }
        }
        tell("rest", self.tree()?.report());
        Ok(())
    }

    async fn advance(&mut self) -> Result<Option<Vec<Report>>> {
        let lines = std::mem::take(&mut self.pipe.lock().await.set_aside);
        for line in lines {
            self.note_signal(read(&line)?);
        }
        for fields in std::mem::take(&mut self.signals) {
            self.tree()?.signal(fields)?;
        }
        self.tree()?.advance().await
    }

    async fn begin(
        &mut self,
        queue: &Queue,
        id: String,
        attempt: u32,
        job: JobToAdd,
    ) -> Result<()> {
        let ms = jiff::Timestamp::now().as_millisecond().unsigned_abs();
        let origin = EntryId { ms, seq: std::process::id().into() };
        let fields = job.into_job(queue.as_str()).1.into_fields(LARGEST_VALUE)?;
        let entry = RawEntry { id: origin, fields, withheld: None };
        let mut tree = Tree::new(self.routes.clone(), Tree::no_redis(), queue, entry)?;
        tree.crash_at(self.crash_at);
        // The kit has decided that it starts now.
        let job = tree.job();
        (job.id, job.record.attempts) = (id.clone(), attempt.saturating_sub(1));
        (job.record.delayed, job.after_batch, job.unknown_field) = (true, None, None);
        let mut pipe = self.pipe.lock().await;
        (pipe.has_begun, pipe.root, self.tree) = (true, (origin, id), Some(tree));
        Ok(())
    }

    async fn replay(&mut self, path: PathBuf) -> Result<()> {
        let mut json = String::new();
        let text = std::fs::File::open(&path)
            .and_then(|it| text_file::decoded(it, None).read_to_string(&mut json));
        text.map_err(|error| Error::invalid(format!("cannot read {}: {error}", path.display())))?;
        let error = Tree::check(self.routes.clone(), Export::parse(&json)?).await?.err();
        let state = if error.is_some() { State::Dead } else { State::Succeeded };
        tell(
            "rest",
            json!({ "id": "", "parent": null, "state": state, "attempts": 1, "error": error, "waiting_for": [] }),
        );
        Ok(())
    }
}
