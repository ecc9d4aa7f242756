//! How a run ends, given what its code has returned.

use super::{Mode, Replay};
use crate::job::verdict::{Failure, FailureKind};
use crate::job::workflow::sync::Suspension;

pub(crate) struct Conclusion {
    pub result: Result<Vec<u8>, Failure>,
    /// What the job waits for, if it does. In any case, its `writes` have to be stored.
    pub suspension: Suspension,
}

impl Replay {
    pub fn conclude(mut self, returned: Result<Vec<u8>, Failure>) -> Conclusion {
        let result = self.fault.take().map_or_else(|| self.judge(returned), Err);
        let mut suspension = Suspension { writes: self.writer.pending, ..self.suspension };
        if !result.as_ref().is_err_and(|failure| failure.kind == FailureKind::Suspended) {
            suspension.writes.children.clear();
        }
        Conclusion { result, suspension }
    }

    fn judge(&mut self, returned: Result<Vec<u8>, Failure>) -> Result<Vec<u8>, Failure> {
        if self.mode == Mode::Check {
            let instead = || match &returned {
                Err(failure) if failure.kind != FailureKind::Suspended => {
                    format!("fails with {failure}")
                }
                _ => "ends before that".to_owned(),
            };
            return self
                .path
                .check_complete(instead)
                .map(|()| Vec::new())
                .map_err(Failure::permanent);
        }
        let failure = match returned {
            Ok(output) => {
                let checked = self.path.check_complete(|| "ends before that".to_owned());
                checked.and_then(|()| self.keep_failures()).map_err(Failure::permanent)?;
                return if self.mode == Mode::CleaningUp {
                    Err(Failure::cancelled())
                } else {
                    Ok(output)
                };
            }
            Err(failure) => failure,
        };
        Err(match failure.kind {
            FailureKind::Suspended if self.suspension.has_wait() => failure,
            FailureKind::Suspended if self.mode == Mode::Cancelled => Failure::cancelled(),
            FailureKind::Suspended => {
                Failure::permanent("the handler suspended with nothing to wait for")
            }
            FailureKind::Retry | FailureKind::RetryIn(_) if self.has_final_failure => {
                Failure { kind: FailureKind::Permanent, ..failure }
            }
            _ => failure,
        })
    }
}
