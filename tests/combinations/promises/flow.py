"""When a job may start: order, priorities, limits, rates, pauses, delays and expiry."""

from itertools import combinations, permutations

from history import NEVER
from lives import SLACK

from .registry import promise


def declared(history, name, until):
    """Any file that a worker has brought may apply, since a deploy takes effect gradually."""
    files = [worker.settings for worker in history.workers if worker.started <= until]
    if name == "per_key":
        return [1 if file.get("ordered") else file.get(name, NEVER) for file in files]
    return [file.get(name, NEVER) for file in files]


def overridden(history, name, key, since, until, otherwise):
    values = otherwise
    for call in history.calls_of("override", "drop_overrides"):
        if call.key == key and call.sent <= until:
            if call.do == "override" and name not in call.details:
                continue
            new = [call.details[name]] if call.details else otherwise
            values = new if call.ok and call.answered <= since else values + new
    return values


def loosest(history, name, key, since, until):
    values = declared(history, name, until)
    for level in [None, key] if key else [None]:
        values = overridden(history, name, level, since, until, values)
    return max(values)


def is_ordered(history, until):
    return all(value is True for value in declared(history, "ordered", until))


@promise
def limits_hold(history):
    for run in history.runs:
        beside = [r for r in history.runs if r.start <= run.start < r.end]
        since = max((r.earliest for r in beside), default=0)
        if len(beside) > loosest(history, "limit", None, since, run.start):
            yield f"{beside} ran together, over the queue's limit"
        if run.key:
            beside = [r for r in beside if r.key == run.key]
            # A job can have been given its key's turn as soon as it was added.
            since = min((r.entry.sent if r.entry else 0 for r in beside), default=0)
            limit = loosest(history, "per_key", run.key, since, run.start)
            if len(beside) > (1 if is_ordered(history, run.start) else limit):
                yield f"{beside} ran together, over the limit of {run.key}"


@promise
def rates_hold(history):
    for key in {run.key for run in history.runs} | {None}:
        runs = [run for run in history.runs if key in (None, run.key)]
        name = "per_key_rate" if key else "rate"
        bursts = [
            w.settings.get(name.replace("rate", "burst"), 1) for w in history.workers
        ]
        for first, last in combinations(range(len(runs)), 2):
            group = runs[first : last + 1]
            since, until = min(run.earliest for run in group), group[-1].start
            rate = loosest(history, name, key, 0, until)
            # A burst opens the window, and one start is allowed for inexact timers.
            if len(group) > max(bursts) + 1 + rate * (until - since + SLACK) / 1000:
                yield f"{group} started within {until - since:.0f} ms, at {rate}/s"
                break


@promise
def a_pause_holds(history):
    for pause in history.successful("pause"):
        lifts = [c for c in history.calls_of("resume", "replay") if c.key == pause.key]
        lifted = min((c.sent for c in lifts if c.sent > pause.sent), default=NEVER)
        for run in history.runs:
            within = pause.answered <= run.earliest and run.start < lifted
            if within and pause.key in (None, run.key):
                yield f"{run} started after {pause}"


@promise
def a_paused_type_starts_no_job(history):
    for pause in history.successful("pause_type"):
        lifts = history.calls_of("resume_type")
        lifted = min((c.sent for c in lifts if c.sent > pause.sent), default=NEVER)
        for run in history.runs:
            within = pause.answered <= run.earliest and run.start < lifted
            is_paused = run.entry and run.entry.fields.get("type") == "other"
            if within and is_paused and not run.cleans_up:
                yield f"{run} started after {pause}"


def may_step_aside(history, entry):
    ahead = [e for e in history.with_id(entry.id) if e.precedes(entry)]
    behind_one = any(e.is_workflow or "after_batch" in e.fields for e in ahead)
    return entry.is_workflow or (entry.replaces and behind_one)


def place_is_taken_by(life):
    """From this time on, no later job of its key may begin before it has ended."""
    if not life.is_first:
        return life.answered
    if {"delay", "run_at", "after_batch"} & life.entry.fields.keys():
        return life.runs[0].start
    return 0


@promise
def an_ordered_key_keeps_its_order(history):
    lives = [x for x in history.lives() if x.runs and x.entry.key and x.entry.is_sound]
    for life, later in permutations(lives, 2):
        entry, begun, last = life.entry, later.runs[0], life.runs[-1]
        if entry.key != later.entry.key or not entry.precedes(later.entry):
            continue
        if may_step_aside(history, entry) or not is_ordered(history, last.start):
            continue
        # A retried job may go before an earlier one that took its place late.
        if life.is_first and not later.is_first:
            continue
        if place_is_taken_by(life) <= begun.earliest and begun.start < last.start:
            yield f"{later} started before {life} had ended"


def priorities_of(history, entry, at):
    """Those that it may have had from this time on."""
    values = [entry.fields.get("ackline.priority", 0)]
    for call in history.successful("set_priority"):
        if call.covers(entry):
            new = [call.details["priority"]]
            values = new if call.answered <= at else values + new
    return values


@promise
def a_higher_priority_starts_first(history):
    # Between workers, a job can be on its way to one while another is free.
    if len(history.workers) > 1 or not history.ever_set("priorities"):
        return
    holds_back = {"id", "key", "delay", "run_at", "after_batch"}
    if history.calls_of("pause_type"):
        holds_back.add("type")
    free = [e for e in history.entries if e.runs and not holds_back & e.fields.keys()]
    for urgent, other in permutations(free, 2):
        late, early = urgent.runs[0], other.runs[0]
        if urgent.answered <= early.earliest and early.start < late.earliest:
            higher = min(priorities_of(history, urgent, early.earliest))
            if higher > max(priorities_of(history, other, early.earliest)):
                yield f"{other} started while the more urgent {urgent} waited"


@promise
def a_dead_job_blocks_its_key(history):
    if not all(worker.settings.get("block_on_dead") for worker in history.workers):
        return
    lifts = history.calls_of(
        "resume", "replay", "retry", "retry_dead", "purge", "delete"
    )
    for life in history.lives():
        entry, alone = life.entry, len(history.with_id(life.entry.id)) <= 1
        if entry.key and alone and life.runs and life.runs[-1].ending == "die":
            after = [
                c for c in lifts if c.covers(entry) and c.answered > life.runs[-1].end
            ]
            lifted = min((call.sent for call in after), default=NEVER)
            for run in history.runs if life.state == "dead" else []:
                later = run.key == entry.key and run.entry and entry.precedes(run.entry)
                if later and life.finished + SLACK < run.start < lifted:
                    yield f"{run} started while {entry} was dead"


@promise
def a_job_starts_within_its_times(history):
    hastened = history.successful("retry", "run_now")
    for entry in history.entries:
        fields, runs = entry.fields, entry.lives[0].runs
        wait = max(fields.get(n, 0) for n in ("delay", "run_at", "ackline.debounce"))
        # An entry id also leads to the job that replaced it, or to a duplicate's original.
        names = [entry, *history.with_id(entry.id)]
        moved = any(call.covers(name) for call in hastened for name in names)
        on_time = entry.entry_id and not moved and "ackline.max_wait" not in fields
        if on_time and runs and runs[0].start < entry.sent + wait - SLACK:
            yield f"{entry} started before it was due"
        expiry = entry.answered + fields.get("expires_in", NEVER)
        if any(r.earliest > expiry + SLACK and not r.cleans_up for r in runs):
            yield f"{entry} started after it had expired"
