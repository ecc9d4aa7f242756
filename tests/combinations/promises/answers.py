"""What an operator is told of an action is true."""

from lives import SLACK

from .registry import promise


def survivors(history, call):
    """The lives that a call was about, and that went on from before it until after it."""
    return [
        life
        for life in history.lives()
        if call.covers(life.entry) and life.entry.is_sound and life.surely_spans(call)
        if call.target == life.entry.id or is_still_a_job(life, call)
    ]


def is_still_a_job(life, call):
    return life.is_own or any(run.end > call.answered for run in life.runs)


def was_stopped(life, call):
    later_runs = [
        run for run in life.runs if run.end > call.answered and not run.cleans_up
    ]
    replaced = life.owner and life.owner.sent > call.answered
    return len(later_runs) <= 1 and life.state != "expired" and not replaced


@promise
def a_cancel_is_true(history):
    for call in history.calls_of("cancel"):
        result, left = call.body.get("result"), survivors(history, call)
        if result == "stopping":
            left = [life for life in left if not was_stopped(life, call)]
        elif call.ok and result != "cancelled":
            yield f"{call} answered {result}"
            continue
        if left and call.status != 503:
            yield f"{call} answered {result or call.body['detail']}, and {left} went on"
        lives = [life for life in history.lives() if call.covers(life.entry)]
        states = {life.state for life in lives}
        if result == "cancelled" and states and "cancelled" not in states:
            yield f"{call} answered cancelled, and none of {lives} was"


@promise
def a_delete_is_true(history):
    for call in history.calls_of("delete"):
        left = survivors(history, call)
        by_entry_id = [life for life in left if life.entry.entry_id == call.target]
        if (call.status == 404 and left) or (call.ok and by_entry_id):
            yield f"{left} went on after {call}"


@promise
def a_clear_is_true(history):
    for call in history.successful("clear"):
        left = survivors(history, call)
        if len(left) > call.body["running"]:
            yield f"{call} answered {call.body}, and {left} went on"
        elif call.details["running"] and not all(was_stopped(x, call) for x in left):
            yield f"{call} was to stop the running jobs, and {left} went on"
        there = [
            x for x in history.lives() if call.covers(x.entry) and x.may_meet(call)
        ]
        most = sum(life.state == "cancelled" for life in there)
        # Those have no reply stream.
        most += len(history.successful("signal", "rerun"))
        if call.body["cancelled"] > most:
            yield f"{call} answered {call.body}, and at most {most} were cancelled"


@promise
def a_retry_is_true(history):
    revived = [life for life in history.lives() if not life.is_first]
    calls = history.successful("retry_dead", "replay")
    for call in calls if not history.successful("rerun") else []:
        possible = [life for life in revived if call in life.revivals]
        certain = [life for life in revived if life.revivals == [call]]
        if not len(certain) <= call.body["count"] <= len(possible):
            yield f"{call} answered {call.body}, and {possible} came back"
    for call in history.successful("retry", "run_now"):
        lives = [life for life in history.lives() if call.covers(life.entry)]
        if lives and not any(life.may_meet(call) for life in lives):
            yield f"{call} moved none of {lives}"


@promise
def a_retry_leaves_out_no_job(history):
    removals = history.calls_of("purge", "delete")
    for entry in history.entries:
        last, alone = entry.lives[-1], len(history.with_id(entry.id)) <= 1
        kept = entry.valid and not any(call.covers(entry) for call in removals)
        if not (last.is_own and last.state == "dead" and kept and alone):
            continue
        for call in history.calls_of("retry", "retry_dead", "replay"):
            asked = call.covers(entry) and call.sent > last.finished + SLACK
            if asked and call.status != 503:
                yield f"{entry} stayed dead after {call}: {call.body}"
