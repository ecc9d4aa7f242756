"""A seed's random choices, and the features that it uses."""

import random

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
    "backoffs": 0.2,
    "at_most_once": 0.2,
    "final_runs": 0.2,
    "invalid": 0.15,
    "batches": 0.3,
    "follow_ups": 0.2,
    "workflows": 0.25,
    "children": 0.2,
    "sagas": 0.6,
    "clean_ups": 0.5,
    "metadata": 0.3,
    "bulk": 0.3,
    "outbox": 0.25,
    "priorities": 0.4,
    "read_ahead": 0.3,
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
    "tags": 0.4,
    "paused_types": 0.15,
}

# A seed also gets one of these sets, whose features have the most to do with each other.
THEMES = [
    set(),
    {"ids", "replace", "debounce", "gates", "cancels", "waits", "failures"},
    {"ids", "replace", "keys", "ordered", "failures", "retries", "gates"},
    {"ids", "replace", "workflows", "children", "gates", "cancels"},
    {"ids", "workflows", "children", "sagas", "clean_ups", "cancels", "clears"},
    {"ids", "replace", "batches", "follow_ups", "failures", "gates"},
    {"ids", "replace", "types", "entry_tokens", "shows", "removals", "dedup_ttl"},
    {"keys", "limits", "clears", "pauses", "delays", "expiry", "failures"},
    {"types", "paused_types", "tags", "keys", "failures", "retries", "cancels"},
    {"priorities", "read_ahead", "gates", "pauses", "cancels", "expiry"},
    {
        "at_most_once",
        "final_runs",
        "types",
        "timeouts",
        "gates",
        "kills",
        "deploys",
        "cancels",
    },
]


class Dice:
    def __init__(self, seed, without):
        self.random = random.Random(seed)
        chosen = {name for name, odds in FEATURES.items() if self.chance(odds)}
        self.features = (chosen | self.pick(*THEMES)) - set(without)

    def chance(self, odds):
        return self.random.random() < odds

    def uses(self, feature, odds=1):
        return feature in self.features and self.chance(odds)

    def pick(self, *choices):
        return self.random.choice(choices)
