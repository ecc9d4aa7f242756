//! A user and a password for Redis. The password may be in a file that changes.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use redis::{Cmd, ErrorKind, RedisError};

use crate::redact::hide_password;

const REREAD: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(super) struct Login {
    user: Option<String>,
    file: Option<PathBuf>,
    /// The password, and when it was read.
    last: Arc<Mutex<(Arc<str>, Instant)>>,
}

impl Login {
    /// `None` without a password. A file goes before a password that is given.
    pub fn new(
        user: Option<String>,
        password: Option<String>,
        file: Option<PathBuf>,
    ) -> Result<Option<Self>, String> {
        password.iter().for_each(|password| hide_password(password));
        match file.as_ref().map(read_password).transpose()?.or(password) {
            Some(password) => {
                Ok(Some(Self { user, file, last: Arc::new(Mutex::new((password.into(), Instant::now()))) }))
            }
            None if user.is_some_and(|user| user != "default") => {
                Err("the Redis URL names a user, and there is no password for it. A password alone follows a colon, as in redis://:PASSWORD@HOST".to_owned())
            }
            None => Ok(None),
        }
    }

    pub fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }

    pub fn can_change(&self) -> bool {
        self.file.is_some()
    }

    pub fn password(&self) -> Arc<str> {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(path) = self.file.as_ref().filter(|_| last.1.elapsed() > REREAD) {
            // A file can be missing or empty for a moment while it is being replaced.
            let password = read_password(path).ok().filter(|password| !password.is_empty());
            *last = (password.map_or(last.0.clone(), Into::into), Instant::now());
        }
        last.0.clone()
    }

    pub fn command(&self, password: &str) -> Cmd {
        redis::cmd("AUTH").arg(&self.user).arg(password).clone()
    }
}

pub(crate) fn read_password(path: &PathBuf) -> Result<String, String> {
    let bytes =
        std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let text = String::from_utf8_lossy(&bytes);
    let password = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    hide_password(password);
    Ok(password.to_owned())
}

/// Tells a refusal of the password from a server that answers every command with some other error.
pub(super) fn refusal(error: RedisError, password: &str) -> RedisError {
    let detail = error.detail().unwrap_or_default();
    let is_quoted = ['"', '\'']
        .into_iter()
        .any(|quote| password.starts_with(quote) && password.ends_with(quote));
    let hint = match error.code() {
        Some("ERR") if detail.contains("without any password") => {
            "This Redis has no password, so leave it out"
        }
        Some("ERR") if !detail.contains("password") => return error,
        Some("ERR" | "WRONGPASS") if password.ends_with(['\r', '\n']) => {
            "The password ends in a newline, as one that was written with echo does. Use echo -n"
        }
        Some("ERR" | "WRONGPASS") if password.trim() != password => {
            "The password starts or ends with a space"
        }
        Some("ERR" | "WRONGPASS") if is_quoted => {
            "The password has quotes around it, which an env file may have left"
        }
        Some("ERR" | "WRONGPASS") => "Check those in the Redis URL",
        _ => return error,
    };
    (ErrorKind::AuthenticationFailed, "login", hint.to_owned()).into()
}
