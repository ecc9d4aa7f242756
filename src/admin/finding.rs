//! What the doctor reports.

use serde::Serialize;

use crate::error::Error;

/// The result of one check.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What was checked: `connection`, `version`, `eviction`, `persistence`, `memory`, `shards`,
    /// `rights`, `layout`, `workers`, `promotion`, `trimming`, `outbox` or `keys`.
    pub check: &'static str,
    /// How much it matters.
    pub severity: Severity,
    /// What was found.
    pub message: String,
    /// What to do about it, unless all is well.
    pub fix: Option<String>,
}

/// How much a [`Finding`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// All is well.
    Ok,
    /// It may be meant, or may become a problem.
    Warning,
    /// Jobs are stuck or being lost, or can be at any moment.
    Problem,
}

impl Severity {
    /// `ok`, `warning` or `problem`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Warning => "warning",
            Self::Problem => "problem",
        }
    }
}

impl Finding {
    pub(super) fn ok(check: &'static str, message: impl Into<String>) -> Self {
        Self { check, severity: Severity::Ok, message: message.into(), fix: None }
    }

    pub(crate) fn warning(
        check: &'static str,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self { check, severity: Severity::Warning, message: message.into(), fix: Some(fix.into()) }
    }

    pub(super) fn grave_if(self, grave: bool) -> Self {
        if grave { Self { severity: Severity::Problem, ..self } } else { self }
    }

    pub(super) fn problem(
        check: &'static str,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self::warning(check, message, fix).grave_if(true)
    }

    pub(super) fn failure(check: &'static str, error: &Error, fix: &str) -> Self {
        Self::problem(check, format!("{error}."), fix)
    }
}
