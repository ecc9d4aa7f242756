"""Puts a failure into words."""

import json

from history import NEVER


def findings(verdict):
    """Gives the first breach of each promise."""
    first = dict(reversed(verdict.findings))
    return [f"  {name}: {first[name]}" for name in verdict.broken]


def steps(scenario):
    setup = {name: value for name, value in scenario.items() if name != "steps"}
    return [f"    {json.dumps(line)}" for line in [setup, *scenario["steps"]]]


def timeline(history):
    lines = []
    for entry in history.entries:
        lines.append((entry.sent, f"add {entry} as {entry.entry_id}: {entry.fields}"))
    for call in history.calls:
        took = (
            "for ever"
            if call.answered == NEVER
            else f"{call.answered - call.sent:.0f} ms"
        )
        lines.append((call.sent, f"{call}, {took}: {json.dumps(call.body)[:200]}"))
    for number, worker in enumerate(history.workers):
        lines.append((worker.started, f"start worker {number}: {worker.settings}"))
        if worker.signalled:
            verb = "kill" if worker.killed else "terminate"
            lines.append((worker.signalled, f"{verb} worker {number}"))
    tokens = {e["run"]: e["token"] for e in history.events if e["event"] == "start"}
    for event in (event for event in history.events if "run" in event):
        what = event.get("ending", "start")
        text = f"  run of {tokens[event['run']]} on worker {event['worker']}: {what}"
        lines.append((event["at"], text))
    for life in (life for life in history.lives() if life.outcome):
        text = (
            f"  {life} is told: {life.owner} is {life.state} ({life.outcome['error']})"
        )
        lines.append((life.outcome["told_at"], text))
    lines.append((history.drain_began, "drain"))
    began = history.workers[0].started
    return [f"{at - began:9.1f} {text}" for at, text in sorted(lines)]
