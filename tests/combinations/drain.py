"""Ends a scenario: lifts what its steps have put in the way, and waits until no job is left."""

import time

import steps
from lives import parse_time
from processes import now, until

FAR_OFF = 60_000
# In seconds. After 20, a waiter that was never told would ask again by itself.
WAITERS_PATIENCE = 10


def drain(stage):
    history = stage.history
    stage.snapshot()
    history.drain_began = now()
    steps.free_redis(stage)
    if not until(lambda: not overdue(stage)):
        stage.report("expiry_holds_in_every_state", f"{overdue(stage)} never expired")
    steps.open_gate(stage, "all")
    # Resuming anything else would hide a pause that the product has left behind.
    for key in list(stage.paused):
        steps.resume(stage, key)
    if history.calls_of("pause_type"):
        steps.resume_type(stage)
    steps.start_workers(stage)
    # Those wait for no signal.
    signalled = {e.entry_id for e in history.entries if "child" in e.payload}
    # Those expire, and a signal that came too late would wait for the next job with the id.
    signalled |= {e.entry_id for e in history.entries if "expires_in" in e.fields}
    history.drained = bool(until(lambda: is_idle(stage, signalled)))
    if history.drained:
        steps.audit(stage)
        deadline = time.monotonic() + WAITERS_PATIENCE
        for thread in stage.threads:
            thread.join(max(0, deadline - time.monotonic()))
    else:
        stage.report("everything_drains", leftovers(stage))


def overdue(stage):
    """The jobs that wait for something, though their expires_in will end or has ended."""
    entries = [e for e in stage.history.entries if "expires_in" in e.fields]
    # One that has been cancelled waits only for its final run.
    cancels = stage.history.successful("cancel")
    final = [e for e in entries if "ackline.final_run" in e.fields]
    entries = [
        e for e in entries if not (e in final and any(c.covers(e) for c in cancels))
    ]
    tokens = {entry.entry_id: entry.token for entry in entries if entry.valid}
    states = [state for state in steps.UNFINISHED if state != "running" and tokens]
    return [
        f"{tokens[job['entry_id']]} ({state})"
        for state in states
        for job in stage.api.jobs(state)
        if job["entry_id"] in tokens
    ]


def is_idle(stage, signalled):
    """Does what a job may rightly wait for, and tells whether nothing is left."""
    stage.fleet.require_alive()
    queue, keys = stage.api.get(), stage.api.key_list()
    counts = queue["counts"]
    for key in keys:
        if key["disabled"] or (key["blocked_by_dead"] and has_dead(stage, key["key"])):
            steps.resume(stage, key["key"])
    # Delayed jobs and suspended workflows let others pass, so those must not need them to move.
    may_move = not any(key["held"] for key in keys)
    for job in stage.api.jobs("suspended") if counts["suspended"] and may_move else []:
        if job["entry_id"] not in signalled:
            signalled.add(job["entry_id"])
            steps.signal(stage, job["id"], "api")
    for state in ["retrying", "scheduled"] if may_move else ["retrying"]:
        for job in stage.api.jobs(state) if counts[state] else []:
            hasten(stage, job)
    busy = any(counts[state] for state in steps.UNFINISHED)
    stuck = any(key["paused"] or key["held"] or key["active"] for key in keys)
    return not (busy or stuck or queue["paused"] or stage.redis.xlen(stage.stream))


def has_dead(stage, key):
    return any(job["key"] == key for job in stage.api.jobs("dead"))


def hasten(stage, job):
    history = stage.history
    signals = [entry.entry_id for entry in history.entries if entry.is_signal]
    calls = history.successful("signal")
    signals += [call.body["id"] for call in calls if call.sent < history.drain_began]
    if job["id"] in signals:
        # Its job was never added, and it would wait a day for it.
        steps.STEPS["cancel"](stage, job["id"])
    elif job["due_at"] and parse_time(job["due_at"]) > now() + FAR_OFF:
        steps.STEPS["run_now"](stage, job["entry_id"])


def leftovers(stage):
    tokens = {entry.entry_id: entry.token for entry in stage.history.entries}
    left = [
        f"{tokens.get(job['entry_id'], job['id'])} is {state}"
        for state in steps.UNFINISHED
        for job in stage.api.jobs(state)
    ]
    for info in [stage.api.get(), *stage.api.key_list()]:
        names = ["paused", "held", "active", "blocked_by", "breaker_open", "disabled"]
        if flags := {name: info[name] for name in names if info.get(name)}:
            left.append(f"{info.get('key', 'the queue')} has {flags}")
    return f"{', '.join(left)}; XLEN is {stage.redis.xlen(stage.stream)}"
