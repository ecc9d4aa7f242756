//! Finds what is wrong with a Redis and its queues, and says how to mend it.

use std::time::{Duration, Instant};

use super::queue_checks::{
    LATELY, clock_step, failure_rate, no_workers, overdue, paused_types, throttling, trimming,
};
use super::{Admin, Finding};
use crate::error::{Error, ErrorKind, Result};
use crate::format::text::jobs;
use crate::job::name::Queue;
use crate::store::connection::router::Topology;
use crate::store::connection::server::ServerInfo;
use crate::store::migrations::LATEST;
use crate::store::queues::discover::Sighting;
use crate::store::stats::StatsBy;

const SCAN_TIME: Duration = Duration::from_secs(15);
const MAX_NEAR_MISSES: usize = 100;

impl Admin {
    /// What Redis says of itself.
    pub async fn server_info(&self) -> Result<ServerInfo> {
        self.store.server_info().await
    }

    /// Those that answer.
    #[cfg(feature = "cli")]
    pub(crate) async fn primaries(&self) -> Vec<ServerInfo> {
        self.store.primaries_info().await.into_iter().flatten().flatten().collect()
    }

    /// Checks Redis and every queue. It changes nothing, and a failure is one of its findings.
    ///
    /// It goes through Redis's keys for up to 30 seconds, to find near misses and queues that only
    /// producers know of.
    pub async fn doctor(&self) -> Vec<Finding> {
        self.examine(true).await
    }

    /// [`Admin::doctor`] without going through the keys.
    pub async fn quick_doctor(&self) -> Vec<Finding> {
        self.examine(false).await
    }

    async fn examine(&self, scan: bool) -> Vec<Finding> {
        let checked = async {
            self.store.check_server().await?;
            self.store.check_commands().await
        };
        match checked.await {
            Err(error) if error.kind() == ErrorKind::Incompatible => {
                return vec![Finding::failure(
                    "version",
                    &error,
                    "Upgrade Redis, or use another server.",
                )];
            }
            Err(error) => {
                return vec![Finding::failure(
                    "connection",
                    &error,
                    "Check that Redis is up, and the address and password in --redis or REDIS_URL.",
                )];
            }
            Ok(()) => {}
        }
        let mut findings = self.servers().await;
        findings.extend(self.shards().await);
        findings.extend([self.rights().await, self.layout().await]);
        let mut queues = self.store.queues().await.unwrap_or_default();
        let keys = if scan { self.strays(&mut queues).await } else { Vec::new() };
        findings.extend(self.examine_queues(&queues).await);
        findings.extend(self.examine_outboxes().await);
        findings.extend(keys);
        if scan && !findings.iter().any(|finding| finding.check == "keys") {
            findings.push(Finding::ok("keys", "No Redis key looks like a misspelt queue."));
        }
        findings
    }

    async fn servers(&self) -> Vec<Finding> {
        let servers = self.store.primaries_info().await.unwrap_or_else(|error| vec![Err(error)]);
        let examine = |server: &Result<ServerInfo>| match server {
            Ok(server) => server.findings(servers.len() > 1),
            Err(error) if error.is_transient() => {
                vec![Finding::failure("connection", error, "Check that every primary is up.")]
            }
            Err(error) => vec![Finding::warning(
                "version",
                format!("Version, eviction, persistence and memory are unchecked: {error}."),
                "Allow the Redis user +info.",
            )],
        };
        servers.iter().flat_map(examine).collect()
    }

    async fn shards(&self) -> Option<Finding> {
        let fact = match self.store.topology().await.ok()? {
            Topology::OneShard => return None,
            Topology::Sharded => "Redis has several shards",
            Topology::Unknown => "Whether Redis has several shards is unknown",
        };
        Some(Finding::ok("shards", format!("{fact}, so jobs for other queues go through a relay.")))
    }

    async fn rights(&self) -> Finding {
        let checked = async { self.store.missing_rights(&Queue::new("doctor")?).await };
        match checked.await {
            Ok(missing) if missing.is_empty() => {
                Finding::ok("rights", "The Redis user has every permission that workers need.")
            }
            Ok(missing) => Finding::problem(
                "rights",
                format!("The Redis user may not run {}.", missing.join(", ")),
                format!("ACL SETUSER NAME +{}", missing.join(" +")),
            ),
            Err(error) => Finding::failure(
                "rights",
                &error,
                "Give the user the minimal ACL in docs/redis.md.",
            ),
        }
    }

    async fn layout(&self) -> Finding {
        match self.store.check_layout().await {
            Ok(0) => Finding::ok(
                "layout",
                format!("No worker has used the prefix {} here yet.", self.store.keys.global("")),
            ),
            Ok(version) if version < LATEST => Finding::warning(
                "layout",
                format!("The data format is at version {version} of {LATEST}."),
                "Run `ackline migrate`.",
            ),
            Ok(version) => {
                Finding::ok("layout", format!("The data format is at version {version}."))
            }
            Err(error) if error.kind() == ErrorKind::Incompatible => {
                Finding::failure("layout", &error, "Upgrade Ackline.")
            }
            Err(error) => Finding::failure("layout", &error, "Fix the ACL first."),
        }
    }

    async fn examine_queues(&self, queues: &[Queue]) -> Vec<Finding> {
        let mut findings = Vec::new();
        for queue in queues {
            let read = async {
                Ok::<_, Error>((
                    self.queue(queue.as_str()).await?,
                    self.store.trimmed(queue).await?,
                    self.store.clock_step(queue).await?,
                    self.stats(queue.as_str(), StatsBy::Type, LATELY, None).await?,
                ))
            };
            match read.await {
                Ok((info, trimmed, step, stats)) => findings.extend(
                    [
                        no_workers(&info),
                        overdue(&info),
                        trimming(&info, trimmed),
                        clock_step(&info, step),
                        failure_rate(&info, &stats),
                        throttling(&info),
                        paused_types(&info),
                    ]
                    .into_iter()
                    .flatten(),
                ),
                Err(error) if error.kind() == ErrorKind::Incompatible => {
                    findings.push(Finding::failure(
                        "keys",
                        &error,
                        "Make the producer use XADD, and rename or delete that key.",
                    ))
                }
                Err(error) => {
                    return vec![Finding::failure("workers", &error, "Fix that, and check again.")];
                }
            }
        }
        for (check, message) in [
            ("workers", "Every queue with work has a worker."),
            ("promotion", "No job or schedule is overdue."),
            ("failures", "No type has a high failure rate."),
            ("throttling", "No queue is throttled."),
            ("trimming", "No stream was trimmed in the last day."),
        ] {
            if !findings.iter().any(|finding| finding.check == check) {
                findings.push(Finding::ok(check, message));
            }
        }
        findings
    }

    /// Adds to `queues` those that only producers know of.
    async fn strays(&self, queues: &mut Vec<Queue>) -> Vec<Finding> {
        let mut findings = Vec::new();
        for mut seen in [Sighting::default(), Sighting::of_lists()] {
            let started = Instant::now();
            let unfinished = loop {
                match self.store.sight(&mut seen).await {
                    Ok(true)
                        if started.elapsed() < SCAN_TIME
                            && seen.near_misses.len() < MAX_NEAR_MISSES => {}
                    Ok(more) => break more.then(|| "there are too many".to_owned()),
                    Err(error) => break Some(error.to_string()),
                }
            };
            queues.extend(seen.queues);
            findings.extend(
                seen.near_misses.iter().map(|(key, entries)| self.near_miss(key, *entries)),
            );
            if let Some(why) = unfinished {
                findings.push(Finding::warning("keys", format!("Not all keys were looked at: {why}."), "Allow the Redis user +scan. `ackline serve` goes through any number of keys, and logs near misses."));
                break;
            }
        }
        queues.sort_unstable();
        queues.dedup();

        findings
    }

    pub(crate) fn near_miss(&self, key: &str, entries: u64) -> Finding {
        let fix = format!(
            "Make the producer XADD to {}, with the braces and nothing before it. Then add those jobs again.",
            self.store.keys.global("{QUEUE}")
        );
        Finding::problem(
            "keys",
            format!("The stream {key:?} holds {} that no worker will read.", jobs(entries)),
            fix,
        )
    }
}
