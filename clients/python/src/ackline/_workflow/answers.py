"""Turns the worker's answers to calls and waits into the values that a task gets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._codec import PLAIN, Codec, DecodeError
from .._errors import ChildFailed, PermanentError
from .._link import Message
from .._new_job import NewJob
from .._outcome import Unreadable, read_outcome
from .._signal import Signal


@dataclass(frozen=True, slots=True)
class Winner:
    """What came first in `Workflow.first`. `value` is a signal's payload, a job's output, or None for a sleep."""

    name: str
    value: Any


def outputs(name: str, jobs: list[NewJob], members: list[Message]) -> list[Any]:
    codecs = {job.type: job._output_codec for job in jobs if job._output_codec is not None}
    outcomes = [read_outcome(each, lambda type: codecs.get(type, PLAIN)) for each in members]
    if failed := [each for each in outcomes if each.state != "succeeded" or isinstance(each._output, Unreadable)]:
        raise ChildFailed(name, outcomes, failed)
    return [each.output for each in outcomes]


def signal(name: str, codec: Codec, value: Message | None) -> Signal | None:
    try:
        return None if value is None else Signal(codec.decode(value.get("payload"), "payload"))
    except DecodeError as error:
        raise PermanentError(f"the signal {name!r} does not fit its type: {error}") from None


def winner(jobs: Mapping[str, NewJob] | None, value: Message) -> Winner:
    name = value["name"]
    if jobs and name in jobs:
        return Winner(name, outputs(name, [jobs[name]], [value["outcome"]])[0])
    return Winner(name, value.get("payload"))
