//! Values from variables and files.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::credentials::keys_in;
use crate::redact::Rotation;

const REREAD: Duration = Duration::from_secs(1);
const MAX_FILE: u64 = 64 << 10;

#[derive(Clone, Debug)]
pub(crate) enum Origin {
    /// A variable that is no secret.
    Var(String),
    Env(String),
    File(PathBuf),
}

#[derive(Default)]
struct Cached {
    /// The value, and when it was read.
    last: Option<(Arc<str>, Instant)>,
    hidden: Rotation,
}

/// A value from outside the config file. It is first read when it is needed.
#[derive(Clone)]
pub(crate) struct Outside {
    origin: Origin,
    cached: Arc<Mutex<Cached>>,
}

impl std::fmt::Debug for Outside {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.origin.fmt(f)
    }
}

impl Outside {
    pub fn new(origin: Origin) -> Self {
        Self { origin, cached: Arc::default() }
    }

    pub fn is_secret(&self) -> bool {
        !matches!(self.origin, Origin::Var(_))
    }

    pub fn value(&self) -> Result<Arc<str>, String> {
        let mut cached = self.cached.lock().unwrap_or_else(PoisonError::into_inner);
        let fresh = |(_, at): &&(_, Instant)| {
            !matches!(self.origin, Origin::File(_)) || at.elapsed() < REREAD
        };
        if let Some((value, _)) = cached.last.as_ref().filter(fresh) {
            return Ok(value.clone());
        }
        let value = match (self.read(), cached.last.take()) {
            (Ok(value), Some((same, _))) if value == *same => same,
            (Ok(value), _) => {
                cached.hidden.hide(self.secret_parts(&value));
                value.into()
            }
            // A file can be missing or empty for a moment while it is being replaced.
            (Err(_), Some((value, _))) => value,
            (Err(why), None) => return Err(why),
        };
        Ok(cached.last.insert((value, Instant::now())).0.clone())
    }

    fn secret_parts(&self, value: &str) -> Vec<String> {
        // An API may echo the token of "Bearer TOKEN" alone.
        let token = value.rsplit(' ').next().filter(|token| token.len() >= 8);
        let parts = keys_in(value, true)
            .unwrap_or_else(|| token.into_iter().chain([value]).map(str::to_owned).collect());
        if self.is_secret() { parts } else { Vec::new() }
    }

    fn read(&self) -> Result<String, String> {
        let (what, text) = match &self.origin {
            Origin::Var(name) | Origin::Env(name) => {
                let what = format!("the variable {name}");
                let value = std::env::var_os(name).ok_or_else(|| format!("{what} is not set"))?;
                (what, value.into_string().ok())
            }
            Origin::File(path) => {
                let mut bytes = Vec::new();
                std::fs::File::open(path)
                    .and_then(|file| {
                        std::io::Read::read_to_end(
                            &mut std::io::Read::take(file, MAX_FILE),
                            &mut bytes,
                        )
                    })
                    .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
                let whole = (bytes.len() as u64) < MAX_FILE;
                (
                    format!("the file {}", path.display()),
                    String::from_utf8(bytes).ok().filter(|_| whole),
                )
            }
        };
        let text = text.ok_or_else(|| format!("{what} must be UTF-8 text of less than 64 KiB"))?;
        let value = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        if value.is_empty() && self.is_secret() {
            return Err(format!("{what} is empty"));
        }
        Ok(value.to_owned())
    }
}
