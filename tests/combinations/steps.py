"""What each step of a scenario does. A step must be harmless whichever others are left out."""

import json
import time

from history import Entry, time_in
from processes import now, until
from producing import post, post_bulk, xadd

STEPS = {}
UNFINISHED = ["waiting", "running", "held", "scheduled", "retrying", "suspended"]


def step(function):
    STEPS[function.__name__] = function
    return function


def perform(stage, do, **details):
    if details.get("via") != "bulk" or "flaw" in details:
        post_bulk(stage)
    STEPS[do](stage, **details)
    # The step after an add has to be able to race with the workers.
    if do != "add":
        stage.snapshot()


@step
def add(stage, token, via, fields, payload, flaw=None):
    entry = Entry(token, fields, payload | {"token": token}, now(), valid=not flaw)
    if via == "outbox" and not (flaw or stage.full):
        stage.outbox.add(entry)
    elif via in ("xadd", "outbox") or flaw:
        xadd(stage, entry, flaw)
    elif via == "api":
        post(stage, entry)
    else:
        stage.bulk.append(entry)


@step
def signal(stage, id, via):
    payload = {"token": f"s{len(stage.history.calls)}-{len(stage.history.entries)}"}
    if via == "api":
        body = {"name": "go", "payload": payload}
        path = f"/jobs/{id}/signals"
        stage.call("signal", "POST", path, body, target=id, details=payload)
    else:
        fields = {"ackline.signal": "go", "ackline.job": id}
        xadd(stage, Entry(payload["token"], fields, payload, now()))


@step
def open_gate(stage, token):
    (stage.folder / f"gate-{token}").touch()


@step
def pass_time(stage, ms):
    time.sleep(ms / 1000)


@step
def settle(stage):
    """Lets the workers catch up. They may be unable to, so running out of time is no failure."""

    def is_still():
        counts = stage.api.get()["counts"]
        return not counts["waiting"] and counts["running"] == len(stage.fleet.busy())

    time_for_a_run = 15
    pass_time(stage, time_for_a_run)
    until(is_still, seconds=0.15)


@step
def audit(stage):
    """Jobs move between two reads, so only a difference that stays the same counts."""
    seen = []
    while len(seen) < 4:
        counts = stage.api.get()["counts"]
        listed = {state: len(stage.api.jobs(state)) for state in [*UNFINISHED, "dead"]}
        held_by_keys = sum(key["held"] for key in stage.api.key_list())
        agree = all(counts[state] == count for state, count in listed.items())
        seen.append((counts, listed, held_by_keys))
        if (agree and held_by_keys <= counts["held"]) or seen[-1] != seen[0]:
            return
    text = f"counted {counts}, listed {listed}, held by keys {held_by_keys}"
    stage.report("counts_agree_with_lists", text)


def on_job(do, method, suffix):
    def act(stage, target):
        target = stage.resolve(target)
        stage.call(do, method, f"/jobs/{target}{suffix}", target=target)

    STEPS[do] = act


on_job("cancel", "POST", "/cancel")
on_job("retry", "POST", "/retry")
on_job("run_now", "POST", "/run-now")
on_job("token", "POST", "/token")
on_job("delete", "DELETE", "")
on_job("show", "GET", "")


@step
def on_tag(stage, action, token):
    """Only one entry has this tag, so the action has to do what it would for that entry."""
    if (target := stage.resolve(token)) == token:
        return
    do, body = action, {"action": action, "tag": token}
    if action == "retry":
        do, body["state"] = "retry_dead", "dead"
    call = stage.call(do, "POST", "/actions", body, target=target)
    if call.ok and not call.body["count"] and action != "retry":
        call.status = 409
    elif call.ok and action == "cancel":
        # The count does not say whether the job was running.
        call.body["result"] = "stopping"


@step
def edit(stage, token):
    """Retries an entry, if it is dead, with a payload that no longer plans to fail."""
    for entry in stage.history.entries:
        if entry.token == token and entry.entry_id and entry.valid:
            payload = {k: v for k, v in entry.payload.items() if k != "plan"}
            body = {"payload": payload | {"edit": len(stage.history.calls)}}
            about = {"target": entry.entry_id, "details": body}
            if not entry.is_workflow:
                path = f"/jobs/{entry.entry_id}/retry-with"
                stage.call("retry", "POST", path, body, **about)


@step
def set_priority(stage, target, priority):
    target, body = stage.resolve(target), {"priority": priority}
    path = f"/jobs/{target}/priority"
    stage.call("set_priority", "PUT", path, body, target=target, details=body)


@step
def rerun(stage, target):
    target = stage.resolve(target)
    named = [e for e in stage.history.entries if target in (e.id, e.entry_id)]
    # A copy would add jobs that cannot be told from its original's.
    if not any(entry.offspring for entry in named):
        stage.call("rerun", "POST", f"/jobs/{target}/rerun", target=target)


@step
def entry_token(stage, token):
    """Makes a token for exactly one entry, and waits with it as a browser would."""
    for entry in stage.history.entries:
        if entry.token == token and entry.id and entry.entry_id:
            path, about = f"/jobs/{entry.id}", {"target": entry.entry_id}
            asked = f"{path}/token?entry_id={entry.entry_id}"
            made = stage.call("entry_token", "POST", asked, **about)
            made.details["path"] = path
            if made.ok:
                path += f"/outcome?wait=55s&access_token={made.body['token']}"
                stage.call_aside("token_wait", "GET", path, **about)


def on_dead_jobs(do, path):
    def act(stage, target=None, key=None):
        target = target and stage.resolve(target)
        body = {"ids": [target]} if target else {"all": True, "key": key}
        stage.call(do, "POST", path, body, target=target, key=key)

    STEPS[do] = act


on_dead_jobs("retry_dead", "/dead/retry")
on_dead_jobs("purge", "/dead/purge")


@step
def wait(stage, target):
    target = stage.resolve(target)
    path = f"/jobs/{target}/outcome?wait="
    if stage.call("peek", "GET", path + "0s", target=target).status == 202:
        stage.call_aside("wait", "GET", path + "55s", target=target)


def scope(key):
    return f"/keys/{key}" if key else ""


@step
def clear(stage, running, twice, key=None, before=None):
    path = f"{scope(key)}/clear?confirm={key or stage.queue}"
    path += f"&cancel_running={json.dumps(running)}"
    about = {"key": key, "details": {"running": running}}
    if before and (entry_id := stage.resolve(before)) != before:
        about["before"] = time_in(entry_id)
        path += f"&before={about['before']}"
    other = twice and stage.call_aside("clear", "POST", path, **about)
    stage.call("clear", "POST", path, **about)
    if other:
        other.join()


@step
def pause(stage, key=None):
    stage.paused.add(key)
    stage.call("pause", "POST", f"{scope(key)}/pause", key=key)


@step
def resume(stage, key=None):
    if stage.call("resume", "POST", f"{scope(key)}/resume", key=key).ok:
        stage.paused.discard(key)


@step
def pause_type(stage):
    stage.call("pause_type", "POST", "/types/other/pause")


@step
def resume_type(stage):
    stage.call("resume_type", "POST", "/types/other/resume")


@step
def replay(stage, key):
    if stage.call("replay", "POST", f"{scope(key)}/replay?since=1h", key=key).ok:
        stage.paused.discard(key)


@step
def override(stage, name, value, key=None):
    body = {name: f"{value}/s" if name == "rate" else value}
    details = {"per_key_rate" if key and name == "rate" else name: value}
    path = f"{scope(key)}/limits"
    stage.call("override", "PATCH", path, body, key=key, details=details)


@step
def drop_overrides(stage, key=None):
    stage.call("drop_overrides", "DELETE", f"{scope(key)}/limits", key=key)


@step
def kill(stage, restart):
    for number in (stage.fleet.busy() or stage.fleet.live())[:1]:
        stage.fleet.kill(number)
    if restart:
        start_workers(stage)


@step
def stop(stage):
    stage.fleet.terminate()


@step
def deploy(stage, settings=None):
    stage.fleet.terminate()
    if settings is not None:
        stage.fleet.settings = settings
    start_workers(stage)


def start_workers(stage):
    stage.fleet.replenish()
    if not stage.full:
        stage.fleet.await_ready()


@step
def fill_redis(stage):
    stage.full = True
    stage.site.set_full(True)


@step
def free_redis(stage):
    if stage.full:
        stage.site.set_full(False)
        stage.full = False
