//! The examples, run as their comments say.

use std::path::PathBuf;

use serde_json::json;

use crate::support::process::Process;
use crate::support::{Rig, assert_has, eventually, until};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");
/// Where Debian puts the clients.
const LIBRARY_PATHS: [(&str, &str); 3] =
    [("NODE_PATH", "/usr/share/nodejs"), ("GOPATH", "/usr/share/gocode"), ("GO111MODULE", "off")];

fn example(name: &str) -> PathBuf {
    let path = PathBuf::from(env!("CARGO_BIN_EXE_ackline")).with_file_name("examples").join(name);
    assert!(path.exists(), "run cargo build --examples first, or cargo test without --test");
    path
}

fn hello_worker(rig: &Rig) -> Process {
    Process::spawn(rig.program(example("hello")).args(["worker", "--queue", "emails"]))
}

#[tokio::test]
async fn hello_world_greets_and_has_the_whole_command_line() {
    let rig = Rig::start().await;
    let worker = hello_worker(&rig);
    let id: String =
        rig.redis(&["XADD", "ackline:{emails}", "*", "type", "welcome", "to", "Ada"]).await;
    assert_eq!(
        rig.run(&format!("job wait emails {id} --json")).await.ok().json()["output"],
        "Hello, Ada!"
    );
    worker.terminate().await;
    assert!(include_str!("../../../examples/hello.rs").lines().count() <= 25);
}

#[test_with::no_env(ACKLINE_TEST_LACKS_LANGUAGES)]
#[tokio::test]
async fn each_producer_enqueues_and_waits_with_a_plain_redis_client() {
    let rig = Rig::start().await;
    let _worker = hello_worker(&rig);
    for (program, args, file) in [
        ("sh", &[][..], "producer.sh"),
        ("/usr/bin/python3", &[], "producer.py"),
        ("node", &[], "producer.js"),
        ("php", &[], "producer.php"),
        ("go", &["run"], "producer.go"),
    ] {
        let mut command = rig.program(program);
        command.args(args).arg(format!("{EXAMPLES}/producers/{file}")).envs(LIBRARY_PATHS);
        assert_eq!(
            Process::spawn(&mut command).exit().await.ok().json()["output"],
            "Hello, ada@example.com!",
            "{file}"
        );
    }
}

#[test_with::no_env(ACKLINE_TEST_LACKS_LANGUAGES)]
#[tokio::test]
async fn each_exec_handler_greets_and_refuses_a_bad_payload_for_good() {
    for (program, file) in [("python3", "welcome.py"), ("php", "welcome.php")] {
        let rig = Rig::start().await;
        let _worker = Process::spawn(
            rig.ackline("worker --queue q --")
                .arg(program)
                .arg(format!("{EXAMPLES}/handlers/{file}")),
        );
        assert_eq!(
            rig.success(&rig.xadd(&[("to", "Ada")]).await, 1).await,
            json!({"greeting": "Hello, Ada!", "attempt": 1})
        );
        assert_has(
            rig.death(&rig.xadd(&[("payload", "[")]).await).await,
            "exit status 65: the payload has no address",
        );
    }
}

#[tokio::test]
async fn the_service_ships_an_order_that_is_approved_after_a_restart() {
    let rig = Rig::start().await;
    let start = async || {
        let mut command = rig.program(example("service"));
        command.env("LISTEN", "127.0.0.1:0");
        let service = Process::spawn(&mut command);
        let address = eventually("the service to listen", async || {
            Some(service.stdout().strip_prefix("Listening on ")?.strip_suffix('\n')?.to_owned())
        });
        let url = format!("http://{}", address.await);
        (service, url)
    };
    #[allow(deprecated, reason = "the provider that the worker uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let get = async |url: String| http.get(url).send().await.unwrap().text().await.unwrap();

    let (service, url) = start().await;
    assert_eq!(get(format!("{url}/quote/3")).await, "750");
    assert_has(get(format!("{url}/quote/4000000000")).await, "is dead: that is too many items");
    let order = http.put(format!("{url}/orders/42")).header("content-type", "application/json");
    assert_eq!(order.body(r#"{"items": 3}"#).send().await.unwrap().status(), 202);
    until("the order", async || get(format!("{url}/orders/42")).await == "placed").await;
    service.terminate().await;

    let (service, url) = start().await;
    http.post(format!("{url}/orders/42/approve")).send().await.unwrap();
    assert_eq!(rig.run("job wait shop 42 --json").await.ok().json()["output"], "shipped");
    assert_eq!(rig.redis::<Vec<String>>(&["SMEMBERS", "shop:approved"]).await, ["42"]);
    assert_has(rig.run("schedule list --json").await.ok().json().to_string(), "sum_sales");
    let sales = rig.run("enqueue shop {} --type sum_sales --wait --json").await.ok().json();
    assert_eq!(sales["output"], 750);
    service.terminate().await;
}
