"""What a replay makes of a step's exception."""

import asyncio
import dataclasses
import json
import subprocess
import sys
import urllib.error
from datetime import UTC, datetime

import pydantic
import pytest

from ackline import (
    App,
    ChildFailed,
    EncodeError,
    EnqueueError,
    Outcome,
    Retry,
    StepFailed,
    current_job,
    testing,
)


class Refused(Exception):
    made = 0

    def __new__(cls, *args):
        cls.made += 1
        return super().__new__(cls)

    def __init__(self, code, response):
        super().__init__(code, response)
        self.code, self.response = code, response

    def __str__(self):
        return f"{self.code} from {self.response.__name__}"


@dataclasses.dataclass(frozen=True)
class Frozen(Exception):
    codes: tuple[int, ...]


class Slotted(Exception):
    __slots__ = ("code",)

    def __init__(self, code):
        self.code = code


def replayed(make):
    """Return what the replay raises in place of the error that `make` returns."""
    app, caught = App(), []

    def fail():
        raise make()

    @app.task
    def flow():
        try:
            current_job().workflow.step("fail", fail)
        except Exception as error:
            caught.append(error)
        current_job().workflow.sleep("nap", 3600)

    with testing.capture(app) as jobs:
        assert jobs.run(flow.prepare()).state == "succeeded"
    first, again = caught
    assert again is not first
    return again


def raised_by(function, *args):
    with pytest.raises(Exception) as caught:  # noqa: PT011
        function(*args)
    return caught.value


DEAD = Outcome(id="a", state="dead", attempts=2, finished_at=datetime(2030, 5, 1, tzinfo=UTC), error="no")
DOWN = LookupError("down")


@pytest.mark.parametrize(
    ("error", "attributes"),
    [
        (Exception(), []),
        (KeyError("sku", 1.0, {1: [None]}), []),
        (OSError(13, "denied", "a", None, "b"), ["errno", "strerror", "filename", "filename2"]),
        (TimeoutError("slow"), ["errno"]),
        (raised_by(json.loads, "{"), ["pos", "lineno"]),
        (subprocess.CalledProcessError(2, ["ls"]), ["returncode", "cmd"]),
        (Frozen((1, 2)), ["codes"]),
        (Slotted(7), ["code"]),
        (Retry(30), ["delay"]),
        (EncodeError("order.due", "is NaN"), ["path"]),
        (EnqueueError({0: "a"}, [1], [2], "down"), ["added", "uncertain"]),
        (ChildFailed("ship", [DEAD], [DEAD]), ["name", "outcomes", "failed"]),
    ],
    ids=lambda each: type(each).__name__ if isinstance(each, Exception) else "",
)
def test_an_error_comes_back_equal(error, attributes):
    again = replayed(lambda: error)
    assert (type(again), str(again), again.args) == (type(error), str(error), error.args)
    assert [getattr(again, name) for name in attributes] == [getattr(error, name) for name in attributes]


def test_what_json_cannot_carry_is_left_out_and_no_constructor_runs():
    before = Refused.made
    again = replayed(lambda: Refused(402, json))
    assert isinstance(again, Refused)
    assert (str(again), again.args, again.code, Refused.made) == ("402 from json", (402, None), 402, before + 1)
    assert not hasattr(again, "response")


def test_errors_inside_an_error_come_back():
    def make():
        error = ExceptionGroup("both", [urllib.error.URLError(OSError(111, "refused")), ExceptionGroup("in", [DOWN])])
        error.__cause__ = DOWN
        return error

    again = replayed(make)
    url, inner = again.exceptions
    assert (str(again), url.reason.errno, repr(again.__cause__)) == ("both (2 sub-exceptions)", 111, repr(DOWN))
    assert [repr(each) for each in inner.exceptions] == [repr(DOWN)]


def test_a_validation_error_keeps_its_class_and_its_places():
    error = raised_by(pydantic.TypeAdapter(list[int]).validate_python, [1, "x"])
    again = replayed(lambda: error)
    assert isinstance(again, pydantic.ValidationError)
    assert (str(again), [(each["type"], each["loc"]) for each in again.errors()]) == (
        str(error),
        [("int_parsing", (1,))],
    )


def test_a_huge_or_circular_error_is_cut_down():
    def make():
        error = ValueError("\x01" * (2 << 20))
        error.body, error.itself, error.loop, error.name, error.code = "x" * (2 << 20), error, [], "\udcff", 7
        error.loop += [error.loop, error.loop]
        return error

    again = replayed(make)
    assert (type(again), vars(again), len(str(again))) == (ValueError, {"code": 7}, 65537)


def test_a_huge_group_keeps_a_member_of_each_class():
    again = replayed(lambda: ExceptionGroup("many", [*(ValueError("x" * 500) for _ in range(3000)), KeyError("last")]))
    assert str(again) == "many (3001 sub-exceptions)"
    assert {type(each) for each in again.exceptions} == {ValueError, KeyError}


@pytest.mark.parametrize("base", [Exception, ConnectionError])
def test_a_class_that_is_not_imported_becomes_step_failed(base):
    app, gone = App(), type("Gone", (base,), {"__module__": "this"})

    @app.task
    def flow():
        workflow = current_job().workflow
        try:
            workflow.step("fail", lambda: throw(gone("no route")))
        except base as error:
            caught = error
        # The replay finds no class of the stored name.
        gone.__module__ = "elsewhere"
        workflow.sleep("nap", 3600)
        return [isinstance(caught, StepFailed), caught.class_name, str(caught)]

    with testing.capture(app) as jobs:
        assert jobs.run(flow.prepare()).output == [True, "Gone", "no route"]
    assert "this" not in sys.modules


def throw(error):
    raise error


def test_a_local_class_is_that_of_its_own_run():
    app, others = App(), []

    def define():
        class Local(Exception):
            pass

        return Local

    @app.task
    async def flow():
        workflow, own = current_job().workflow, define()
        # Another job of the same process has defined it since.
        others.append(define())

        async def branch():
            try:
                await workflow.astep("fail", lambda: throw(own("no")))
            except own:
                return "caught"

        results = await asyncio.gather(branch())
        await workflow.asleep("nap", 3600)
        return results

    with testing.capture(app) as jobs:
        assert (jobs.run(flow.prepare()).output, len(others)) == (["caught"], 2)
