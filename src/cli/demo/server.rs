//! A private Redis that keeps nothing and ends with the demo.

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::{Client, Error, Result};

const FIND_REDIS: &str = include_str!("../../../scripts/find-redis");
const START_LIMIT: Duration = Duration::from_secs(30);

pub(super) struct Server {
    pub url: String,
    process: Child,
    container: Option<String>,
    _folder: tempfile::TempDir,
}

impl Server {
    pub fn start() -> Result<Self> {
        let failed = |error: std::io::Error| {
            Error::other(format!("cannot start a Redis for the demo: {error}"))
        };
        let found = Command::new("/bin/sh")
            .args(["-c", FIND_REDIS])
            .stderr(Stdio::inherit())
            .stdin(Stdio::inherit())
            .output();
        let found = String::from_utf8_lossy(&found.map_err(failed)?.stdout).into_owned();
        let folder = tempfile::tempdir().map_err(failed)?;
        let port = std::net::TcpListener::bind("127.0.0.1:0")
            .and_then(|free| free.local_addr())
            .map_err(failed)?
            .port();
        // The password also makes sure that the demo talks to no server but its own.
        let password = format!("{:032x}", fastrand::u128(..));
        let (mut command, container) = match found.trim().split_once(' ') {
            Some(("program", path)) => {
                let mut command = Command::new(path);
                command.args(["--bind", "127.0.0.1", "--port", &port.to_string()]);
                (command, None)
            }
            Some(("docker", image)) => {
                let (mut command, name) =
                    (Command::new("docker"), format!("ackline-demo-{:016x}", fastrand::u64(..)));
                command.args([
                    "run",
                    "--rm",
                    "--name",
                    &name,
                    "--publish",
                    &format!("127.0.0.1:{port}:6379"),
                    image,
                    "redis-server",
                ]);
                (command, Some(name))
            }
            _ => return Err(Error::other("the demo needs Redis 7 or later, or Docker")),
        };
        command.args(["--save", "", "--requirepass", &password]).current_dir(&folder);
        let process = command.stdin(Stdio::null()).stdout(Stdio::null()).spawn().map_err(failed)?;
        Ok(Self {
            url: format!("redis://:{password}@127.0.0.1:{port}"),
            process,
            container,
            _folder: folder,
        })
    }

    pub async fn connect(&mut self) -> Result<Client> {
        let started = std::time::Instant::now();
        loop {
            match Client::connect(self.url.as_str()).await {
                Err(error) if error.is_transient() && started.elapsed() < START_LIMIT => {}
                other => return other,
            }
            if let Ok(Some(status)) = self.process.try_wait() {
                return Err(Error::other(format!("the demo's Redis ended at once, with {status}")));
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(name) = &self.container {
            _ = Command::new("docker").args(["rm", "--force", "--volumes", name]).output();
        }
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
