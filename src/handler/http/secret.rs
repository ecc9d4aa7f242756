//! Values from variables and files, and keeping the secret ones out of everything that is stored.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use memchr::memmem;

use super::url::{percent_encoded, secrets_in};

const REREAD: Duration = Duration::from_secs(1);
const MAX_FILE: u64 = 64 << 10;
/// Hiding a shorter value would mangle answers, and protect nothing.
const MIN_HIDDEN: usize = 4;
const HIDDEN: &[u8] = b"[redacted]";

/// Every spelling of every secret that this process has read, longest first. It is one list for all
/// handlers, since two of them may call the same API, and it keeps the values from before a rotation.
static SPELLINGS: RwLock<Vec<Vec<u8>>> = RwLock::new(Vec::new());

#[derive(Clone, Debug)]
pub(super) enum Origin {
    /// A variable that is no secret.
    Var(String),
    Env(String),
    File(PathBuf),
}

/// A value from outside the config file. It is first read when it is needed.
#[derive(Clone)]
pub(super) struct Outside {
    origin: Origin,
    cached: Arc<Mutex<Option<(Arc<str>, Instant)>>>,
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

    pub fn value(&self) -> Result<Arc<str>, String> {
        let mut cached = self.cached.lock().unwrap_or_else(PoisonError::into_inner);
        let fresh = |(_, at): &&(_, Instant)| {
            !matches!(self.origin, Origin::File(_)) || at.elapsed() < REREAD
        };
        if let Some((value, _)) = cached.as_ref().filter(fresh) {
            return Ok(value.clone());
        }
        let value = match (self.read(), cached.take()) {
            (Ok(value), _) => value.into(),
            // A file can be missing or empty for a moment while it is being replaced.
            (Err(_), Some((value, _))) => value,
            (Err(why), None) => return Err(why),
        };
        Ok(cached.insert((value, Instant::now())).0.clone())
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
        match self.origin {
            Origin::Var(_) => {}
            _ if value.is_empty() => return Err(format!("{what} is empty")),
            _ => secrets_in(value).iter().for_each(|secret| hide(secret)),
        }
        Ok(value.to_owned())
    }
}

/// Makes [`redact`] remove this value, in each spelling that an API is likely to echo.
pub(super) fn hide(secret: &str) {
    if secret.len() < MIN_HIDDEN {
        return;
    }
    let encoded = percent_encoded(secret);
    let quoted = serde_json::Value::from(secret).to_string();
    let json = &quoted[1..quoted.len() - 1];
    let spellings = [
        secret.to_owned(),
        encoded.replace("%20", "+"),
        encoded.replace("%2F", "/"),
        encoded,
        json.to_owned(),
        json.replace('/', "\\/"),
        json.replace('&', "\\u0026").replace('<', "\\u003c").replace('>', "\\u003e"),
        super::body::markup_escaped(secret),
    ];
    let mut known = SPELLINGS.write().unwrap_or_else(PoisonError::into_inner);
    known.extend(spellings.map(String::into_bytes));
    known.sort_unstable_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
    known.dedup();
}

/// How far past a limit to read, so that a secret which straddles it is still recognised.
pub(super) fn longest() -> usize {
    SPELLINGS.read().unwrap_or_else(PoisonError::into_inner).first().map_or(0, Vec::len)
}

/// `cut` says that the bytes are the start of something longer, and so may end in part of a secret.
pub(super) fn redact(mut bytes: Vec<u8>, cut: bool) -> Vec<u8> {
    let spellings = SPELLINGS.read().unwrap_or_else(PoisonError::into_inner);
    for secret in spellings.iter() {
        let (mut clean, mut from) = (Vec::new(), 0);
        for at in memmem::find_iter(&bytes, secret) {
            clean.extend([&bytes[from..at], HIDDEN].concat());
            from = at + secret.len();
        }
        if from > 0 {
            clean.extend(&bytes[from..]);
            bytes = clean;
        }
    }
    let started =
        |secret: &Vec<u8>| (1..secret.len()).rev().find(|size| bytes.ends_with(&secret[..*size]));
    if let Some(size) = spellings.iter().filter(|_| cut).filter_map(started).max() {
        let from = bytes.len() - size;
        bytes[from..].fill(b'*');
    }
    bytes
}

pub(super) fn redact_text(text: &str) -> String {
    String::from_utf8_lossy(&redact(text.into(), false)).into_owned()
}
