"""Duplicates, conflicts, replacing and overtaking."""

from itertools import combinations

from history import NEVER
from lives import SLACK, owner_of, parse_time, stands_for

from .registry import promise


def is_job(entry):
    """Whether it surely got its id. One that was superseded unrun looks like a duplicate."""
    own = entry.runs or any(life.is_own for life in entry.lives)
    return entry.is_sound and bool(own or entry.replaces or entry.duplicate is False)


def taken_until(life):
    """The earliest and the latest time at which it can have given up its id."""
    if life.state == "expired":
        return 0, life.finished
    if not (life.is_own and life.state == "succeeded"):
        return life.finished, life.finished
    ttl = life.entry.fields.get("ackline.dedup_ttl", NEVER)
    estimate = min(parse_time(life.outcome["finished_at"]), life.finished)
    return max(life.finished, estimate + ttl), life.finished + ttl


def possible_holders(history, entry):
    return [
        life.entry
        for other in history.with_id(entry.id)
        for life in other.lives
        if other is not entry and life.sent <= entry.answered
        if max(taken_until(life)) >= entry.sent - SLACK
    ]


def sure_holders(history, entry):
    earlier = [e for e in history.with_id(entry.id) if e.precedes(entry) and e.is_sound]
    for other in earlier:
        # The manual leaves open whether a success still counts once a later job has had the id.
        is_latest = not any(other.precedes(e) and is_job(e) for e in earlier)
        for life in other.lives:
            until = min(taken_until(life)) if is_latest else life.finished
            if life.answered <= entry.sent and until > entry.answered + SLACK:
                yield other


@promise
def a_taken_id_admits_no_other_job(history):
    for entry in history.entries:
        for holder in sure_holders(history, entry) if entry.is_sound else []:
            if holder.kind != entry.kind:
                yield f"{entry} is no conflict, though {holder} had its id"
            elif is_job(entry) and not entry.replaces:
                yield f"{entry} is no duplicate, though {holder} had its id"


@promise
def a_conflict_has_a_cause(history):
    conflicts = [entry for entry in history.entries if entry.is_conflict]
    for entry in conflicts + history.conflicts_refused:
        if all(other.kind == entry.kind for other in possible_holders(history, entry)):
            yield f"{entry} is a conflict, though no other type or key had its id"
    for entry in conflicts:
        life = entry.lives[0]
        named = life.state == "dead" and entry.id in life.outcome["error"]
        if life.runs or not life.is_own or not (named or life.state == "cancelled"):
            yield f"the conflict {entry} ended as {life.outcome}"


@promise
def no_job_is_wrongly_dropped(history):
    for life in history.lives():
        entry, owner = life.entry, life.owner
        if life.is_own or not owner:
            continue
        holders = possible_holders(history, entry)
        may_be_duplicate = not is_job(entry) and life.is_first
        if not entry.id or entry.id != owner.id:
            yield f"{entry} got the outcome of {owner}, which has another id"
        elif entry.valid and entry.kind != owner.kind:
            yield f"{entry} got the outcome of {owner}, which has another type or key"
        elif owner.precedes(entry):
            if not (may_be_duplicate and owner in holders):
                yield f"{entry} was dropped as a duplicate of {owner}"
        # A cancel by id gives all of the id's jobs one outcome, before anyone has checked the last.
        elif not (owner.replaces and (owner.is_sound or life.state == "cancelled")):
            yield f"{entry} was superseded by {owner}, which replaces nothing"
        elif not (may_be_duplicate and holders):
            if "after_batch" in entry.fields:
                yield f"the callback {entry} was superseded"
            if any(run.notes.get("stepped") for run in life.runs):
                yield f"the workflow {entry} was superseded after it had begun"


@promise
def the_producer_is_told_of_a_duplicate(history):
    for entry in history.entries:
        if entry.duplicate and (entry.runs or entry.lives[0].is_own):
            yield f"{entry} was called a duplicate, and became a job"
        originals = [e.entry_id for e in possible_holders(history, entry)]
        if entry.original and None not in originals and entry.original not in originals:
            yield f"{entry} was called a duplicate of {entry.original}"


@promise
def an_outcome_stands_for_the_jobs_it_replaced(history):
    for life in history.lives():
        entry, outcome = life.entry, life.outcome
        if (
            outcome
            and entry.entry_id
            and is_job(entry)
            and not stands_for(outcome, entry)
        ):
            yield f"{entry} is {entry.entry_id}, and got {outcome}"


@promise
def runs_of_one_id_never_overlap(history):
    for one, later in combinations(history.runs, 2):
        if one.id == later.id and later.start < one.end:
            yield f"{later} started while {one} was running"


@promise
def an_old_payload_never_follows_a_newer(history):
    runs = [run for run in history.runs if run.entry and run.entry.is_sound]
    for one, later in combinations(runs, 2):
        same = one.id == later.id and one.entry.kind == later.entry.kind
        if same and later.entry.precedes(one.entry):
            yield f"{later} started after {one}"


@promise
def an_overtaken_job_stays_dead(history):
    for life in history.lives():
        entry = life.entry
        for later in history.with_id(entry.id) if entry.is_sound else []:
            overtakes = entry.precedes(later) and later.kind == entry.kind
            # A replacement that expired while this one waited has left it the id.
            if later.lives[0].state == "expired" and not later.runs and entry.runs:
                overtakes &= later.lives[0].finished > entry.runs[0].start
            if overtakes and is_job(later) and later.answered <= life.sent:
                yield f"{entry} was retried after {later} had been added"


@promise
def the_result_key_is_the_latest_jobs(history):
    for id, result in history.results.items():
        owner = owner_of(history, result)
        for later in history.with_id(id) if owner else []:
            if is_job(later) and later.sent > owner.lives[-1].finished + SLACK:
                yield f"result:{id} is that of {owner}, which ended before {later} came"
