"""Stored steps, signals, children and follow-ups."""

from lives import SLACK, same_outcome, token_in

from .registry import promise


def signals_of(entry):
    return {run.notes["signal"] for run in entry.runs if "signal" in run.notes}


def steps_of(history, entry):
    """Each time that a step's function has run. A copy from `rerun` has another idempotency key."""
    events = [event for event in history.events if event["event"] == "step"]
    return [event for event in events if f":{entry.entry_id}-" in f"{event['job']}-"]


@promise
def a_stored_step_runs_once(history):
    for entry in history.entries:
        stored = [
            (run.notes["job"], name)
            for run in entry.runs
            for name in run.notes.get("stored", [])
        ]
        if len(set(stored)) < len(stored):
            yield f"{entry} stored a step twice: {stored}"


@promise
def a_workflow_keeps_to_its_path(history):
    for entry in history.entries:
        names = [event["name"] for event in steps_of(history, entry)]
        if "refund" in names and {"ship", "track"} & set(
            names[names.index("refund") :]
        ):
            yield f"{entry} was refunded, and then shipped: {names}"
        if "undo" in names and set(names[names.index("undo") :]) != {"undo"}:
            yield f"{entry} went on after its clean-up: {names}"


@promise
def a_workflow_cleans_up_if_it_is_cancelled(history):
    for entry in (entry for entry in history.entries if "clean_up" in entry.payload):
        names = [event["name"] for event in steps_of(history, entry)]
        last = entry.lives[-1]
        # A delete does not wait for a clean-up.
        is_deleted = any(last.may_meet(call) for call in history.calls_of("delete"))
        has_begun = len(names) > ("restart" in entry.payload)
        if (
            last.is_own
            and last.state == "cancelled"
            and has_begun
            and "undo" not in names
            and not is_deleted
        ):
            yield f"{entry} was cancelled after {names}, and did not clean up"
        if "undo" in names and last.state != "cancelled":
            yield f"{entry} cleaned up, and is {last.state}"


@promise
def no_step_starts_after_a_cancel(history):
    for call in history.successful("cancel"):
        for life in history.lives():
            if life.is_own and call.covers(life.entry) and life.surely_spans(call):
                events = [
                    it for it in steps_of(history, life.entry) if it["name"] != "undo"
                ]
                # One may have been let through just before.
                late = [
                    it["name"]
                    for it in events
                    if call.answered < it["at"] <= life.finished
                ]
                if len(late) > 1:
                    yield f"{life} ran {late} after {call}"


@promise
def a_signal_ends_one_wait_of_its_job(history):
    targets = {c.details["token"]: c.target for c in history.successful("signal")}
    targets |= {
        e.token: e.fields["ackline.job"] for e in history.entries if e.is_signal
    }
    used = set()
    for entry in history.entries:
        got = signals_of(entry)
        if len(got) > 1 or got & used:
            yield f"{entry} got the signals {got}, after others had got {used}"
        if any(targets.get(token) not in (entry.id, entry.entry_id) for token in got):
            yield f"{entry} got the signal {got}, which was for another job"
        used |= got


@promise
def a_delivered_signal_is_kept(history):
    calls = history.successful("signal")
    of_drain = {c.details["token"] for c in calls if c.sent >= history.drain_began}
    for signal in (entry for entry in history.entries if entry.is_signal):
        life, jobs = signal.lives[0], history.with_id(signal.fields["ackline.job"])
        output = life.outcome.get("output") or {}
        early = output.get("delivered") and life.finished < history.drain_began - SLACK
        if early and len(jobs) == 1 and signals_of(jobs[0]) & of_drain:
            yield f"{jobs[0]} still waited after {signal} was delivered"


@promise
def a_workflow_gets_its_childs_outcome(history):
    for run in (run for run in history.runs if "child" in run.notes):
        got, replies = run.notes["child"], history.replies[f"{run.token}_child"]
        own = [reply for reply in replies if same_outcome(reply, got)]
        if not own or token_in(own[0]) != token_in(got):
            yield f"{run} got {got} from its child"


@promise
def a_follow_up_exists_only_after_a_success(history):
    for entry in (entry for entry in history.entries if "follow_up" in entry.payload):
        succeeded = any(x.is_own and x.state == "succeeded" for x in entry.lives)
        if succeeded != bool(history.replies[entry.offspring["follow_up"]]):
            yield f"{entry} ended {entry.lives[-1].state}, and its follow-up disagrees"
