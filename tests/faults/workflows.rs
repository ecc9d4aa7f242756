//! The workflows of a fault run: their handlers, their own record of what ran, and its audit.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use ackline::{Context, Failure, Handler, Handlers, NewJob};

use crate::fleet::{Fleet, Kind};
use crate::runs::now;

/// Apart from the other queues, whose totals the audit compares with what producers have added.
pub const CHILDREN: &str = "children";

pub fn handlers(handlers: Handlers, record: &str) -> Handlers {
    let file = Arc::new(File::create(format!("{record}.workflows")).unwrap());
    handlers
        .handle("workflow", Handler::with_state(file.clone(), workflow))
        .handle("child", Handler::with_state(file, child))
}

fn note(
    mut file: &File,
    event: &str,
    subject: &str,
    detail: &str,
    time: u64,
) -> Result<(), Failure> {
    Ok(file.write_all(format!("{event} {subject} {detail} {time}\n").as_bytes())?)
}

async fn workflow(file: Arc<File>, number: u64, context: Context) -> Result<u64, Failure> {
    let (workflow, began) = (context.workflow(), now());
    let step = async |name: &str| {
        let subject = format!("{number}/{name}");
        workflow.step(name, async { note(&file, "ran", &subject, "-", began) }).await?;
        note(&file, "stored", &subject, "-", now())
    };
    step("first").await?;
    let children = (0..3).map(|index| NewJob::raw(format!("[{number},{index}]")).job_type("child"));
    let outputs: Result<Vec<u64>, _> =
        workflow.call_all("parts", CHILDREN, children).await.into_iter().collect();
    workflow.sleep("nap", Duration::from_millis(number % 500)).await;
    step("last").await?;
    // A workflow without its number counts as lost.
    if outputs? == [0, 1, 2] { Ok(number) } else { Err(Failure::permanent("wrong outputs")) }
}

async fn child(
    file: Arc<File>,
    (number, index): (u64, u64),
    context: Context,
) -> Result<u64, Failure> {
    note(&file, "child", &format!("{number}/{index}"), context.id(), now())?;
    tokio::time::sleep(Duration::from_millis(number % 100)).await;
    Ok(index)
}

/// A failover loses the last writes, so what had first happened during one may happen again.
#[derive(Default)]
pub struct Findings {
    pub workflows: usize,
    pub children_added_twice: usize,
    pub stored_steps_run_again: usize,
    pub repeated_by_failover: usize,
    pub keys_left: usize,
}

pub async fn audit(fleet: &Fleet) -> Findings {
    let read =
        |process| std::fs::read_to_string(fleet.folder.path().join(format!("{process}.workflows")));
    let records: Vec<String> =
        (0..fleet.processes).map(|process| read(process).unwrap_or_default()).collect();
    let mut events: Vec<(u64, [&str; 3])> = (records.iter().flat_map(|record| record.lines()))
        .map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
            [event, subject, detail, time] => (time.parse().unwrap(), [event, subject, detail]),
            _ => panic!("{line}"),
        })
        .collect();
    events.sort_unstable();
    let (mut findings, mut first_times, mut ids) =
        (Findings::default(), HashMap::new(), HashSet::new());
    for (time, [event, subject, id]) in events {
        let earlier = first_times.get(subject).copied();
        if event != "ran" {
            first_times.entry(subject).or_insert(time);
        }
        let is_new = event == "ran" || event == "child" && ids.insert(id);
        let Some(earlier) = earlier.filter(|_| is_new) else { continue };
        let at_failover = (fleet.faults.iter()).any(|fault| {
            fault.kind == Kind::Failover && (fault.from..=fault.to).contains(&earlier)
        });
        *match event {
            _ if at_failover => &mut findings.repeated_by_failover,
            "ran" => &mut findings.stored_steps_run_again,
            _ => &mut findings.children_added_twice,
        } += 1;
    }
    findings.workflows = first_times.keys().filter(|subject| subject.ends_with("/last")).count();
    let redis = &fleet.servers.primaries[fleet.servers.place_of("plain").await];
    for name in ["journal*", "children:*", "in:suspended"] {
        // A finished workflow's outline expires with its outcome.
        let script = "local left = 0
            for _, key in ipairs(redis.call('KEYS', KEYS[1])) do
              left = left + (redis.call('PTTL', key) == -1 and 1 or 0)
            end
            return left";
        findings.keys_left +=
            redis.call::<usize>(("EVAL", script, 1, format!("ackline:{{plain}}:{name}"))).await;
    }
    findings
}

impl Findings {
    pub fn is_sound(&self) -> bool {
        self.workflows > 0
            && self.children_added_twice + self.stored_steps_run_again + self.keys_left == 0
    }
}
