//! Signs requests by the Standard Webhooks scheme.

use std::time::SystemTime;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, Mac};
use sha2::Sha256;

use super::template::Template;
use crate::handler::redact::hide;

#[derive(Debug)]
pub(super) struct Signer(Template);

impl Signer {
    pub fn new(secret: Template) -> Result<Self, String> {
        let signer = Self(secret);
        hide(signer.0.fixed()?.trim_start_matches("whsec_"));
        signer.mac().map(|_| signer)
    }

    fn mac(&self) -> Result<Hmac<Sha256>, String> {
        let secret = self.0.fixed()?;
        let key = BASE64_STANDARD
            .decode(secret.strip_prefix("whsec_").unwrap_or(&secret))
            .ok()
            .filter(|key| !key.is_empty());
        let mac = key.and_then(|key| Hmac::new_from_slice(&key).ok());
        mac.ok_or_else(|| {
            "the signing secret must be base64, with or without whsec_ before it".to_owned()
        })
    }

    pub fn headers(
        &self,
        idempotency_key: &str,
        body: &[u8],
    ) -> Result<[(&'static str, String); 3], String> {
        // The scheme joins what it signs with dots, so the id may hold none. No key holds a tilde.
        let id = idempotency_key.replace('.', "~");
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let signature = self
            .mac()?
            .chain_update(format!("{id}.{time}."))
            .chain_update(body)
            .finalize()
            .into_bytes();
        Ok([
            ("webhook-id", id),
            ("webhook-timestamp", time.to_string()),
            ("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signature))),
        ])
    }
}
