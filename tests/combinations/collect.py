"""Reads what a drained scenario has left."""

import json
from collections import Counter

from history import time_in
from processes import until


def collect(stage):
    history, stream = stage.history, stage.stream
    history.totals = Counter(stage.api.get()["counts"]["totals"])
    history.dead = stage.api.jobs("dead")
    history.events = stage.fleet.events()
    for entry in history.entries:
        for token in [entry.token, *entry.offspring.values()]:
            history.replies[token] = replies(stage, token)
    ids = {entry.id for entry in history.entries if entry.id}
    for id in ids | {call.body["id"] for call in history.successful("rerun")}:
        if result := stage.redis.get(f"{stream}:result:{id}"):
            history.results[id] = json.loads(result)
    for call in history.successful("token", "entry_token"):
        path = call.details.get("path", f"/jobs/{call.target}")
        path += f"?access_token={call.body['token']}"
        _, call.details["read"] = stage.api.request("GET", path)
    if history.scenario["on_dead"]:
        collect_alerts(stage)


def replies(stage, token):
    found = stage.redis.xrange(f"{stage.stream}:reply:{token}")
    # An outcome's finished_at is its worker's estimate, and can be early.
    return [
        json.loads(fields["result"]) | {"told_at": time_in(id)} for id, fields in found
    ]


def collect_alerts(stage):
    """No worker serves their queue, so they stay in its stream."""
    history, queue = stage.history, f"{stage.queue}-dead"

    def have_arrived():
        found = stage.site.node_of(queue).xrange(f"ackline:{{{queue}}}")
        history.alerts, history.disablings = (
            [json.loads(job["payload"]) for _, job in found if job["type"] == type]
            for type in ("died", "off")
        )
        return len(found) >= history.totals["dead"] + history.totals["keys_disabled"]

    until(have_arrived, seconds=10)
