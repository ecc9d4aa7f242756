//! Signs requests by the Standard Webhooks scheme.

use std::time::SystemTime;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, Mac};
use serde::Deserialize;
use serde_json::Value;
use sha2::Sha256;

use super::template::Template;
use crate::job::key_record::{KeyRecord, signing_key};
use crate::job::verdict::Failure;
use crate::redact::hide;

const OF_RECORD: &str = "record.secrets";

/// One secret, or several while they are being rotated.
#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(inline, with = "Value", extend("type" = ["string", "array"]))]
pub(super) struct Signer(pub Vec<Template>);

impl TryFrom<Value> for Signer {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let secrets = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        let texts: Option<Vec<&str>> = secrets.iter().map(Value::as_str).collect();
        let texts = texts
            .filter(|texts| !texts.is_empty())
            .ok_or("expected a secret, or a list of them")?;
        texts.into_iter().map(|text| text.to_owned().try_into()).collect::<Result<_, _>>().map(Self)
    }
}

impl Signer {
    pub fn check(&self) -> Result<(), String> {
        for secret in self.0.iter().filter(|secret| !secret.is_just(OF_RECORD)) {
            let secret = secret.fixed()?;
            hide(secret.trim_start_matches("whsec_"));
            signing_key(&secret)?;
        }
        Ok(())
    }

    pub fn headers(
        &self,
        idempotency_key: &str,
        body: &[u8],
        record: Option<&KeyRecord>,
    ) -> Result<[(&'static str, String); 3], Failure> {
        let mut secrets = Vec::new();
        for secret in &self.0 {
            match record.filter(|_| secret.is_just(OF_RECORD)) {
                Some(record) => secrets.extend(record.secrets.iter().cloned()),
                None => secrets.push(secret.fixed()?),
            }
        }
        if secrets.is_empty() {
            return Err(Failure::permanent("the key's record has no signing secret"));
        }
        // The scheme joins what it signs with dots, so the id may hold none. No key holds a tilde.
        let id = idempotency_key.replace('.', "~");
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let sign = |secret: &String| {
            let mac =
                Hmac::<Sha256>::new_from_slice(&signing_key(secret)?).expect("any size will do");
            let mac = mac.chain_update(format!("{id}.{time}.")).chain_update(body).finalize();
            Ok(format!("v1,{}", BASE64_STANDARD.encode(mac.into_bytes())))
        };
        let signatures: Vec<String> = secrets.iter().map(sign).collect::<Result<_, &str>>()?;
        Ok([
            ("webhook-id", id),
            ("webhook-timestamp", time.to_string()),
            ("webhook-signature", signatures.join(" ")),
        ])
    }
}
