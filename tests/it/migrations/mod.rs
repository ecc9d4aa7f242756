//! Data that a release has stored (`tests/fixtures/README.md`).

mod first_release;
mod interruptions;
mod layout_1;
mod versions;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::support::local::Local;

/// Puts each key of a fixture on the node that it belongs to, without its expiry unless that is far.
async fn restore(fixture: &str, nodes: &[Local]) {
    let path = format!("{}/tests/fixtures/{fixture}.json", env!("CARGO_MANIFEST_DIR"));
    let items: Vec<Vec<Value>> = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    for item in items {
        let (key, value) = (item[0].as_str().unwrap(), item[1].as_str().unwrap());
        let expiry = item.get(2).and_then(Value::as_u64).filter(|time| *time > 3_000_000_000_000);
        let command =
            ("RESTORE", key, expiry.unwrap_or(0), BASE64_STANDARD.decode(value).unwrap(), "ABSTTL");
        let mut is_restored = false;
        for node in nodes {
            is_restored = is_restored || node.try_call::<()>(&command).await.is_ok();
        }
        assert!(is_restored, "{key}");
    }
}
