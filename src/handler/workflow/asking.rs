//! Checks the jobs in a workflow's requests.

use crate::handler::attempt::Attempt;
use crate::job::Field;
use crate::job::entry::{is_reserved, reserved_value};
use crate::job::new::NewJob;
use crate::job::parent::PARENT;
use crate::job::signal;
use crate::job::workflow::children::NewChild;
use crate::job::workflow::journal::given_name;

impl Attempt {
    /// Each job comes with its queue. `name` is that of their call.
    pub(in crate::handler) fn check_children(
        &self,
        name: &str,
        jobs: impl IntoIterator<Item = (String, NewJob)>,
    ) -> Result<Vec<NewChild>, String> {
        let check = |(index, (queue, job)): (usize, (String, NewJob))| {
            let refused =
                |why| format!("job {} of {:?} is refused: {why}", index + 1, given_name(name));
            let child = self.offspring(&queue, job).map_err(|error| refused(error.to_string()))?;
            // As a duplicate, or a second callback, it would be dropped without a report.
            let has = |field: &&str| reserved_value(&child.1, field).is_some();
            let own_id = if has(&signal::JOB) { None } else { Some("id") };
            match own_id.into_iter().chain(["after_batch", PARENT]).find(has) {
                Some(field) => Err(refused(format!("a child cannot have the field {field}"))),
                None => Ok(child),
            }
        };
        jobs.into_iter().enumerate().map(check).collect()
    }

    /// The fields with which the job continues as new.
    pub(in crate::handler) fn check_new_fields(&self, job: NewJob) -> Result<Vec<Field>, String> {
        let refused = |why| format!("the workflow cannot continue as new: {why}");
        let job = match job.field("payload") {
            Some(_) => job,
            None => job.with("payload", ""),
        };
        let job = match job.field("encoding") {
            Some(_) => job,
            None => job.with("encoding", ""),
        };
        let fields =
            job.into_fields(self.source.max_payload).map_err(|it| refused(it.to_string()))?;
        for (name, value) in &fields {
            match &*String::from_utf8_lossy(name) {
                "payload" | "encoding" => {}
                "type" if self.job.job_type.as_ref().is_none_or(|own| own.as_bytes() == value) => {}
                name if is_reserved(name) => {
                    return Err(refused(format!("its {name} cannot change")));
                }
                _ => {}
            }
        }
        Ok(fields)
    }
}
