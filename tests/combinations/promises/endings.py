"""Every entry ends once, in a state that its runs explain."""

from fleet import MAX_ATTEMPTS
from lives import FAILURES, SLACK, token_in

from .registry import promise


def own_lives(history, state=None):
    return [x for x in history.lives() if x.is_own and state in (None, x.state)]


def attempts_surely_failed(history, life):
    # A breaker turns failures into snoozes.
    if history.ever_set("breaker"):
        return 0
    return sum(run.ending in FAILURES and run.is_settled for run in life.runs)


@promise
def every_entry_is_accounted_for_once(history):
    for entry in history.entries:
        if not entry.replies:
            yield f"{entry} got no outcome"
        for before, life in zip(entry.lives, entry.lives[1:]):
            if not (before.is_own and before.state == "dead" and life.revivals):
                yield f"{entry} was told {before.state}, and then {life.state}"


@promise
def an_output_belongs_to_its_payload(history):
    for life in history.lives():
        token = life.outcome and token_in(life.outcome)
        if life.outcome and not life.owner:
            yield f"{life} got the outcome of no entry: {life.outcome}"
        elif token and token != life.owner.token:
            yield f"the outcome of {life.owner} holds what {token} gave"
        elif life.owner and not any(x.is_own for x in life.owner.lives):
            yield f"{life} got an outcome of {life.owner}, which itself got none"


def possible_payloads(history, run):
    payloads = [dict(run.entry.payload)]
    if run.generation:
        del payloads[0]["restart"]
    for call in history.successful("retry"):
        if "payload" in call.details and call.covers(run.entry):
            if call.answered < run.start:
                payloads.clear()
            if call.sent <= run.start:
                payloads.append(call.details["payload"])
    return payloads


@promise
def a_run_gets_its_jobs_fields(history):
    for run in (run for run in history.runs if run.entry):
        entry, given = run.entry, run.notes["given"]
        names = ["type", "key"] + ([] if entry.parent else ["batch", "tracestate"])
        got = [given["id"], given["meta"].get("note"), *map(given.get, names)]
        id = entry.id or entry.entry_id or run.id
        sent = [id, *map(entry.fields.get, ["note", *names])]
        payloads = possible_payloads(history, run)
        if got != sent or (not entry.parent and given["payload"] not in payloads):
            yield f"{entry} was run as {given}"
    keys = {
        ((run.entry, run.version), run.notes["given"]["idempotency_key"])
        for run in history.runs
        if run.entry
    }
    if not len(keys) == len(dict(keys)) == len({key for _, key in keys}):
        yield f"jobs and idempotency keys do not pair off: {keys}"


@promise
def only_accepted_jobs_run(history):
    copies = {call.body["id"] for call in history.successful("rerun")}
    for run in history.runs:
        if not run.entry and run.id not in copies:
            yield f"{run.token} ran, and was never accepted"
        if run.entry and not run.entry.valid:
            yield f"{run} is invalid, and ran"
    for id in copies & history.results.keys():
        ran = any(run.id == id and run.ending == "done" for run in history.runs)
        result = history.results[id]
        if result["state"] == "succeeded" and token_in(result) and not ran:
            yield f"the copy {id} succeeded without a run"


@promise
def nothing_runs_after_its_end(history):
    for life in history.lives():
        if any(run.end > life.finished + SLACK for run in life.runs):
            yield f"{life} was running after it was {life.state}"
        for run in life.runs:
            state = {"done": "succeeded", "die": "dead"}.get(run.ending)
            stood = run is life.runs[-1] and life.is_own and life.state == state
            # Once a run has been asked to stop, only a success counts.
            stopped = "timeout" in life.entry.fields or life.state == "cancelled"
            if (
                state
                and run.is_settled
                and not (stood or (stopped and state == "dead"))
            ):
                yield f"a run of {life} made it {state}, and that did not stand"
        allowed = life.entry.fields.get("max_attempts", MAX_ATTEMPTS)
        if attempts_surely_failed(history, life) > allowed:
            yield f"{life} failed more than {allowed} times"


def may_have_died(life):
    fields, endings = life.entry.fields, [run.ending for run in life.runs]
    failures = sum(ending in FAILURES for ending in endings)
    # A run can time out before its program has seen it, or while its answer is on the way.
    if not life.entry.is_sound or "die" in endings or "timeout" in fields:
        return True
    if "at_most_once" in (life.outcome["error"] or ""):
        return "ackline.at_most_once" in fields
    if life.entry.is_signal:
        return "has reached nobody" in (life.outcome["error"] or "")
    if "expires_in" in fields:
        setbacks = FAILURES | {"die", "disable"}
        return any(run.ending in setbacks for run in life.entry.runs)
    return failures >= fields.get("max_attempts", MAX_ATTEMPTS)


def may_have_been_cancelled(history, life):
    calls = history.calls_of("cancel", "delete", "clear")
    # An entry id also leads to the job that replaced it, or to a duplicate's original.
    names = [x.entry for x in history.lives() if x.owner is life.entry]
    if any(life.may_meet(call) and any(map(call.covers, names)) for call in calls):
        return True
    if life.entry.is_child:
        ends = [x.finished for x in life.entry.parent.lives]
        # A parent that cleans up ends after its child.
        is_stopped = any(call.covers(life.entry.parent) for call in calls)
        return is_stopped or min(ends) <= life.finished + SLACK
    batch = life.entry.fields.get("after_batch")
    callbacks = [e for e in history.entries if e.fields.get("after_batch") == batch]
    # One that is held for its key can be passed by a later one.
    return bool(batch) and len(callbacks) > 1


@promise
def an_ending_has_a_cause(history):
    for life in own_lives(history):
        entry = life.entry
        explained = {
            "succeeded": entry.is_signal or any(r.ending == "done" for r in life.runs),
            "dead": may_have_died(life),
            "cancelled": may_have_been_cancelled(history, life),
            "expired": "expires_in" in entry.fields,
        }
        if not explained[life.state]:
            yield f"{life} is {life.state} for no reason: {life.outcome['error']}"


@promise
def a_run_that_is_cut_off_is_the_last_of_a_job_with_at_most_once(history):
    for life in history.lives():
        if "ackline.at_most_once" in life.entry.fields:
            runs = [run for run in life.runs if not run.cleans_up]
            if any(run.ending in (None, "shutdown", "lost") for run in runs[:-1]):
                yield f"{life} was cut off, and ran again"


@promise
def a_failed_job_never_expires(history):
    for life in own_lives(history, "expired"):
        if life.outcome["attempts"] or attempts_surely_failed(history, life):
            yield f"{life} had failed, and is expired"
