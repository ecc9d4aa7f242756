//! Asks a URL whether the application behind it is ready.

use std::time::Duration;

use reqwest::{Client, Method, Request, Url};
use tokio_util::sync::CancellationToken;

use super::connection::Connection;
use super::{Template, transport};

const TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Probe {
    client: Client,
    url: Url,
}

impl Probe {
    pub fn new(url: &str) -> Result<Self, String> {
        let template = Template::try_from(url.to_owned())?;
        let url = template.fixed().and_then(|_| template.sample_url())?;
        let client = Connection { timeout: TIMEOUT, ..Connection::default() }.client(None);
        Ok(Self { client: client.map_err(|fault| fault.message)?, url })
    }

    /// Gives the reason unless the answer is 2xx.
    pub async fn ask(&self) -> Result<(), String> {
        let mut request = Request::new(Method::GET, self.url.clone());
        *request.timeout_mut() = Some(TIMEOUT);
        let reply = transport::send(&self.client, request, 4096, &CancellationToken::new())
            .await
            .map_err(|failure| failure.message)?;
        if reply.status.is_success() { Ok(()) } else { Err(reply.describe()) }
    }
}
