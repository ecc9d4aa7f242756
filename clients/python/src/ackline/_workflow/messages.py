"""Checks the arguments of the operations, and writes their requests."""

from collections.abc import Iterable, Mapping

from .. import _values
from .._codec import notes
from .._errors import PermanentError
from .._link import MAX_LINE, Message
from .._new_job import NewJob, WireJob, wire_payload
from .._values import Duration


def named(op: str, name: str) -> Message:
    return {"op": op, "name": _values.label("name", name)}


def step(name: str, max_attempts: int | None, backoff: Duration | None, max_backoff: Duration | None) -> Message:
    message = named("step", name)
    if max_attempts is not None:
        message["max_attempts"] = _values.count("max_attempts", max_attempts)
    for option, value in (("backoff", backoff), ("max_backoff", max_backoff)):
        if value is not None:
            if max_attempts is None:
                raise ValueError(f"a step's {option} needs max_attempts")
            message[option] = _values.pause(option, value)
    return message


def sleep(name: str, duration: Duration) -> Message:
    return named("sleep", name) | {"delay": _values.delay("duration", duration)}


def call(name: str, jobs: list[NewJob]) -> Message:
    return _bounded(f"the jobs of the call {name!r}", named("call", name) | {"jobs": [WireJob(job) for job in jobs]})


def wait_for_signal(name: str, timeout: Duration | None) -> Message:
    message = named("wait_for_signal", name)
    return message if timeout is None else message | {"timeout": _values.delay("timeout", timeout)}


def first(
    name: str, signals: Iterable[str], sleeps: Mapping[str, Duration] | None, jobs: Mapping[str, NewJob] | None
) -> Message:
    if isinstance(signals, str):
        raise TypeError("signals must be a list of names, not one str")
    of: list[Message] = [{"name": each} for each in signals]
    of += ({"name": each, "delay": _values.delay("a sleep", delay)} for each, delay in (sleeps or {}).items())
    of += ({"name": each, "job": WireJob(job)} for each, job in (jobs or {}).items())
    for each in of:
        _values.label("the name of a signal, a sleep or a job", each["name"])
    return _bounded(f"the jobs of {name!r}", named("first", name) | {"of": of})


def continue_as_new(job: NewJob) -> Message:
    # An empty field removes the old one, which would be applied to the new payload.
    fields = {**(job.options.get("meta") or {}), "encoding": "", notes.FIELD: job._fields.get(notes.FIELD, "")}
    return _bounded("the new arguments", {"op": "continue_as_new", "job": wire_payload(fields, job._data)})


def _bounded(subject: str, message: Message) -> Message:
    # The margin is for the members that every request gets.
    if (size := len(_values.encode(message))) >= MAX_LINE - 200:
        raise PermanentError(f"{subject} are {size} bytes, which is over the limit of 64 MiB")
    return message
