"""Turns a seed into a scenario: a queue's settings and a list of steps, as plain JSON.

A step's `do` names a function in steps.py. Durations are in milliseconds.
"""

from dice import Dice
from new_jobs import KEYS, NewJobs

# A success makes duplicates of most later entries, so ids and batches change after so many steps.
STEPS_IN_A_ROUND = 14
# A setting is valid only beside the one that it needs.
NEEDS = {"burst": "rate", "per_key_burst": "per_key_rate", "block_on_dead": "ordered"}


def generate(seed, without=()):
    return Generator(seed, without).scenario()


class Generator(Dice):
    def __init__(self, seed, without):
        super().__init__(seed, without)
        self.jobs = NewJobs(self)

    def scenario(self):
        settings = self.settings()
        steps = [self.jobs.add()]
        for number in range(self.random.randint(20, 3 * STEPS_IN_A_ROUND)):
            self.jobs.round = 1 + number // STEPS_IN_A_ROUND
            steps.append(self.step())
            if self.uses("bulk", 0.1):
                size = self.pick(2, 3, 4)
                steps += [self.jobs.add() | {"via": "bulk"} for _ in range(size)]
            if self.uses("read_ahead", 0.08):
                steps += self.jobs.burst()
        return {
            "cluster": self.uses("cluster"),
            "workers": self.pick(1, 1, 1, 2),
            "concurrency": self.pick(1, 2, 4, 4),
            "on_dead": self.chance(0.5),
            "settings": settings,
            "steps": steps,
        }

    def settings(self):
        options = [
            ("ordered", 1, "ordered", True),
            ("limits", 0.5, "limit", self.pick(1, 2)),
            ("limits", 0.6, "per_key", self.pick(1, 2)),
            ("rates", 0.5, "rate", self.pick(10, 25)),
            ("rates", 0.6, "per_key_rate", self.pick(10, 25)),
            ("rates", 0.3, "burst", 3),
            ("rates", 0.3, "per_key_burst", 3),
            ("breaker", 0.8, "breaker", self.pick(1, 2)),
            ("breaker", 0.4, "disable_after", 20),
            ("priorities", 0.6, "priorities", True),
            ("keys", 0.4, "hold", self.pick("key", "key", "queue")),
        ]
        chosen = {
            name: value for need, odds, name, value in options if self.uses(need, odds)
        }
        for name, needed in NEEDS.items():
            if needed not in chosen:
                chosen.pop(name, None)
        if "ordered" in chosen:
            chosen.pop("per_key", None)
            chosen["block_on_dead"] = self.chance(0.3)
        return chosen

    def step(self):
        key, target = self.pick(*KEYS), self.target()
        scope = self.pick({}, {"key": key}) if self.uses("keys") else {}
        clear = {"running": self.chance(0.3), "twice": self.chance(0.4), **scope}
        if scope and self.chance(0.4):
            clear["before"] = self.pick(*self.jobs.tokens[-3:])
        dead = self.pick(scope, {"target": target})
        limit = self.pick("per_key", "rate", *([] if scope else ["limit"]))
        value = self.pick(10, 25) if limit == "rate" else self.pick(1, 2, 3)
        urgency = {"target": target, "priority": self.jobs.priority()}
        by_tag = {
            "action": self.pick("retry", "run_now", "cancel", "delete"),
            "token": self.pick(*self.jobs.tokens[-4:]),
        }
        menu = [
            (None, 14, "add", {}),
            (None, 6, "settle", {}),
            (None, 1, "pass_time", {"ms": self.pick(30, 100, 300)}),
            (None, 0.5, "audit", {}),
            ("gates", 2 * len(self.jobs.gated), "open_gate", {}),
            ("workflows", 2, "signal", {"id": self.jobs.id(), "via": self.jobs.via()}),
            ("cancels", 3, "cancel", {"target": target}),
            ("priorities", 2, "set_priority", urgency),
            ("clears", 1.5, "clear", clear),
            ("retries", 1, "retry", {"target": target}),
            ("retries", 0.7, "run_now", {"target": target}),
            ("retries", 2, "retry_dead", dead),
            ("retries", 2, "edit", {"token": self.jobs.doomed()}),
            ("retries", 0.5, "replay", {"key": key}),
            ("removals", 1, "delete", {"target": target}),
            ("removals", 1, "rerun", {"target": target}),
            ("removals", 0.7, "purge", dead),
            ("pauses", 2, "pause", scope),
            ("pauses", 3, "resume", scope),
            ("paused_types", 2, "pause_type", {}),
            ("paused_types", 1.5, "resume_type", {}),
            ("tags", 2, "on_tag", by_tag),
            ("limits", 1, "override", {"name": limit, "value": value, **scope}),
            ("limits", 0.4, "drop_overrides", scope),
            ("waits", 3, "wait", {"target": target}),
            ("tokens", 2, "token", {"target": target}),
            (
                "entry_tokens",
                3,
                "entry_token",
                {"token": self.pick(*self.jobs.tokens[-3:])},
            ),
            ("shows", 3, "show", {"target": target}),
            ("kills", 1.2, "kill", {"restart": self.chance(0.7)}),
            ("deploys", 0.7, "deploy", {}),
            ("deploys", 0.5, "deploy", {"settings": self.settings()}),
            ("deploys", 0.3, "stop", {}),
            ("full", 1.5, "fill_redis", {}),
            ("full", 2, "free_redis", {}),
        ]
        menu = [row for row in menu if row[0] is None or row[0] in self.features]
        [(_, _, do, details)] = self.random.choices(menu, [row[1] for row in menu])
        if do == "open_gate":
            details["token"] = self.jobs.gated.pop(self.pick(0, 0, -1))
        return self.jobs.add() if do == "add" else {"do": do, **details}

    def target(self):
        """A job's id, or a token, which stands for the entry id of that entry."""
        if self.uses("ids", 0.65):
            return self.jobs.id()
        return self.pick(*self.jobs.tokens[-4:])
