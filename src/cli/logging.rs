//! Sends the log to stderr.

use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;

use super::args::{Global, LogFormat};
use crate::{Error, Result};

pub(super) fn start(global: &Global) -> Result<()> {
    let refuse =
        |why: &dyn std::fmt::Display| Error::invalid(format!("--log {:?}: {why}", global.log));
    // A filter takes any unknown word for a module's name, and would then log nothing.
    let is_level = |word: &str| word.parse::<tracing::level_filters::LevelFilter>().is_ok();
    if !global.log.split(',').all(|part| part.contains('=') || is_level(part)) {
        return Err(refuse(&"the levels are error, warn, info, debug, trace and off"));
    }
    // The HTTP stack's debug lines hold URLs, and URLs can hold keys.
    let filter = format!("{},reqwest=warn,hyper=warn,hyper_util=warn,h2=warn", global.log);
    let builder = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_new(filter).map_err(|error| refuse(&error))?)
        .with_writer(std::io::stderr)
        .log_internal_errors(false)
        .with_target(false);
    let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    // A program that has set up its own logging keeps it.
    _ = match global.log_format {
        LogFormat::Text => builder.with_ansi(colour).try_init(),
        LogFormat::Json => builder.json().flatten_event(true).with_span_list(false).try_init(),
    };
    Ok(())
}
