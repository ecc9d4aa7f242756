//! The options of `ackline enqueue`.

use std::ffi::OsString;
use std::path::PathBuf;

use encoding_rs::Encoding;

use crate::NewJob;
use crate::config::Size;
use crate::format::number::parse_whole;
use crate::job::entry::{AT_MOST_ONCE, BACKOFF, DEDUP_TTL, MAX_BACKOFF};
use crate::job::replacement::{DEBOUNCE, MAX_WAIT, REPLACE};

const EXAMPLES: &str = r#"Examples:
  ackline enqueue emails '{"to":"ada@example.com"}' --type welcome --wait
  ackline enqueue emails --type welcome --file signups.jsonl --id-field user
  ackline enqueue emails --type welcome --file signups.csv --id-field email --key-field company"#;

/// The arguments that only make sense for a single job.
const ONE_JOB: [&str; 4] = ["payload", "id", "wait", "after_batch"];

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(in crate::cli) struct Args {
    /// The queue
    pub(super) queue: String,
    /// The payload, or - to read it from stdin
    #[arg(allow_negative_numbers = true)]
    pub(super) payload: Option<OsString>,
    /// The job's type, which selects its handler
    #[arg(long = "type", value_name = "TYPE")]
    pub(super) job_type: Option<String>,
    /// The job's id. A duplicate is dropped
    #[arg(long)]
    pub(super) id: Option<String>,
    /// The tenant or entity that the job belongs to
    #[arg(long)]
    pub(super) key: Option<String>,
    /// Up to 10 words to find the job by, with commas between them, such as order:77,user:5
    #[arg(long, visible_alias = "tag")]
    pub(super) tags: Vec<String>,
    /// Start no earlier than this long from now
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true)]
    pub(super) delay: Option<String>,
    /// Start no earlier than this: RFC 3339, or Unix seconds or milliseconds
    #[arg(long, value_name = "TIME")]
    pub(super) run_at: Option<String>,
    /// Expire the job after this long: no attempt starts later
    #[arg(long, value_name = "DURATION")]
    pub(super) expires_in: Option<String>,
    /// Start once no job with this id has been added for this long. Only the last runs
    #[arg(long, value_name = "DURATION")]
    pub(super) debounce: Option<String>,
    /// With --debounce, start at most this long after the first
    #[arg(long, value_name = "DURATION", requires = "debounce")]
    pub(super) max_wait: Option<String>,
    /// Replace a job with this id that has not started
    #[arg(long)]
    pub(super) replace: bool,
    /// For how long after its success the job's id makes duplicates. With 0s, only until it has finished
    #[arg(long, value_name = "DURATION")]
    pub(super) dedup_ttl: Option<String>,
    /// From -100 to 100. A higher one starts first [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub(super) priority: Option<String>,
    /// Override the handler's attempts
    #[arg(long, value_name = "N")]
    pub(super) max_attempts: Option<String>,
    /// Override the handler's wait before the first retry
    #[arg(long, value_name = "DURATION")]
    pub(super) backoff: Option<String>,
    /// Override the handler's longest wait before a retry
    #[arg(long, value_name = "DURATION")]
    pub(super) max_backoff: Option<String>,
    /// Make the job dead if its run is cut off, and do not repeat it
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(super) at_most_once: Option<String>,
    /// Override the handler's timeout. With none, there is no limit
    #[arg(long, value_name = "DURATION")]
    pub(super) timeout: Option<String>,
    /// Make the job a member of this batch
    #[arg(long, value_name = "NAME")]
    pub(super) batch: Option<String>,
    /// Close this batch, and run the job as its callback once all its jobs have finished
    #[arg(long, value_name = "NAME")]
    pub(super) after_batch: Option<String>,
    /// Make the file's jobs a batch, and run a job of this type once all have ended
    #[arg(long, value_name = "TYPE", requires = "file", conflicts_with_all = ONE_JOB)]
    pub(super) callback: Option<String>,
    /// Refuse a larger payload [default: the worker's setting]
    #[arg(long, value_name = "SIZE", env = "ACKLINE_MAX_PAYLOAD")]
    pub(super) max_payload: Option<Size>,
    /// Refuse jobs that would give the queue more unfinished ones than this
    #[arg(long, value_name = "N", env = "ACKLINE_MAX_BACKLOG", value_parser = parse_whole::<u64>)]
    pub(super) max_backlog: Option<u64>,
    /// Wait until this many replicas have the job. Exits with 1 if that is unknown
    #[arg(long, value_name = "N", env = "ACKLINE_WAIT_FOR_REPLICAS", default_value_t = 0, value_parser = parse_whole::<u32>)]
    pub(super) wait_for_replicas: u32,
    /// Wait until the job is synced to the AOF. Exits with 1 if that is unknown
    #[arg(long, env = "ACKLINE_WAIT_FOR_AOF", value_parser = clap::builder::BoolishValueParser::new())]
    pub(super) wait_for_aof: bool,
    /// Wait for the outcome. Exits with 1 unless the job succeeded
    #[arg(long)]
    pub(super) wait: bool,
    /// Add a job for each item of this CSV, JSON Lines or JSON array file, or - for stdin
    #[arg(long, conflicts_with_all = ONE_JOB)]
    pub(super) file: Option<PathBuf>,
    /// What the file holds [default: csv for a name that ends in .csv or .tsv, and else json]
    #[arg(long, requires = "file", ignore_case = true)]
    pub(super) format: Option<Format>,
    /// The file's encoding, such as windows-1252 [default: UTF-8, or what a byte order mark says]
    #[arg(long, value_name = "NAME", requires = "file", value_parser = encoding)]
    pub(super) encoding: Option<&'static Encoding>,
    /// The CSV delimiter: one character, or tab [default: detected]
    #[arg(long, value_name = "CHAR", requires = "file", value_parser = delimiter)]
    pub(super) delimiter: Option<u8>,
    /// The line with a CSV file's column names. The lines above it are skipped
    #[arg(long, value_name = "N", requires = "file")]
    pub(super) header_line: Option<std::num::NonZeroUsize>,
    /// The column names of a CSV file that has none, with commas between them
    #[arg(
        long,
        value_name = "NAMES",
        requires = "file",
        conflicts_with = "header_line",
        value_delimiter = ','
    )]
    pub(super) columns: Vec<String>,
    /// Take each job's id from this column, or this JSON field
    #[arg(long, value_name = "NAME", requires = "file", conflicts_with_all = ONE_JOB)]
    pub(super) id_field: Option<String>,
    /// Take each job's type from this column, or this JSON field
    #[arg(long, value_name = "NAME", requires = "file", conflicts_with_all = ONE_JOB, conflicts_with = "job_type")]
    pub(super) type_field: Option<String>,
    /// Take each job's key from this column, or this JSON field
    #[arg(long, value_name = "NAME", requires = "file", conflicts_with_all = ONE_JOB, conflicts_with = "key")]
    pub(super) key_field: Option<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Format {
    Csv,
    Json,
}

fn encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or("it is not an encoding such as windows-1252 or shift_jis")
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("it is one character such as , or ; or the word tab"),
    }
}

impl Args {
    pub fn reads_csv(&self) -> crate::Result<bool> {
        let ending = self
            .file
            .as_ref()
            .and_then(|file| file.extension())
            .map(|ending| ending.to_ascii_lowercase());
        let has_csv_flags =
            self.delimiter.is_some() || self.header_line.is_some() || !self.columns.is_empty();
        match (self.format, ending.as_ref().and_then(|ending| ending.to_str())) {
            (Some(Format::Json), _) if has_csv_flags => {
                Err(crate::Error::invalid("--delimiter, --header-line and --columns are for CSV"))
            }
            (Some(format), _) => Ok(format == Format::Csv),
            (None, Some("xlsx" | "xls" | "ods" | "numbers")) => {
                Err(crate::Error::invalid("a workbook cannot be read. Save the sheet as CSV UTF-8"))
            }
            (None, ending) => Ok(has_csv_flags || matches!(ending, Some("csv" | "tsv"))),
        }
    }

    /// A job with the fields that the flags give.
    pub fn template(&self) -> NewJob {
        let fields = [
            ("type", &self.job_type),
            ("id", &self.id),
            ("key", &self.key),
            (crate::job::tags::TAGS, &(!self.tags.is_empty()).then(|| self.tags.join(","))),
            ("delay", &self.delay),
            ("run_at", &self.run_at),
            ("expires_in", &self.expires_in),
            (DEBOUNCE, &self.debounce),
            (MAX_WAIT, &self.max_wait),
            (REPLACE, &self.replace.then(|| "true".to_owned())),
            (DEDUP_TTL, &self.dedup_ttl),
            (crate::job::priority::PRIORITY, &self.priority),
            ("max_attempts", &self.max_attempts),
            ("timeout", &self.timeout),
            (BACKOFF, &self.backoff),
            (MAX_BACKOFF, &self.max_backoff),
            (AT_MOST_ONCE, &self.at_most_once),
            ("batch", &self.batch),
            ("after_batch", &self.after_batch),
        ];
        let given = fields.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?)));
        given.fold(NewJob::default(), |job, (name, value)| job.with(name, value))
    }
}
