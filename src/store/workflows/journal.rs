//! Reading and writing the journals of workflows, and delivering their signals.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::{Value, json};

use crate::error::Result;
use crate::job::journal::{Child, GRAPH, Journal, NewChildren, Slot, Suspension, Writes};
use crate::job::name::{EntryId, Queue};
use crate::store::connection::Store;
use crate::store::fence::Fence;
use crate::store::scripts::call::{FIRST_ARG, script};

script!(READ_JOURNAL, "no-writes", "read_journal");
script!(READ_CHILDREN, "no-writes", "read_children");
// A step that has run must be stored even if Redis is full. Thousands of children can wait.
script!(WRITE_JOURNAL, "allow-oom", "write_journal");
script!(WRITE_IN_BULK, "", "write_journal");
script!(SIGNAL, "allow-oom", "signal");

const CHILDREN_PAGE: usize = 1000;

/// How much of a child to read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detail {
    Whole,
    /// Without its outcome.
    Outline,
}

/// What became of a signal.
pub(crate) enum Delivery {
    Delivered,
    JobHasEnded,
    JobIsUnknown,
    JournalIsFull,
}

/// [`Writes`], as `workflow.lua` takes them.
#[derive(Serialize)]
struct PackedWrites<'a> {
    records: &'a [(String, String)],
    children: Vec<PackedChildren<'a>>,
}

#[derive(Serialize)]
struct PackedChildren<'a> {
    group: u32,
    size: usize,
    first: usize,
    at: usize,
    queues: Vec<&'a Queue>,
    lengths: Vec<usize>,
}

/// A [`Suspension`], as `suspension.lua` takes it.
#[derive(Serialize)]
pub(crate) struct PackedSuspension<'a> {
    writes: PackedWrites<'a>,
    waits: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    wake_at: Option<String>,
    mark: &'static str,
}

impl<'a> PackedWrites<'a> {
    /// The children's fields are added to `args`.
    fn new(writes: &'a Writes, args: &mut Vec<&'a [u8]>) -> Self {
        let pack = |NewChildren { first, group_size, jobs }: &'a NewChildren| {
            let at = FIRST_ARG + args.len();
            let fields = jobs.iter().flat_map(|(_, fields)| fields);
            args.extend(fields.flat_map(|(name, value)| [&name[..], &value[..]]));
            let (queues, lengths) =
                jobs.iter().map(|(queue, fields)| (queue, 2 * fields.len())).unzip();
            PackedChildren {
                group: first.group,
                size: *group_size,
                first: first.index,
                at,
                queues,
                lengths,
            }
        };
        Self { records: &writes.records, children: writes.children.iter().map(pack).collect() }
    }
}

impl<'a> PackedSuspension<'a> {
    pub fn new(suspension: &'a Suspension, args: &mut Vec<&'a [u8]>) -> Self {
        Self {
            writes: PackedWrites::new(&suspension.writes, args),
            waits: &suspension.waits,
            wake_at: suspension.wake_at.map(|time| time.to_string()),
            mark: if suspension.is_graph { GRAPH } else { "steps" },
        }
    }
}

impl Store {
    /// For a run, which gets `None` if it has lost the job.
    pub async fn read_journal(
        &self,
        queue: &Queue,
        (consumer, Fence { entry, deliveries }): (&str, Fence),
        origin: EntryId,
    ) -> Result<Option<Journal>> {
        let input = json!({ "origin": origin, "consumer": consumer, "entry": entry, "deliveries": deliveries });
        self.scan_journal(queue, input).await
    }

    pub async fn outline_journal(&self, queue: &Queue, origin: EntryId) -> Result<Journal> {
        let input = json!({ "origin": origin, "is_outline": true });
        self.scan_journal(queue, input).await.map(Option::unwrap_or_default)
    }

    async fn scan_journal(&self, queue: &Queue, mut input: Value) -> Result<Option<Journal>> {
        let mut fields = HashMap::new();
        input["cursor"] = "0".into();
        loop {
            let reply: Option<(usize, String, HashMap<String, String>)> =
                READ_JOURNAL.call(self.keys.stream(queue), &input).run(self).await?;
            let Some((bytes, cursor, page)) = reply else { return Ok(None) };
            fields.extend(page);
            if cursor == "0" {
                return Ok(Some(Journal { fields, bytes }));
            }
            input["cursor"] = cursor.into();
        }
    }

    /// Some of a workflow's children, in the order of `slots`.
    pub async fn read_children(
        &self,
        queue: &Queue,
        origin: EntryId,
        slots: &[Slot],
        detail: Detail,
    ) -> Result<Vec<Child>> {
        let mut children = Vec::with_capacity(slots.len());
        while children.len() < slots.len() {
            let page = slots[children.len()..].iter().take(CHILDREN_PAGE);
            let page: Vec<String> = page.map(Slot::to_string).collect();
            let input =
                json!({ "origin": origin, "slots": page, "is_outline": detail == Detail::Outline });
            let values: Vec<String> =
                READ_CHILDREN.call(self.keys.stream(queue), &input).run(self).await?;
            children.extend(values.iter().map(|value| Child::parse(value)));
        }
        Ok(children)
    }

    /// Gives false if the job is no longer held.
    pub async fn write_journal(
        &self,
        queue: &Queue,
        (consumer, fence): (&str, Fence),
        origin: EntryId,
        writes: &Writes,
    ) -> Result<bool> {
        #[derive(Serialize)]
        struct Input<'a> {
            consumer: &'a str,
            entry: EntryId,
            deliveries: u32,
            origin: EntryId,
            writes: PackedWrites<'a>,
        }
        let (Fence { entry, deliveries }, mut args) = (fence, vec![]);
        let has_step = writes.records.iter().any(|(field, _)| field.starts_with("step:"));
        let script = if writes.is_bulky() && !has_step { &WRITE_IN_BULK } else { &WRITE_JOURNAL };
        let writes = PackedWrites::new(writes, &mut args);
        let input = Input { consumer, entry, deliveries, origin, writes };
        let mut call = script.call(self.keys.stream(queue), &input);
        args.iter().for_each(|arg| _ = call.arg(arg));
        call.run(self).await
    }

    /// `from` is the signal's own origin.
    pub async fn deliver_signal(
        &self,
        queue: &Queue,
        (name, job_id): (&str, &str),
        from: EntryId,
        json: &str,
    ) -> Result<Delivery> {
        let input = json!({ "id": job_id, "name": name, "from": from });
        let reply: String =
            SIGNAL.call(self.keys.stream(queue), &input).arg(json).run(self).await?;
        Ok(match reply.as_str() {
            "delivered" => Delivery::Delivered,
            "ended" => Delivery::JobHasEnded,
            "full" => Delivery::JournalIsFull,
            _ => Delivery::JobIsUnknown,
        })
    }
}
