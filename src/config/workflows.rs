//! Checks the file's workflows, each alone and all together.

use std::collections::{BTreeMap, BTreeSet};

use super::settings::HandlerSettings;
use crate::handler::graph::Graph;
use crate::handler::http::Fault;

pub(super) fn check(handlers: &BTreeMap<String, HandlerSettings>) -> Result<(), Fault> {
    let within = |name: &str, fault: Fault| fault.under("workflow").under(name).under("handlers");
    let mut graphs = BTreeMap::new();
    for (name, settings) in handlers {
        if let Some(steps) = &settings.workflow {
            graphs.insert(name.as_str(), Graph::new(steps).map_err(|fault| within(name, fault))?);
        }
    }
    let graph_for = |job_type: &str| {
        graphs.get_key_value(if handlers.contains_key(job_type) { job_type } else { "*" })
    };
    for (name, graph) in &graphs {
        for (step, job_type) in graph.certain_steps() {
            let (mut seen, mut unread) = (BTreeSet::new(), vec![job_type]);
            while let Some(job_type) = unread.pop() {
                if let Some((_, graph)) = graph_for(job_type).filter(|it| seen.insert(*it.0)) {
                    unread.extend(graph.certain_steps().map(|(_, job_type)| job_type));
                }
            }
            if seen.contains(name) {
                let why = format!(
                    "its type {job_type:?} starts the workflow {name:?} again, which is a cycle without end. Give the step another type or queue, or a condition"
                );
                return Err(within(name, Fault::at(step, why)));
            }
        }
    }
    Ok(())
}
