"""Through the real worker, a value arrives equal, or is refused with the name of its field.

ROUND_TRIP_SEEDS=0:20000 tries other seeds.
"""

import contextlib
import dataclasses
import os
import pickle
from datetime import datetime
from decimal import Decimal
from functools import partial

import pytest
from apps import round_trips
from apps.shapes import SHAPES, Event, Login, generate
from conftest import Worker
from pydantic import BaseModel, SecretStr

from ackline import EncodeError, OutputError

SEEDS = range(*map(int, os.environ.get("ROUND_TRIP_SEEDS", "0:300").split(":")))
PATIENCE = 30 + len(SEEDS) / 10


@pytest.fixture(scope="module")
def queue(port, tmp_path_factory):
    with Worker(port, tmp_path_factory.mktemp("worker")).start("apps.round_trips") as worker:
        yield worker.queue


def fingerprint(value, *, unset, zones):
    """Everything that a task could notice about a value."""

    def of(value):
        if isinstance(value, BaseModel):
            return type(value), of(vars(value)), value.model_fields_set - {"kind"} if unset else None
        if dataclasses.is_dataclass(value):
            return type(value), of(vars(value))
        if isinstance(value, dict):
            return type(value), [(of(key), of(item)) for key, item in value.items()]
        if isinstance(value, list | tuple):
            return type(value), [of(item) for item in value]
        if isinstance(value, datetime):
            return value.isoformat(), zones and getattr(value.tzinfo, "key", None)
        return type(value), repr(value) if isinstance(value, float | Decimal) else value

    return of(value)


@contextlib.contextmanager
def naming(seed):
    try:
        yield
    except Exception as error:
        error.add_note(f"ROUND_TRIP_SEEDS={seed}:{seed + 1} repeats this, for {SHAPES[generate(seed)[0]].annotation}")
        raise


def check(send, field, *, unset=True, zones=False, must_refuse=lambda _: False):
    """`send` returns the text of a refusal, or a function that waits for that or for what has arrived."""

    def start(seed):
        with naming(seed):
            return send(seed, *generate(seed)[:2])

    refused = 0
    for seed, sent in [(seed, start(seed)) for seed in SEEDS]:
        shape, value, is_spoiled = generate(seed)
        with naming(seed):
            arrivals = sent() if callable(sent) else sent
            if isinstance(arrivals, str):
                assert is_spoiled or must_refuse(value), f"an ordinary value was refused: {arrivals}"
                assert arrivals.startswith(tuple(field + next for next in " .["))
                refused += 1
                continue
            assert not must_refuse(value)
            for arrived in arrivals:
                if fingerprint(arrived, unset=unset, zones=zones) != fingerprint(value, unset=unset, zones=zones):
                    # A declared float takes an int, and a declared dict or str takes a subclass.
                    assert is_spoiled
                    assert SHAPES[shape] is not SHAPES[0]
                    assert arrived == value or plainly(arrived) == plainly(value)
    assert refused or len(SEEDS) < 100


def plainly(value):
    """Python holds two times in different zones unequal if the clocks skip or repeat either."""
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        return type(value), plainly(vars(value))
    if isinstance(value, dict):
        return {key: plainly(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return isinstance(value, list), [plainly(item) for item in value]
    return (value.isoformat(),) if isinstance(value, datetime) else value


def hides_something(value):
    """An event's serializer shows only a part of its time."""
    if isinstance(value, Event) or (isinstance(value, Login) and "salt" in value.model_fields_set):
        return True
    if isinstance(value, SecretStr):
        return str(value) != value.get_secret_value()
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        value = vars(value)
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return any(map(hides_something, items))


def read(witness):
    return pickle.loads(bytes.fromhex(witness))


def output_of(outcome):
    assert outcome.state == "succeeded", outcome.error
    return outcome.output


def test_arguments(client, queue):
    def send(seed, shape, value):
        try:
            job = round_trips.TASKS[shape][0].using(queue=queue).prepare(value)
        except EncodeError as error:
            return str(error)
        return lambda: [read(output_of(client.enqueue_and_wait(job, timeout=30)))]

    check(send, "value", zones=True)


def test_outputs(client, queue):
    def receive(job):
        outcome = client.enqueue_and_wait(job, timeout=30)
        try:
            return [output_of(outcome)]
        except OutputError:
            return outcome.output_error

    def send(seed, shape, value):
        return partial(receive, round_trips.TASKS[shape][1].using(queue=queue).prepare(seed))

    check(send, "output", unset=False, must_refuse=hides_something)


def test_step_results_before_and_after_a_replay(client, queue):
    def receive(id):
        outcome = client.wait(queue, id, timeout=PATIENCE)
        if outcome.state == "dead" and "cannot be stored: " in outcome.error:
            return outcome.error.partition("cannot be stored: ")[2]
        return [read(each) for each in output_of(outcome)]

    def send(seed, shape, value):
        return partial(receive, client.enqueue(round_trips.step.using(queue=queue).prepare(seed)))

    check(send, "result")


def test_signals(client, queue):
    def send(seed, shape, value):
        id = client.enqueue(round_trips.signal.using(queue=queue).prepare(shape))
        try:
            client.signal(queue, id, "go", value, as_type=SHAPES[shape].annotation)
        except EncodeError as error:
            return str(error)
        return lambda: [read(output_of(client.wait(queue, id, timeout=PATIENCE)))]

    check(send, "payload")
