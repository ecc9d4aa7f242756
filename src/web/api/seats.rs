//! Bounds the requests that wait for a job.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use axum::http::StatusCode;

use super::job_token::JobToken;
use super::problem::{Problem, Reply};

/// A job token is in a stranger's hands, and must not be enough to take every seat.
const PER_JOB_TOKEN: usize = 16;

/// The queue and id of a job token.
type Job = (String, String);

#[derive(Default)]
struct Taken {
    all: usize,
    by_job: HashMap<Job, usize>,
}

pub(super) struct Seats {
    most: usize,
    taken: Arc<Mutex<Taken>>,
}

pub(super) struct Seat {
    job: Option<Job>,
    taken: Arc<Mutex<Taken>>,
}

impl Seats {
    pub fn new(most: usize) -> Self {
        Self { most, taken: Arc::default() }
    }

    pub fn take(&self, token: Option<&JobToken>) -> Reply<Seat> {
        let mut taken = self.taken.lock().unwrap_or_else(PoisonError::into_inner);
        if taken.all >= self.most {
            return Err(Problem::unavailable(format!(
                "{} requests are waiting already",
                self.most
            )));
        }
        let job = token.map(|token| (token.queue.clone(), token.id.clone()));
        if let Some(job) = &job {
            let count = taken.by_job.entry(job.clone()).or_default();
            if *count >= PER_JOB_TOKEN {
                let why = format!(
                    "{PER_JOB_TOKEN} requests with job tokens are waiting for this job already"
                );
                return Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, why));
            }
            *count += 1;
        }
        taken.all += 1;
        Ok(Seat { job, taken: self.taken.clone() })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut taken = self.taken.lock().unwrap_or_else(PoisonError::into_inner);
        taken.all -= 1;
        if let Some((job, count @ 2..)) =
            self.job.take().and_then(|job| taken.by_job.remove_entry(&job))
        {
            taken.by_job.insert(job, count - 1);
        }
    }
}
