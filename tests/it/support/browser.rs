//! The dashboard in Chromium.

use std::process::Command;

use fantoccini::key::Key;
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};

use super::process::Process;
use super::web::Web;
use super::{Rig, eventually, until};

pub struct Browser {
    pub client: Client,
    pub web: Web,
    _driver: Process,
}

impl Browser {
    pub async fn open(rig: &Rig, flags: &[&str]) -> Self {
        let driver = Process::spawn(
            Command::new("chromedriver").arg("--port=0").env("TMPDIR", rig.path("")),
        );
        let port: u16 = eventually("chromedriver to listen", async || {
            driver.stdout().split_once("successfully on port ")?.1.split_once('.')?.0.parse().ok()
        })
        .await;
        // Over a pipe, Chromium ends with its driver. It resolves no names, so it reaches only loopback.
        let fixed = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--remote-debugging-pipe",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        let options = json!({ "goog:chromeOptions": { "args": ([&fixed, flags].concat()) } });
        let mut builder = ClientBuilder::new(HttpConnector::new());
        let client = builder
            .capabilities(options.as_object().unwrap().clone())
            .connect(&format!("http://127.0.0.1:{port}"))
            .await
            .unwrap();
        Self { client, web: Web::serve(rig, "").await, _driver: driver }
    }

    pub async fn go(&self, path: &str) {
        self.client.goto(&format!("{}{path}", self.web.url)).await.unwrap();
    }

    pub async fn value(&self, expression: &str) -> Value {
        self.client.execute(&format!("return {expression}"), vec![]).await.unwrap_or_default()
    }

    pub async fn sees(&self, text: &str) {
        until(&format!("{text:?} on the page"), async || {
            self.value("document.body.innerText")
                .await
                .as_str()
                .is_some_and(|page| page.contains(text))
        })
        .await;
    }

    /// Tries again if the page was refreshed between finding the element and using it.
    pub async fn keys(&self, path: &str, keys: &str) {
        until(path, async || match self.client.find(Locator::XPath(path)).await {
            Ok(element) => element.send_keys(keys).await.is_ok(),
            Err(_) => false,
        })
        .await;
    }

    /// Uses a link or a button by the keyboard, and waits for what the next page says.
    pub async fn press(&self, label: &str, then: &str) {
        self.keys(
            &format!(
                "//main//*[self::a or self::button][starts-with(normalize-space(), '{label}')]"
            ),
            &Key::Enter,
        )
        .await;
        self.sees(then).await;
    }
}
