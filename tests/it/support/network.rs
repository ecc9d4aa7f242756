//! A network of its own for one test.

use std::process::Command;

use super::local::Local;
use super::{Rig, assert_has};

const INSIDE: &str = "TEST_HAS_OWN_NETWORK";

fn in_new_network(script: &str) -> Command {
    let mut command = Command::new("unshare");
    command.args(["--user", "--map-root-user", "--net", "sh", "-ec"]);
    command.arg(format!("ip link set lo up; {script}"));
    command
}

impl Rig {
    /// Chromium gives up the requests that it is connecting for whenever an address of the host changes, even on
    /// loopback. The containers of other tests cause such changes, and a page then lacks its stylesheet or its script.
    ///
    /// So this runs the calling test again in a new network, where it gets a rig. Here it gives `None` once that
    /// has passed. On a system that has no such networks, the test just goes on.
    pub async fn in_own_network() -> Option<Self> {
        let is_possible = || in_new_network("").output().is_ok_and(|done| done.status.success());
        if std::env::var_os(INSIDE).is_some() || !is_possible() {
            return Some(Self::on(Local::start(&[]).await.into()).await);
        }
        let mut test = in_new_network(r#"exec "$0" --exact "$1" --include-ignored"#);
        test.arg(std::env::current_exe().unwrap()).arg(std::thread::current().name().unwrap());
        let output = test.env(INSIDE, "1").output().unwrap();
        assert_has(String::from_utf8_lossy(&output.stdout), "ok. 1 passed");
        None
    }
}
