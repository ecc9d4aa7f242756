"""Turns a seed into a scenario: a queue's settings and a list of steps, as plain JSON.

A step's `do` names a function in steps.py. Durations are in milliseconds.
"""

import random

KEYS = ["k1", "k1", "k2"]
# Nothing waits this out, so a job stays put until a step or the drain moves it.
HOUR = 3_600_000
# A success makes duplicates of most later entries, so ids and batches change after so many steps.
STEPS_IN_A_ROUND = 14
# A setting is valid only beside the one that it needs.
NEEDS = {"burst": "rate", "per_key_burst": "per_key_rate", "block_on_dead": "ordered"}

# A seed uses only some of these. With all at once, any two would rarely meet on one job.
FEATURES = {
    "ids": 0.8,
    "keys": 0.7,
    "types": 0.15,
    "replace": 0.5,
    "debounce": 0.35,
    "dedup_ttl": 0.15,
    "delays": 0.35,
    "expiry": 0.3,
    "failures": 0.65,
    "snoozes": 0.3,
    "gates": 0.6,
    "timeouts": 0.15,
    "invalid": 0.15,
    "batches": 0.3,
    "follow_ups": 0.2,
    "workflows": 0.25,
    "children": 0.2,
    "metadata": 0.3,
    "ordered": 0.4,
    "limits": 0.35,
    "rates": 0.2,
    "breaker": 0.2,
    "cancels": 0.4,
    "clears": 0.25,
    "retries": 0.5,
    "removals": 0.2,
    "pauses": 0.35,
    "waits": 0.4,
    "shows": 0.4,
    "tokens": 0.15,
    "entry_tokens": 0.25,
    "kills": 0.25,
    "deploys": 0.25,
    "full": 0.1,
    "cluster": 0.25,
}

# A seed also gets one of these sets, whose features have the most to do with each other.
THEMES = [
    set(),
    {"ids", "replace", "debounce", "gates", "cancels", "waits", "failures"},
    {"ids", "replace", "keys", "ordered", "failures", "retries", "gates"},
    {"ids", "replace", "workflows", "children", "gates", "cancels"},
    {"ids", "replace", "batches", "follow_ups", "failures", "gates"},
    {"ids", "replace", "types", "entry_tokens", "shows", "removals", "dedup_ttl"},
    {"keys", "limits", "clears", "pauses", "delays", "expiry", "failures"},
]


def generate(seed, without=()):
    return Generator(seed, without).scenario()


class Generator:
    def __init__(self, seed, without):
        self.random = random.Random(seed)
        chosen = {name for name, odds in FEATURES.items() if self.chance(odds)}
        chosen |= self.pick(*THEMES)
        self.features = chosen - set(without)
        self.tokens, self.gated, self.round = [], [], 1
        self.on_dead = self.chance(0.5)

    def chance(self, odds):
        return self.random.random() < odds

    def uses(self, feature, odds=1):
        return feature in self.features and self.chance(odds)

    def pick(self, *choices):
        return self.random.choice(choices)

    def id(self):
        return f"{self.pick('alpha', 'alpha', 'alpha', 'beta')}{self.round}"

    def scenario(self):
        settings = self.settings()
        steps = [self.add()]
        for number in range(self.random.randint(20, 3 * STEPS_IN_A_ROUND)):
            self.round = 1 + number // STEPS_IN_A_ROUND
            steps.append(self.step())
        return {
            "cluster": self.uses("cluster"),
            "workers": self.pick(1, 1, 1, 2),
            "concurrency": self.pick(1, 2, 4, 4),
            "on_dead": self.on_dead,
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
        dead = self.pick(scope, {"target": target})
        limit = self.pick("per_key", "rate", *([] if scope else ["limit"]))
        value = self.pick(10, 25) if limit == "rate" else self.pick(1, 2, 3)
        menu = [
            (None, 14, "add", {}),
            (None, 6, "settle", {}),
            (None, 1, "pass_time", {"ms": self.pick(30, 100, 300)}),
            (None, 0.5, "audit", {}),
            ("gates", 2 * len(self.gated), "open_gate", {}),
            ("workflows", 2, "signal", {"id": self.id(), "via": self.via()}),
            ("cancels", 3, "cancel", {"target": target}),
            ("clears", 1.5, "clear", clear),
            ("retries", 1, "retry", {"target": target}),
            ("retries", 0.7, "run_now", {"target": target}),
            ("retries", 2, "retry_dead", dead),
            ("retries", 0.5, "replay", {"key": key}),
            ("removals", 1, "delete", {"target": target}),
            ("removals", 1, "rerun", {"target": target}),
            ("removals", 0.7, "purge", dead),
            ("pauses", 2, "pause", scope),
            ("pauses", 3, "resume", scope),
            ("limits", 1, "override", {"name": limit, "value": value, **scope}),
            ("limits", 0.4, "drop_overrides", scope),
            ("waits", 3, "wait", {"target": target}),
            ("tokens", 2, "token", {"target": target}),
            ("entry_tokens", 3, "entry_token", {"token": self.pick(*self.tokens[-3:])}),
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
            details["token"] = self.gated.pop(self.pick(0, 0, -1))
        return self.add() if do == "add" else {"do": do, **details}

    def via(self):
        return self.pick("xadd", "xadd", "api")

    def target(self):
        """A job's id, or a token, which stands for the entry id of that entry."""
        if self.uses("ids", 0.65):
            return self.id()
        return self.pick(*self.tokens[-4:])

    def add(self):
        token = f"t{len(self.tokens) + 1}"
        self.tokens.append(token)
        fields = self.fields()
        step = {"do": "add", "token": token, "via": self.via(), "fields": fields}
        if self.uses("invalid", 0.2):
            step["flaw"] = self.pick("duration", "number", "reserved")
        return step | {"payload": self.payload(fields)}

    def fields(self):
        fields = {}
        if self.uses("ids", 0.7):
            fields["id"] = self.id()
        if self.uses("keys", 0.9):
            # An id mostly keeps its key, or else most entries would be conflicts.
            usual = "id" in fields and self.chance(0.9)
            fields["key"] = "k1" if usual else self.pick(*KEYS)
        elif self.uses("keys") and "id" in fields:
            fields["key"] = "k1"
        if self.uses("types", 0.3):
            fields["type"] = "other"
        if self.uses("batches", 0.6):
            fields |= self.batch_fields(fields)
        elif "id" in fields and self.uses("batches", 0.4):
            fields["id"] = f"after-inner{self.round}"
        if "id" in fields:
            fields |= self.id_fields(may_replace="after_batch" not in fields)
        if self.uses("delays", 0.3):
            fields[self.pick("delay", "run_at")] = self.pick(40, 200, HOUR)
        if self.uses("expiry", 0.4):
            fields["expires_in"] = self.pick(30, 150, 500)
        if self.uses("failures", 0.4):
            fields["max_attempts"] = self.pick(1, 2)
        if self.uses("timeouts", 0.4):
            fields["timeout"] = 200
        if self.uses("metadata", 0.5):
            fields["note"] = f"note {len(self.tokens)}"
        if self.uses("metadata", 0.5):
            fields["traceparent"] = f"00-{len(self.tokens):032x}-{1:016x}-01"
            fields["tracestate"] = f"n={len(self.tokens)}"
        if self.uses("metadata", 0.3):
            fields["encoding"] = "msgpack"
        return fields

    def batch_fields(self, fields):
        inner, outer = f"inner{self.round}", f"outer{self.round}"
        batch = self.pick(inner, inner, outer)
        if self.chance(0.7):
            return {"batch": batch}
        callback = {"after_batch": batch}
        # Ids of their own, and nesting in one direction, keep a callback from waiting for itself.
        if "id" in fields:
            callback["id"] = f"after-{batch}"
        if batch == inner and self.chance(0.3):
            callback["batch"] = outer
        return callback

    def id_fields(self, may_replace):
        fields = {}
        if self.uses("replace", 0.5) and may_replace:
            fields["ackline.replace"] = "true"
        elif self.uses("debounce", 0.6) and may_replace:
            fields["ackline.debounce"] = self.pick(20, 150)
            if self.chance(0.3):
                fields["ackline.max_wait"] = 200
        if self.uses("dedup_ttl", 0.6):
            fields["ackline.dedup_ttl"] = self.pick(0, 0, 100)
        return fields

    def payload(self, fields):
        endings = []
        if self.uses("failures"):
            endings += ["fail", "fail", "fail_for_long", "die", "die"]
        if self.uses("snoozes"):
            endings += ["snooze", "throttle"]
        if self.uses("breaker") and "key" in fields:
            endings += ["disable"]
        payload = {}
        if endings and self.chance(0.55):
            payload["plan"] = self.random.choices(endings, k=self.pick(1, 1, 2, 3))
        if self.uses("gates", 0.3):
            payload["gate"] = True
            self.gated.append(self.tokens[-1])
        if self.uses("workflows", 0.35):
            payload["workflow"] = True
        elif self.uses("children", 0.35):
            payload["child"] = {"key": fields["key"]} if "key" in fields else {}
            if self.chance(0.5):
                payload["child"]["delay"] = self.pick(200, HOUR)
        if self.uses("follow_ups", 0.4):
            inherited = {"key", "batch"} & fields.keys()
            payload["follow_up"] = {name: fields[name] for name in sorted(inherited)}
        return payload
