//! Processes that end with their owner. The package in `bench/` uses this file too.

use std::path::Path;
use std::process::{Child, Command, Stdio};

pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

impl Process {
    /// A Redis without persistence on loopback, and its port. It does not answer at once.
    pub fn redis(program: &Path, folder: &Path, options: &[&str]) -> (Self, u16) {
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut server = Command::new(program);
        server
            .args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""])
            .args(options);
        (Self(server.current_dir(folder).stdout(Stdio::null()).spawn().unwrap()), port)
    }

    /// The most memory that it has had resident.
    pub fn peak_mb(&self) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        peak.trim_end_matches("kB").trim().parse::<f64>().unwrap() * 1024.0 / 1e6
    }
}
