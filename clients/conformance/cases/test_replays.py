"""A replay takes the same path, or the job is dead."""

import json
import time

import pytest

from rig.engines import output

NAP = {"sleep": "nap", "seconds": 0.02}
GO = {"signal": "go"}


def step(name, **more):
    return {"step": name, "value": name, **more}


def echo(payload):
    return {"type": "echo", "payload": payload}


@pytest.fixture
def add(engine, style, file):
    return lambda *ops, **fields: engine.add(style, {"file": str(file), "ops": ops}, **fields)


@pytest.fixture
def notes(file):
    return lambda: file.read_text().splitlines()


@pytest.fixture
def code(tmp_path):
    """Sets what the operation that it gives will run."""

    def deploy(*ops):
        (tmp_path / "code.json").write_text(json.dumps(ops))
        return {"load": str(tmp_path / "code.json")}

    return deploy


@pytest.fixture
def branches(language, style):
    if language == "php" or style == "plain_script":
        pytest.skip("this handler has no parallel branches")


def test_the_handler_starts_from_the_top_after_every_wait(engine, add, notes):
    nap = {"sleep": "nap", "seconds": 0.3}
    output(engine, add({"note": "top"}, step("insert"), nap, {"call": "child", **echo(1)}))
    assert notes() == ["top", "insert", "top", "top"]


def test_branches_that_share_names_keep_their_own_results(engine, add, notes):
    def branch(customer, ms):
        return [step("render", value=customer, ms=ms), step("upload", value=f"{customer}.pdf")]

    job = add({"all": [branch("ada", 60), branch("bob", 0)]}, NAP)
    assert output(engine, job)[0] == [["ada", "ada.pdf"], ["bob", "bob.pdf"]]
    assert len(notes()) == 4


def test_such_branches_are_dead_if_they_wait_outside_steps(engine, add, branches):
    def branch(customer, ms):
        return [{"pause": ms}, step("render", value=customer)]

    outcome = engine.outcome(add({"all": [branch("ada", 150), branch("bob", 30)]}, NAP))
    assert outcome["state"] == "dead"
    assert 'the step "render" is used by parallel branches' in outcome["error"]


def test_waiting_outside_steps_is_harmless_on_the_main_line_and_with_own_names(engine, add):
    pause, own = {"pause": 20}, [[{"pause": 40}, step("ada")], [step("bob")]]
    job = add({"all": own}, pause, step("page"), pause, step("page"), NAP)
    assert output(engine, job) == [[[None, "ada"], ["bob"]], None, "page", None, "page", None]


def test_a_caught_failure_is_replayed_as_its_class(engine, add, notes):
    job = add(step("ship", fails=1, catch=[step("refund"), NAP]), step("mail", fails=1))
    caught = {"caught": "declined ship", "code": 402, "then": ["refund", None]}
    assert output(engine, job) == [caught, "mail"]
    assert notes() == ["ship", "refund", "mail", "mail"]


def test_a_loop_of_five_tries_makes_five_calls(engine, add, notes):
    output(engine, add(*[step("pay", fails=99, catch=[NAP])] * 5))
    assert notes() == ["pay"] * 5


def test_a_steps_own_retries_spend_no_attempt(engine, add, notes):
    flaky = {"max_attempts": 3, "backoff": 0.01}
    outcome = engine.outcome(add(step("a", fails=2, **flaky), step("b", fails=9, **flaky)))
    assert (outcome["state"], outcome["attempts"]) == ("dead", 1)
    assert "declined b" in outcome["error"]
    assert "".join(notes()) == "aaabbb"


def test_the_first_winner_of_a_race_stays_the_winner(engine, add, notes, branches):
    race = [[{"signal": "approve"}], [{"signal": "reject"}]]
    job = add({"race": race, "then": [[step("ship")], [step("refund")]]}, GO)
    engine.signal(job, "reject")
    engine.wait_for(job, "go")
    engine.signal(job, "approve")
    engine.signal(job, "go")
    assert output(engine, job)[0]["index"] == 1
    assert notes() == ["refund"]


def test_first_takes_the_earliest_signal_and_leaves_the_others(engine, add):
    job = add(GO, {"first": "decision", "signals": ["approve", "reject"]}, NAP, {"signal": "approve"})
    for name in ("reject", "approve", "go"):
        engine.signal(job, name, name)
    assert output(engine, job)[1:] == [
        {"name": "reject", "value": "reject", "then": []},
        None,
        {"payload": "approve"},
    ]


def test_first_is_won_by_a_child_or_a_sleep_and_cancels_the_losers(engine, style, add, notes, file):
    ops = [{"on_cancel": [step("undo")]}, {"sleep": "long", "seconds": 3600}, step("ship")]
    slow = {"type": style, "payload": {"file": str(file), "ops": ops}}
    late = {"first": "quote", "jobs": {"slow": slow}, "sleeps": {"late": 0.5}}
    quick = {"first": "quote", "jobs": {"quick": echo(7)}, "sleeps": {"late": 3600}}
    values = output(engine, add(late, quick))
    assert [(value["name"], value["value"]) for value in values] == [("late", None), ("quick", 7)]
    assert "ship" not in notes()


def test_reordered_children_keep_their_outputs_even_with_a_timestamp(engine, add, code):
    def bill(names, at):
        return {"call_all": "bill", "jobs": [echo([name, at]) for name in names]}

    now = int(time.time())
    job = add(code(bill("abc", now)), GO)
    engine.wait_for(job, "go")
    code(bill("cab", now + 5))
    engine.signal(job, "go")
    assert output(engine, job)[0] == [[["c", now], ["a", now], ["b", now]]]


@pytest.mark.parametrize(
    ("after", "error"),
    [
        ([{"call": "ship", **echo(1)}], 'comes to the call "ship" instead'),
        ([step("ship"), {"call_all": "bill", "jobs": [echo(1)]}], "has 1 jobs, but had 2"),
        ([step("ship"), {"call_all": "bill", "jobs": [echo(1), echo(3)]}], "another job at place 2"),
    ],
)
def test_changed_code_makes_the_job_dead(engine, add, code, notes, after, error):
    job = add(code(step("ship"), {"call_all": "bill", "jobs": [echo(1), echo(2)]}), GO)
    engine.wait_for(job, "go")
    code(*after)
    engine.signal(job, "go")
    outcome = engine.outcome(job)
    assert outcome["state"] == "dead"
    assert error in outcome["error"]
    assert notes() == ["ship"]


def test_a_patch_tells_old_workflows_from_new_ones(engine, add, code):
    old = add(code(step("ship")), GO)
    engine.wait_for(old, "go")
    new = add(code({"patched": "insure", "new": [step("insure")], "old": []}, step("ship")), GO)
    for job, taken in ((old, []), (new, ["insure"])):
        engine.signal(job, "go")
        assert output(engine, job)[0] == [taken, "ship"]


def test_a_kit_replays_a_journal_from_the_worker(served, kit, style, code, file, notes, tmp_path):
    ops = [step("ship", fails=1, catch=[]), {"call": "pack", **echo(1)}]
    job = served.add(style, {"file": str(file), "ops": [code(*ops), GO]})
    served.suspended_for(job, "go")
    export = tmp_path / "export.json"
    export.write_text(json.dumps(served.act("export", job)))
    code({"patched": "insure", "new": [step("insure")], "old": []}, *ops)
    kit.replay(export)
    code(ops[0], {"call": "pack", **echo(2)})
    with pytest.raises(RuntimeError, match="left its path"):
        kit.replay(export)
    assert notes() == ["ship"]


def test_a_workflow_continues_as_new_with_its_signals_and_a_new_key(engine, add, notes, file):
    job = add(step("a"), GO, {"continue_as_new": {"file": str(file), "ops": [step("a"), GO, {"key": True}]}})
    engine.signal(job, "go", 1)
    engine.signal(job, "go", 2)
    *values, key = output(engine, job)
    assert (values, key[-2:], notes()) == (["a", {"payload": 2}], "-1", ["a", "a"])


def test_a_cancel_runs_the_clean_ups_last_first(engine, add, notes):
    refund = {"on_cancel": [NAP, step("refund", fails=1)]}
    release = {"on_cancel": [{"call": "release", **echo(1)}, step("release")]}
    job = add(step("charge"), refund, release, GO, {"on_cancel": [step("recall")]}, step("ship"))
    engine.wait_for(job, "go")
    engine.cancel(job)
    assert engine.outcome(job)["state"] == "cancelled"
    assert notes() == ["charge", "release", "refund", "refund"]


def test_a_signals_id_is_unique_for_its_workflow_and_name(engine, add):
    for job in (add({"signal": "other"}, GO, GO) for _ in range(2)):
        engine.signal(job, "other", 0, id="event")
        engine.signal(job, "go", 1, id="event")
        engine.wait_for(job, "go #2")
        engine.signal(job, "go", 2, id="event")
        engine.signal(job, "go", 3)
        assert [value["payload"] for value in output(engine, job)] == [0, 1, 3]
