//! The requests that a handler would send for a sample job.

use super::hiding;
use crate::config::{Config, WorkerSettings};
use crate::handler::CATCH_ALL;
use crate::handler::http::{HttpSpec, Preview};
use crate::job::entry::{LARGEST_VALUE, RawEntry};
use crate::job::name::{EntryId, Queue};
use crate::job::policy::Rules;
use crate::redact::redact_text;
use crate::store::Store;
use crate::{Context, Error, NewJob, Policy, Redis, Result};

#[derive(clap::Args)]
pub(super) struct Sample {
    /// Print the requests that an http or poll handler would send for a job with this payload
    #[arg(long, allow_negative_numbers = true)]
    payload: Option<String>,
    /// That job's type
    #[arg(long = "type", value_name = "TYPE", requires = "payload")]
    job_type: Option<String>,
    /// That job's key
    #[arg(long, requires = "payload")]
    key: Option<String>,
    /// A metadata field for that job
    #[arg(long, value_name = "NAME=VALUE", requires = "payload")]
    meta: Vec<String>,
}

impl Sample {
    /// `http` is the URL of `--http`. The requests still hold secrets.
    pub fn requests(
        &self,
        config: &Config,
        settings: &WorkerSettings,
        http: Option<&str>,
        redis: &Redis,
    ) -> Result<Vec<Preview>> {
        let Some(payload) = &self.payload else { return Ok(Vec::new()) };
        let handlers = &config.file.handlers;
        let only =
            handlers.values().next().filter(|_| handlers.len() == 1 && self.job_type.is_none());
        let own = self.job_type.as_ref().and_then(|job_type| handlers.get(job_type));
        let handler = own.or(handlers.get(CATCH_ALL).or(only).filter(|_| http.is_none()));
        let policy = handler.map_or(Policy::new(), |handler| handler.policy(&Policy::new()));
        let rules = policy.over(&settings.policy().over(&Rules::default())?)?;
        let queue = config
            .queues_to_serve(settings)
            .map_or("default".to_owned(), |mut queues| queues.remove(0).0);

        let entry = RawEntry {
            id: EntryId { ms: 1_800_000_000_000, seq: 0 },
            fields: self.job(payload)?.into_fields(LARGEST_VALUE)?,
            withheld: None,
        };
        let job = entry.parse(LARGEST_VALUE).map_err(|invalid| Error::invalid(invalid.reason))?;
        let context = Context::for_preview(job, Queue::new(&queue)?, Store::new(redis)?, &rules);
        let requests = match (handler.map(|it| (&it.http, &it.poll)), http) {
            (Some((Some(spec), _)), _) => spec.preview(&context),
            (Some((_, Some(spec))), _) => spec.preview(&context),
            (None, Some(url)) => HttpSpec::post_to(url).and_then(|spec| spec.preview(&context)),
            (Some(_), _) => Err("its handler is neither http nor poll".to_owned()),
            (None, None) => Err("no handler takes it. Name its type with --type".to_owned()),
        };
        requests.map_err(|why| Error::invalid(format!("the sample job makes no request: {why}")))
    }

    fn job(&self, payload: &str) -> Result<NewJob> {
        let job = self.job_type.iter().fold(NewJob::raw(payload), NewJob::job_type);
        self.meta.iter().try_fold(self.key.iter().fold(job, NewJob::key), |job, field| {
            let (name, value) =
                field.split_once('=').ok_or(Error::invalid("--meta takes NAME=VALUE"))?;
            Ok(job.metadata(name, value))
        })
    }
}

pub(super) fn without_secrets(request: Preview) -> Preview {
    let header = |(name, value): (String, String)| (name.clone(), hiding::header(&name, &value));
    Preview {
        url: redact_text(&request.url),
        headers: request.headers.into_iter().map(header).collect(),
        body: redact_text(&request.body),
        ..request
    }
}

pub(super) fn describe(Preview { step, method, url, headers, body }: &Preview) -> String {
    let headers: String =
        headers.iter().map(|(name, value)| format!("\n{name}: {value}")).collect();
    format!("# {step}\n{method} {url}{headers}\n\n{body}").trim_end().to_owned()
}
