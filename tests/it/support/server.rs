//! A Redis for one test: a container where Docker answers, and a process elsewhere.

use std::collections::HashMap;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use testcontainers::bollard::models::PortBinding;
use testcontainers::core::{IntoContainerPort, WaitFor};
use testcontainers::runners::AsyncRunner;
use testcontainers::{ContainerAsync, GenericImage, ImageExt};

use super::until;

/// "docker IMAGE" or "program PATH".
static SOURCE: LazyLock<String> = LazyLock::new(|| {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/test-redis");
    let output =
        Command::new(script).stderr(Stdio::inherit()).output().expect("running scripts/test-redis");
    let source = String::from_utf8(output.stdout).unwrap().trim().to_owned();
    assert!(output.status.success(), "scripts/test-redis found no Redis");
    let required = std::env::var_os("ACKLINE_TEST_NEED_DOCKER").is_some();
    assert!(!required || source.starts_with("docker "), "Docker is required, but got: {source}");
    source
});

pub struct Server {
    pub port: u16,
    running: Running,
}

enum Running {
    Container(Box<ContainerAsync<GenericImage>>),
    Process(
        Child,
        #[expect(dead_code, reason = "dropping it removes the folder")] tempfile::TempDir,
    ),
}

impl Server {
    pub async fn start(options: &[&str]) -> Self {
        let options = [&["--save", "", "--protected-mode", "no"], options].concat();
        match SOURCE.split_once(' ') {
            Some(("docker", image)) => Self::container(image, &options).await,
            Some((_, program)) => Self::process(program, &options).await,
            None => panic!("scripts/test-redis printed {:?}", *SOURCE),
        }
    }

    /// The address at which other containers reach it.
    pub fn url_for_containers(&self) -> String {
        let Running::Container(container) = &self.running else { panic!("this test needs Docker") };
        let network = [
            "inspect",
            "--format",
            "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}",
            container.id(),
        ];
        let address = Command::new("docker").args(network).output().unwrap().stdout;
        format!("redis://{}:6379", String::from_utf8(address).unwrap().trim())
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    async fn container(image: &str, options: &[&str]) -> Self {
        let (name, tag) = image
            .rsplit_once(':')
            .filter(|(_, tag)| !tag.contains('/'))
            .unwrap_or((image, "latest"));
        let container = GenericImage::new(name, tag)
            .with_exposed_port(6379.tcp())
            .with_wait_for(WaitFor::message_on_stdout("Ready to accept connections"))
            .with_cmd([&["redis-server"], options].concat())
            .with_host_config_modifier(|host| {
                let loopback = PortBinding { host_ip: Some("127.0.0.1".into()), host_port: None };
                host.publish_all_ports = Some(false);
                host.port_bindings =
                    Some(HashMap::from([("6379/tcp".into(), Some(vec![loopback]))]));
            })
            .start()
            .await
            .expect("starting a Redis container");
        Self {
            port: container.get_host_port_ipv4(6379).await.unwrap(),
            running: Running::Container(container.into()),
        }
    }

    async fn process(program: &str, options: &[&str]) -> Self {
        // Another test can take the port between choosing it and binding it. Then the server exits.
        for _ in 0..5 {
            let (port, folder) = (free_port(), tempfile::tempdir().unwrap());
            let log = folder.path().join("log");
            let mut command = Command::new(program);
            command
                .args(["--bind", "127.0.0.1", "--port", &port.to_string()])
                .args(options)
                .current_dir(&folder);
            let mut child = command.stdout(std::fs::File::create(&log).unwrap()).spawn().unwrap();
            let ready =
                || std::fs::read_to_string(&log).unwrap().contains("Ready to accept connections");
            until("Redis to start", async || ready() || child.try_wait().unwrap().is_some()).await;
            if ready() {
                return Self { port, running: Running::Process(child, folder) };
            }
            child.wait().unwrap();
        }
        panic!("{program} does not start");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Running::Process(child, _) = &mut self.running {
            _ = child.kill();
            _ = child.wait();
        }
    }
}

fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
