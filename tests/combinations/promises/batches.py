"""A callback runs once, after its batch's members, and gets their totals."""

from collections import Counter
from itertools import combinations

from lives import SLACK

from .registry import promise


def members(history, batch):
    return [entry for entry in history.entries if entry.fields.get("batch") == batch]


def callbacks_that_ran(history):
    entries = [e for e in history.entries if "after_batch" in e.fields]
    return [(e, e.fields["after_batch"]) for e in entries if e.lives[0].runs]


def is_awaited(member, callback):
    if parent := member.parent:
        return len(parent.lives) == 1 and parent.precedes(callback)
    return member.valid and member.precedes(callback)


@promise
def a_callback_waits_for_its_members(history):
    for callback, batch in callbacks_that_ran(history):
        for member in members(history, batch):
            early = callback.runs[0].start < member.lives[0].finished - SLACK
            if early and is_awaited(member, callback):
                yield f"the callback {callback} started before {member} had ended"


@promise
def a_batch_has_one_callback(history):
    for (one, batch), (later, other) in combinations(callbacks_that_ran(history), 2):
        until = later.answered
        anew = any(
            not m.precedes(one) and m.sent < until for m in members(history, batch)
        )
        if batch == other and not anew:
            yield f"both {one} and {later} ran as the callback of {batch}"


@promise
def a_callback_gets_the_totals(history):
    for callback, batch in callbacks_that_ran(history):
        all_members = members(history, batch)
        rivals = [e for e in history.entries if e.fields.get("after_batch") == batch]
        clear_cut = all(m.is_sound and is_awaited(m, callback) for m in all_members)
        if clear_cut and rivals == [callback]:
            ended = Counter(m.lives[0].state for m in all_members if m.lives[0].is_own)
            totals = dict(callback.runs[0].notes["given"]["finished_batch"] or {})
            totals.pop("name", None)
            if +Counter(totals) != ended:
                yield f"{callback} got {totals}, and the members ended {dict(ended)}"
