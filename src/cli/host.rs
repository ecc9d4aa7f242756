//! For the libraries, which start this program from an application's process, the host.

use std::io::Write;

use crate::config::{Config, ServeSettings, global::Global};
use crate::handler::pool::private_socket;
use crate::job::entry::DEFAULT_MAX_PAYLOAD;
use crate::web::api;
use crate::{Error, Result};

/// The host keeps this process's stdin open for as long as it lives.
pub(super) fn when_gone(act: impl FnOnce() + Send + 'static) {
    std::thread::spawn(|| {
        _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        act();
    });
}

/// Serves the HTTP API on a private socket, whose path it prints. The host gives all the settings, so no file is read.
pub(super) async fn serve_api(global: &Global) -> Result<bool> {
    let options =
        ServeSettings::default().api(&Config::default().redis(global)?, DEFAULT_MAX_PAYLOAD)?;
    let options =
        options.ok_or_else(|| Error::invalid(format!("{} is not set", api::TOKEN_VARIABLE)))?;
    let failed =
        |error| Error::other(format!("cannot serve the API on a socket in TMPDIR: {error}"));
    let (_folder, path, listener) = private_socket().map_err(failed)?;
    let (is_gone, gone) = tokio::sync::oneshot::channel();
    when_gone(|| _ = is_gone.send(()));
    writeln!(std::io::stdout(), "{}", path.display()).map_err(failed)?;
    tokio::select! {
        served = axum::serve(listener, api::routes(options, 256)).into_future() => served.map_err(failed)?,
        _ = gone => {}
    }
    Ok(true)
}
