"""Whoever waits for a job, looks at it or copies it gets that job, and no other."""

from lives import is_copy, owner_of, stands_for, token_in

from .answers import survivors
from .ids import is_job
from .registry import promise

FINAL = {"succeeded", "dead", "cancelled", "expired"}


def meant_by(history, call):
    """The entries that a call by id or by entry id may have been about."""
    named = [e for e in history.entries if call.covers(e) and e.sent <= call.answered]
    removals = history.successful("delete", "purge")
    if any(c.covers(e) and c.sent < call.answered for c in removals for e in named):
        return named
    before = [e for e in named if e.is_sound and e.answered <= call.sent]
    # A duplicate stands for its original, which need not be the newest job.
    newest = [entry for entry in before if is_job(entry)][-1:] + before[-1:]
    return [
        entry
        for entry in named
        if not newest
        or not entry.precedes(newest[0])
        or len(entry.lives) > 1
        or outlives(entry, newest[0])
    ]


def outlives(entry, replacement):
    """A replacement that ends before it has taken over leaves the id to the earlier job."""
    ends = [life.finished for life in replacement.lives if life.is_own]
    is_unrun = replacement.replaces and not replacement.runs
    return is_unrun and any(x.finished >= end for x in entry.lives for end in ends)


def with_stand_ins(entries):
    owners = {life.owner for entry in entries for life in entry.lives if life.owner}
    return (
        set(entries) if owners <= set(entries) else with_stand_ins({*entries, *owners})
    )


def may_read(entry, owner, outcome):
    """An outcome also stands for the unbroken run of replacements that led to it."""
    if owner in with_stand_ins([entry]):
        return True
    return owner and owner.kind == entry.kind and stands_for(outcome, entry)


@promise
def a_wait_gives_its_own_outcome(history):
    for call in history.calls_of("peek", "wait"):
        if call.status == 200:
            meant = with_stand_ins(meant_by(history, call))
            owner = owner_of(history, call.body)
            replies = owner.replies if owner in meant else []
            if not any(is_copy(call.body, reply) for reply in replies):
                yield f"{call} was about {meant}, and gave the outcome of {owner}"
        elif call.status == 404 and (left := survivors(history, call)):
            yield f"{call} did not find {left}"
        elif call.do == "wait" and call.status in (None, 202):
            yield f"{call} was not told that its job had ended"


@promise
def a_token_reads_only_its_job(history):
    for call in history.calls_of("token"):
        if not call.ok:
            if call.status == 404 and (left := survivors(history, call)):
                yield f"{call} did not find {left}"
            continue
        there = [x.entry for x in history.lives() if x.may_meet(call)]
        meant = meant_by(history, call) + [e for e in there if call.covers(e)]
        outcome = call.details["read"].get("outcome")
        owner = outcome and owner_of(history, outcome)
        if not meant:
            yield f"{call} made a token for no job"
        elif owner and not any(may_read(e, owner, outcome) for e in meant):
            yield f"{call} was for {set(meant)}, and reads {owner}"
        if "secret" in str(call.details["read"]):
            yield f"{call} shows an error"


@promise
def a_token_for_an_entry_reads_only_that(history):
    for call in history.calls_of("entry_token", "token_wait"):
        [entry] = [entry for entry in history.entries if call.covers(entry)]
        read = call.details.get("read", {})
        outcome = call.body if "state" in call.body else read.get("outcome")
        if call.do == "token_wait" and call.status in (None, 202):
            yield f"{call} was not told that {entry} had ended"
        elif call.status == 404 and (left := survivors(history, call)):
            yield f"{call} did not find {left}"
        elif outcome and not may_read(
            entry, owner := owner_of(history, outcome), outcome
        ):
            yield f"{call} was for {entry}, and reads {owner}"
        elif outcome and token_in(outcome) not in (None, owner.token):
            yield f"{call} reads {outcome} as the outcome of {owner}"
        if "secret" in str([read, call.body]):
            yield f"{call} shows an error"


@promise
def a_job_is_shown_as_it_is(history):
    entries = {entry.token: entry for entry in history.entries}
    for call in history.calls_of("show"):
        state, outcome = call.body.get("state"), call.body.get("outcome")
        shown = entries.get((call.body.get("payload") or {}).get("token"))
        if (call.status == 404 or state in FINAL) and (
            left := survivors(history, call)
        ):
            yield f"{call} answered {state}, and {left} went on"
        if shown and not call.covers(shown):
            yield f"{call} shows the payload of {shown}"
        if outcome:
            owner = owner_of(history, outcome)
            if not (owner and any(is_copy(outcome, r) for r in owner.replies)):
                yield f"{call} shows an outcome that no job has had: {outcome}"
            elif shown not in (None, owner):
                yield f"{call} shows the payload of {shown} with the outcome of {owner}"
        elif shown and not any(life.may_meet(call) for life in shown.lives):
            yield f"{call} shows {shown} as {state}, after it had ended"
        for run in history.runs if call.ok else []:
            spans = run.start < call.sent and call.answered < run.end
            agrees = state == "running" and shown in (None, run.entry)
            if spans and run.entry and call.covers(run.entry) and not agrees:
                yield f"{call} shows {shown} as {state}, while {run} was running"


@promise
def a_copy_is_of_the_latest_job(history):
    for call in history.successful("rerun"):
        meant = {entry.token for entry in with_stand_ins(meant_by(history, call))}
        for run in history.runs:
            if run.id == call.body["id"] and run.token not in meant:
                yield f"{call} was about {meant}, and copied {run.token}"
