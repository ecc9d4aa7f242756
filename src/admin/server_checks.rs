//! What Redis's settings mean for the jobs in it.

use super::Finding;
use crate::job::text::thousands;
use crate::store::server::ServerInfo;

impl ServerInfo {
    pub(crate) fn eviction(&self) -> Finding {
        let policy = &self.eviction_policy;
        if policy == "noeviction" || self.max_memory.is_none() {
            return Finding::ok("eviction", "Redis evicts nothing.");
        }
        let all = policy.starts_with("allkeys");
        let message = format!(
            "Redis has maxmemory-policy {policy}, and deletes {} when it is full.",
            if all { "whole queues" } else { "results" }
        );
        Finding::warning("eviction", message, "Set it to noeviction.").grave_if(all)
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
            _ => Finding::ok("persistence", "Redis keeps an AOF."),
        }
    }

    pub(super) fn memory(&self) -> Finding {
        let mib = |bytes: u64| thousands(bytes.div_ceil(1 << 20));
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
