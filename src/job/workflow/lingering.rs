//! Keeps a long workflow in its slot over a short wait.
//!
//! A replay costs time in proportion to the journal, so a loop that was suspended at every wait would be quadratic.
//! A run therefore lingers for up to a fixed time for each operation so far. Replays then take a bounded share of the time.

use super::Result;
use super::writer::Writer;

const FIELD: &str = "lingering";
/// A shorter workflow is cheap to replay.
const MIN_OPERATIONS: usize = 20;
const MS_PER_OPERATION: u64 = 2;
const MAX_MS: u64 = 5000;

#[derive(Debug)]
pub(super) struct Lingering {
    /// No wait lingers beyond this.
    pub until: u64,
    /// How often in a row it has lingered in vain, perhaps because its children need its slot.
    misses: u32,
    /// It does not try again before it has so many operations.
    resumes_at: usize,
    is_trying: bool,
}

impl Lingering {
    pub fn new(writer: &Writer, until: u64) -> Self {
        let stored = writer.journal.fields.get(FIELD).and_then(|it| serde_json::from_str(it).ok());
        let (misses, resumes_at) = stored.unwrap_or((0, MIN_OPERATIONS));
        Self { until, misses, resumes_at, is_trying: false }
    }

    /// Until when a wait that began at `start` may linger.
    pub fn limit(&self, writer: &Writer, start: u64) -> u64 {
        match writer.operations >= self.resumes_at {
            true => self.until.min(start + MAX_MS.min(writer.operations as u64 * MS_PER_OPERATION)),
            false => 0,
        }
    }

    pub fn begin(&mut self) {
        self.is_trying = true;
    }

    pub fn note_answer(&mut self) {
        if std::mem::take(&mut self.is_trying) {
            self.misses = 0;
        }
    }

    pub fn note_suspension(&mut self, writer: &mut Writer) -> Result<()> {
        if !std::mem::take(&mut self.is_trying) {
            return Ok(());
        }
        self.misses += 1;
        let resumes_at = writer.operations + (1 << self.misses.min(10));
        writer.set(FIELD.to_owned(), format!("[{},{resumes_at}]", self.misses))
    }
}
