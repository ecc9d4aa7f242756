//! The container image. `scripts/test-image` builds it and runs these.

use std::process::Command;

use testcontainers::runners::AsyncRunner;
use testcontainers::{ContainerAsync, GenericImage, ImageExt};

use crate::support::process::{Exit, Process};
use crate::support::{Rig, assert_has, until};

fn image() -> String {
    std::env::var("ACKLINE_IMAGE").expect("ACKLINE_IMAGE names the image")
}

async fn docker(args: &[&str]) -> Exit {
    Process::spawn(Command::new("docker").args(args)).exit().await.ok()
}

async fn worker(rig: &Rig, script: &str) -> ContainerAsync<GenericImage> {
    let image = image();
    let (name, tag) = image.rsplit_once(':').unwrap();
    let request =
        GenericImage::new(name, tag).with_env_var("REDIS_URL", rig.server.url_for_containers());
    let request = request.with_readonly_rootfs(true).with_cap_drop("ALL");
    request
        .with_cmd(["worker", "--queue", "q", "--lease", "2s", "--", "sh", "-c", script])
        .start()
        .await
        .unwrap()
}

#[tokio::test]
#[ignore = "needs the image"]
async fn it_is_small_runs_as_nobody_special_and_has_ca_certificates() {
    let size: u64 = docker(&["image", "inspect", "--format", "{{.Size}}", &image()])
        .await
        .stdout
        .trim()
        .parse()
        .unwrap();
    // Without optimisation, the same code is about twice as large.
    let is_optimised = std::env::var_os("OPT_LEVEL").is_none_or(|level| level != "0");
    assert!(size <= if is_optimised { 40_000_000 } else { 80_000_000 }, "{size} bytes");
    let script = r#"id -u; grep -c 'BEGIN CERTIFICATE' "$SSL_CERT_FILE""#;
    let said =
        docker(&["run", "--rm", "--network", "none", "--entrypoint", "sh", &image(), "-c", script])
            .await
            .stdout;
    let numbers: Vec<u32> = said.lines().map(|line| line.parse().unwrap()).collect();
    assert!(numbers[0] == 65532 && numbers[1] > 50, "{said}");
    let refused = Process::spawn(Command::new("docker").args([
        "run",
        "--rm",
        "--network",
        "none",
        &image(),
        "worker",
    ]))
    .exit()
    .await;
    refused.failed(2, "no handler");
}

/// The other tests' binary also has the features that the dev-dependencies turn on. This one has not.
#[tokio::test]
#[ignore = "needs the image"]
async fn it_checks_a_config_file_and_hides_its_secrets() {
    let script = r#"echo "$0" >/dev/shm/a.toml && ackline --config /dev/shm/a.toml config check"#;
    let config = r#"handlers.a.exec = ["cat", "X-Api-Key: hunter2222"]"#;
    let run = ["run", "--rm", "--network", "none", "--entrypoint", "sh", &image(), "-c"];
    let said = docker(&[&run[..], &[script, config]].concat()).await.stdout;
    assert!(said.contains("X-Api-Key") && !said.contains("hunter2222"), "{said}");
}

#[tokio::test]
#[ignore = "needs the image"]
async fn one_container_is_stopped_and_one_is_killed_and_nothing_is_lost() {
    let rig = Rig::start().await;
    rig.xadd_numbered(1000).await;
    let script = "sleep 0.3; cat";
    let (stopped, killed) = (worker(&rig, script).await, worker(&rig, script).await);
    rig.wait_running(32).await;
    stopped.stop_with_timeout(Some(60)).await.unwrap();
    assert_eq!(stopped.exit_code().await.unwrap(), Some(0));
    assert_has(String::from_utf8_lossy(&stopped.stderr_to_vec().await.unwrap()), "worker stopped");
    assert_eq!(rig.total("reclaimed").await, 0);

    docker(&["kill", killed.id()]).await;
    let _replacement = worker(&rig, "cat").await;
    for (number, outcome) in rig.audit_first_attempts().await.iter().enumerate() {
        assert_eq!(outcome["output"], number);
    }
    assert!(rig.total("reclaimed").await > 0);
}

#[tokio::test]
#[ignore = "needs the image"]
async fn as_the_first_process_it_reaps_orphans_even_those_that_left_their_group() {
    let rig = Rig::start().await;
    rig.xadd_numbered(20).await;
    let container = worker(&rig, "sleep 100 & setsid sleep 0.2 & sleep 0.1").await;
    rig.audit_first_attempts().await;
    // Ackline's two processes, and ps itself.
    until("no orphan to be left", async || {
        docker(&["exec", container.id(), "ps", "-o", "stat"]).await.stdout.lines().skip(1).count()
            == 3
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the image"]
async fn a_worker_that_is_cut_off_from_redis_loses_its_jobs_and_works_again_when_it_is_back() {
    let rig = Rig::start().await;
    rig.xadd_numbered(5).await;
    let cut_off =
        worker(&rig, r#"[ "$ACKLINE_JOB_TYPE" = later ] || sleep 300; echo container"#).await;
    rig.wait_running(5).await;
    docker(&["network", "disconnect", "bridge", cut_off.id()]).await;
    let heir = rig.worker("--lease 2s", "echo heir");
    assert!(rig.audit_first_attempts().await.iter().all(|outcome| outcome["output"] == "heir\n"));
    heir.terminate().await;

    docker(&["network", "connect", "bridge", cut_off.id()]).await;
    assert_eq!(rig.success(&rig.xadd(&[("type", "later")]).await, 1).await, "container\n");
    let log = async || {
        String::from_utf8_lossy(&cut_off.stderr_to_vec().await.unwrap()).matches("had lost").count()
    };
    until("it to stop what it lost", async || log().await == 5).await;
    rig.audit_first_attempts().await;
}
