//! What a run writes, as the scripts take it.

use serde::Serialize;

use crate::job::Field;
use crate::job::name::Queue;
use crate::job::parent::GRAPH;
use crate::job::parent::Slot;
use crate::job::workflow::sync::{NewChildren, Suspension, Writes};
use crate::store::scripts::call::FIRST_ARG;

/// For `workflow.lua`.
#[derive(Serialize)]
pub(super) struct PackedWrites<'a> {
    fields: &'a [(String, String)],
    taken: &'a [String],
    pins: &'a [(u32, usize)],
    called_off: Vec<String>,
    retried: Vec<String>,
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

/// For `workflow.lua` too.
#[derive(Serialize)]
pub(crate) struct PackedSuspension<'a> {
    writes: PackedWrites<'a>,
    waits: &'a [String],
    wake_at: Option<String>,
    mark: &'static str,
    new_fields: Option<(usize, usize)>,
}

/// Gives the index of the first.
fn add_args<'a>(args: &mut Vec<&'a [u8]>, fields: impl IntoIterator<Item = &'a Field>) -> usize {
    let first = FIRST_ARG + args.len();
    args.extend(fields.into_iter().flat_map(|(name, value)| [&name[..], &value[..]]));
    first
}

impl<'a> PackedWrites<'a> {
    /// The children's fields are added to `args`.
    pub fn new(writes: &'a Writes, args: &mut Vec<&'a [u8]>) -> Self {
        let pack = |NewChildren { first, group_size, jobs }: &'a NewChildren| {
            let at = add_args(args, jobs.iter().flat_map(|(_, fields)| fields));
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
        let Writes { fields, taken, pins, called_off, retried, children } = writes;
        let [called_off, retried] =
            [called_off, retried].map(|it| it.iter().map(Slot::to_string).collect());
        Self {
            fields,
            taken,
            pins,
            called_off,
            retried,
            children: children.iter().map(pack).collect(),
        }
    }
}

impl<'a> PackedSuspension<'a> {
    pub fn new(suspension: &'a Suspension, args: &mut Vec<&'a [u8]>) -> Self {
        let new_fields = (!suspension.new_fields.is_empty())
            .then(|| (add_args(args, &suspension.new_fields), FIRST_ARG + args.len() - 1));
        Self {
            writes: PackedWrites::new(&suspension.writes, args),
            waits: &suspension.waits,
            wake_at: suspension.wake_at.map(|time| time.to_string()),
            mark: if suspension.is_graph { GRAPH } else { "steps" },
            new_fields,
        }
    }
}
