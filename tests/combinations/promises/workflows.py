"""Stored steps, signals, children and follow-ups."""

from lives import SLACK, same_outcome, token_in

from .registry import promise


def signals_of(entry):
    return {run.notes["signal"] for run in entry.runs if "signal" in run.notes}


@promise
def a_stored_step_runs_once(history):
    for entry in history.entries:
        if sum(bool(run.notes.get("stepped")) for run in entry.runs) > 1:
            yield f"{entry} stored its step twice"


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
