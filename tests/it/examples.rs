//! The examples, run as their comments say.
//!
//! `scripts/test` installs the other languages. One that is missing is passed over, unless
//! `ACKLINE_TEST_NEED_TOOLS` is set, as it is in CI.

use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::support::process::Process;
use crate::support::{Rig, assert_has};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");
/// Where Debian puts the clients.
const LIBRARY_PATHS: [(&str, &str); 3] =
    [("NODE_PATH", "/usr/share/nodejs"), ("GOPATH", "/usr/share/gocode"), ("GO111MODULE", "off")];

fn hello_worker(rig: &Rig) -> Process {
    let hello = PathBuf::from(env!("CARGO_BIN_EXE_ackline")).with_file_name("examples/hello");
    assert!(hello.exists(), "run cargo build --examples first, or cargo test without --test");
    Process::spawn(rig.program(hello).args(["worker", "--queue", "emails"]))
}

/// The first of `programs` that can run `probe`.
fn find(programs: &[&'static str], probe: &[&str]) -> Option<&'static str> {
    let works = |program: &&str| {
        Command::new(program)
            .args(probe)
            .envs(LIBRARY_PATHS)
            .output()
            .is_ok_and(|run| run.status.success())
    };
    let found = programs.iter().copied().find(works);
    assert!(
        found.is_some() || !crate::support::tools_are_required(),
        "{programs:?} cannot run {probe:?}"
    );
    found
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
    assert!(include_str!("../../examples/hello.rs").lines().count() <= 25);
}

#[tokio::test]
async fn each_producer_enqueues_and_waits_with_a_plain_redis_client() {
    let rig = Rig::start().await;
    let _worker = hello_worker(&rig);
    for (program, args, file) in [
        (find(&["redis-cli"], &["--version"]).map(|_| "sh"), &[][..], "producer.sh"),
        (find(&["python3", "/usr/bin/python3"], &["-c", "import redis"]), &[], "producer.py"),
        (find(&["node"], &["-e", "require('redis')"]), &[], "producer.js"),
        (find(&["php"], &["-r", "new Redis();"]), &[], "producer.php"),
        (find(&["go"], &["list", "github.com/gomodule/redigo/redis"]), &["run"], "producer.go"),
    ] {
        let Some(program) = program else { continue };
        let mut command = rig.program(program);
        command.args(args).arg(format!("{EXAMPLES}/producers/{file}")).envs(LIBRARY_PATHS);
        assert_eq!(
            Process::spawn(&mut command).exit().await.ok().json()["output"],
            "Hello, ada@example.com!",
            "{file}"
        );
    }
}

#[tokio::test]
async fn each_exec_handler_greets_and_refuses_a_bad_payload_for_good() {
    for (program, file) in [
        (find(&["python3"], &["--version"]), "welcome.py"),
        (find(&["php"], &["--version"]), "welcome.php"),
    ] {
        let Some(program) = program else { continue };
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
