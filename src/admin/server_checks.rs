//! What Redis's settings mean for the jobs in it.

use super::Finding;
use crate::format::text::thousands;
use crate::store::connection::server::ServerInfo;

fn unknown(check: &'static str, what: &str, wanted: &str) -> Finding {
    let message = format!("{what} is unknown, because this Redis leaves it out of INFO.");
    Finding::warning(check, message, format!("Check in your provider's settings that {wanted}."))
}

impl ServerInfo {
    /// With `is_one_of_several`, each finding names the server.
    pub(super) fn findings(&self, is_one_of_several: bool) -> Vec<Finding> {
        if self.is_replica {
            let message = format!("{} is a replica.", self.address);
            return vec![Finding::problem("connection", message, "Use the primary's address.")];
        }
        let name = |finding: Finding| match is_one_of_several {
            true => {
                Finding { message: format!("{}: {}", self.address, finding.message), ..finding }
            }
            false => finding,
        };
        vec![self.version(), name(self.eviction()), name(self.persistence()), name(self.memory())]
    }

    fn version(&self) -> Finding {
        match self.knows("redis_version") {
            true => Finding::ok("version", format!("{} at {}.", self.version, self.address)),
            false => unknown(
                "version",
                &format!("The version at {}", self.address),
                "it is 7.0 or later",
            ),
        }
    }

    pub(crate) fn eviction(&self) -> Finding {
        let policy = &self.eviction_policy;
        if policy == "noeviction" || (self.max_memory.is_none() && self.knows("maxmemory")) {
            return Finding::ok("eviction", "Redis evicts nothing.");
        } else if !self.knows("maxmemory_policy") {
            return unknown("eviction", "The eviction policy", "it is noeviction");
        }
        let all = self.evicts_jobs();
        let message = format!(
            "Redis has maxmemory-policy {policy}, and deletes {} when it is full.",
            if all { "whole queues" } else { "results" }
        );
        let fix = match all {
            true => "Set it to noeviction. Until then, workers start only with --allow-eviction.",
            false => {
                "Set it to noeviction. Where that cannot be changed, as on ElastiCache Serverless, keep the data well below the storage limit."
            }
        };
        Finding::warning("eviction", message, fix).grave_if(all)
    }

    pub(crate) fn persistence(&self) -> Finding {
        match (self.save_failing, self.aof) {
            (true, _) => Finding::problem(
                "persistence",
                "Redis's last write to disk failed.",
                "Make room on its disk, and read its log.",
            ),
            (_, false) => Finding::warning(
                "persistence",
                "Redis has no AOF, so its crash loses every job since its last snapshot.",
                "Set appendonly yes.",
            ),
            _ if !self.knows("aof_enabled") => {
                unknown("persistence", "Persistence", "every write is kept on disk or on a replica")
            }
            _ => Finding::ok("persistence", "Redis keeps an AOF."),
        }
    }

    pub(super) fn memory(&self) -> Finding {
        let mib = |bytes: u64| thousands(bytes.div_ceil(1 << 20));
        if !self.knows("used_memory") || !self.knows("maxmemory") {
            return unknown("memory", "How much memory is left", "there is room");
        }
        let Some(max) = self.max_memory else {
            return Finding::ok(
                "memory",
                format!("Redis uses {} MiB, and has no maxmemory.", mib(self.used_memory)),
            );
        };
        let percent = self.used_memory * 100 / max;
        let message = format!("Redis uses {percent}% of its {} MiB.", mib(max));
        match percent {
            ..80 => Finding::ok("memory", message),
            _ => Finding::warning("memory", message, "At 100% it refuses new jobs. Raise maxmemory, add workers, shorten result_ttl, or purge dead jobs.").grave_if(percent >= 98),
        }
    }
}
