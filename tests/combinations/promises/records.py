"""What a queue counts, lists and announces agrees with what has happened."""

from collections import Counter

from lives import owner_of

from .endings import own_lives
from .registry import promise


@promise
def each_death_is_announced_once(history):
    if history.scenario["on_dead"]:
        # Copies, and signals through the API, have no entry in the history.
        unknown = {call.body["id"] for call in history.successful("rerun", "signal")}
        alerts = [alert for alert in history.alerts if alert["id"] not in unknown]
        announced = Counter(owner_of(history, alert) for alert in alerts)
        deaths = Counter(life.entry for life in own_lives(history, "dead"))
        if announced != deaths:
            yield f"deaths: {dict(deaths)}, on_dead jobs: {dict(announced)}"


@promise
def dead_jobs_are_kept(history):
    listed = {job["entry_id"] for job in history.dead}
    removals = history.calls_of("purge", "delete")
    for entry in (entry for entry in history.entries if entry.entry_id):
        last = entry.lives[-1]
        is_dead = last.is_own and last.state == "dead"
        removed = any(c.covers(entry) and c.answered >= last.finished for c in removals)
        if is_dead != (entry.entry_id in listed) and not (is_dead and removed):
            yield f"{entry} ended {last.state}, and the dead list disagrees"


@promise
def each_disabling_is_announced_once(history):
    total, told = history.totals["keys_disabled"], len(history.disablings)
    if history.scenario["on_dead"] and told != total:
        yield f"keys were disabled {total} times, with {told} on_disabled jobs"


@promise
def the_totals_count_each_ending_once(history):
    totals, ended = history.totals, Counter(life.state for life in own_lives(history))
    dropped = len(history.lives()) - ended.total()
    if totals["duplicates"] + totals["superseded"] != dropped:
        yield f"{dropped} were dropped, and the totals are {totals}"
    # Those have no reply stream, and a copy can end more than once.
    unseen = len(history.successful("signal", "rerun"))
    states = ["succeeded", "dead", "cancelled", "expired"]
    surplus = [totals[state] - ended[state] for state in states]
    if min(surplus) < 0 or (sum(surplus) != unseen and not history.successful("rerun")):
        yield f"{dict(ended)} and {unseen} more ended, and the totals are {totals}"


@promise
def tags_stay_with_the_outcome(history):
    for life in own_lives(history):
        tags = life.entry.fields.get("ackline.tags")
        if life.entry.valid and tags and life.outcome.get("tags") != tags.split(","):
            yield f"{life.entry} ended as {life.outcome}"
