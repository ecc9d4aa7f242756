//! Short-lived tokens that read one job. They are signed and not stored, so every replica accepts them,
//! and they end with the token that made them.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use hmac::{Hmac, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::tokens::{Fingerprint, Grant, Tokens};
use crate::job::name::EntryId;

const PREFIX: &str = "job.";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct JobToken {
    signer: Fingerprint,
    pub queue: String,
    pub id: String,
    /// The id under which its job is stored, which differs for a conflict, and the job's entry id.
    pub job: (String, EntryId),
    /// In Unix milliseconds.
    pub expires_at: u64,
}

impl JobToken {
    pub fn new(
        signer: &Grant,
        queue: &str,
        id: &str,
        job: (String, EntryId),
        life_ms: u64,
    ) -> Self {
        Self {
            signer: signer.fingerprint(),
            queue: queue.to_owned(),
            id: id.to_owned(),
            job,
            expires_at: now() + life_ms,
        }
    }

    pub fn sign(&self, signer: &Grant) -> String {
        let claims =
            BASE64.encode(serde_json::to_vec(self).expect("claims are strings and numbers"));
        format!("{PREFIX}{claims}.{}", BASE64.encode(mac(signer, &claims).finalize().into_bytes()))
    }

    /// It may have expired.
    pub fn verify(text: &str, tokens: &Tokens) -> Option<(Self, Arc<Grant>)> {
        let (claims, signature) = text.strip_prefix(PREFIX)?.split_once('.')?;
        let token: Self = serde_json::from_slice(&BASE64.decode(claims).ok()?).ok()?;
        let signer = tokens.with_fingerprint(token.signer)?;
        mac(&signer, claims).verify_slice(&BASE64.decode(signature).ok()?).ok()?;
        Some((token, signer))
    }

    pub fn has_expired(&self) -> bool {
        now() >= self.expires_at
    }
}

fn mac(signer: &Grant, claims: &str) -> Hmac<Sha256> {
    Hmac::<Sha256>::new_from_slice(&signer.key)
        .expect("HMAC takes a key of any length")
        .chain_update(claims)
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}
