//! What KEDA makes of a ScaledObject. KEDA ignores a trigger key that is misspelt, so this refuses one.

use serde_json::Value;

use super::formula::{Values, evaluate};
use crate::support::Rig;
use crate::support::install::Install;
use crate::support::web::Web;

/// The spec of a ScaledObject.
pub struct Autoscaler(pub Value);

impl Autoscaler {
    pub fn of(install: &Install) -> Self {
        Self(install.all("ScaledObject")[0]["spec"].clone())
    }

    pub fn of_chart(values: &str) -> Self {
        Self::of(&Install::chart(["jobs", "--set=keda.enabled=true", "--set", values]).unwrap())
    }

    pub fn triggers(&self) -> impl Iterator<Item = (&str, &Value)> {
        let triggers = self.0["triggers"].as_array().unwrap().iter();
        triggers.map(|trigger| (trigger["name"].as_str().unwrap(), trigger))
    }

    /// The pods that it asks for when these triggers have these values, and the others 0.
    pub fn pods_at(&self, values: &[(&str, u64)]) -> u64 {
        let mut all = self.at_rest();
        for (name, value) in values {
            *all.get_mut(*name).expect(name) = Some(*value as f64);
        }
        self.pods_for(&all)
    }

    /// The pods that it asks for when one trigger has no value, and the others 0.
    pub fn pods_without(&self, name: &str) -> u64 {
        let mut all = self.at_rest();
        *all.get_mut(name).expect(name) = None;
        self.pods_for(&all)
    }

    fn at_rest(&self) -> Values<'_> {
        self.triggers().map(|(name, _)| (name, Some(0.0))).collect()
    }

    fn pods_for(&self, values: &Values) -> u64 {
        let text = |key: &str| self.0["advanced"]["scalingModifiers"][key].as_str().unwrap();
        let slots: f64 = text("target").parse().unwrap();
        (evaluate(text("formula"), values) / slots).ceil() as u64
    }

    /// The pods that it asks for after one poll.
    pub async fn pods(&self, rig: &Rig, serve: &Web) -> u64 {
        let mut values = Vec::new();
        for (name, trigger) in self.triggers() {
            let value = match redis_command(trigger) {
                Some(words) if words[0] == "XPENDING" => {
                    let (count, ..): (u64, redis::Value, redis::Value, redis::Value) =
                        rig.redis(words).await;
                    count
                }
                Some(words) => rig.redis(words).await,
                None => {
                    let text = |key: &str| trigger["metadata"][key].as_str().unwrap();
                    let path = text("url").split_once(":8080").unwrap().1;
                    let body: Value = serde_json::from_str(&serve.get(path).await.1).unwrap();
                    body[text("valueLocation")].as_u64().unwrap()
                }
            };
            values.push((name, value));
        }
        self.pods_at(&values)
    }
}

/// The command that gives a trigger's value, or none if the trigger asks `serve`.
pub fn redis_command(trigger: &Value) -> Option<Vec<&str>> {
    const SERVER: [&str; 6] =
        ["address", "addresses", "databaseIndex", "enableTLS", "sentinelMaster", "unsafeSsl"];
    let kind = trigger["type"].as_str().unwrap().replace("-cluster", "").replace("-sentinel", "");
    let metadata = &trigger["metadata"];
    let keys = metadata.as_object().unwrap().keys().map(String::as_str);
    let mut keys = Vec::from_iter(keys.filter(|key| !SERVER.contains(key)));
    keys.sort_unstable();
    let text = |key: &str| metadata[key].as_str().unwrap();
    match (kind.as_str(), &keys[..]) {
        ("redis-streams", ["consumerGroup", "stream"]) => {
            Some(vec!["XPENDING", text("stream"), text("consumerGroup")])
        }
        ("redis-streams", ["stream"]) => Some(vec!["XLEN", text("stream")]),
        // KEDA picks the command by the key's type.
        ("redis", ["listName"]) => Some(vec!["SCARD", text("listName")]),
        ("metrics-api", ["targetValue", "url", "valueLocation"]) => None,
        _ => panic!("unexpected trigger: {trigger}"),
    }
}
