"""Enqueues in transactions, and prints the results. With the argument `away` or `later`, Redis is not there."""

import contextlib
import json
import sys
import time
from datetime import UTC, datetime

import django

django.setup()

from django.db import transaction  # noqa: E402

from ackline.django import using  # noqa: E402
from ackline.django._outbox import waiting_record  # noqa: E402
from till.tasks import add, double  # noqa: E402

LATER = datetime(2100, 1, 1, tzinfo=UTC)


def value_of(result):
    deadline = time.monotonic() + 30
    while not result.is_finished and time.monotonic() < deadline:
        assert result.status != "FAILED"
        result.refresh()
    return result.return_value


if sys.argv[1:] == ["away"]:
    with transaction.atomic():
        result = add.using(priority=5).enqueue(20, 22)
        double.apply_async([50], task_id="while-away", ignore_result=True)
        found = add.get_result(result.id)
        assert (found.args, found.task.priority, found.enqueued_at) == ([20, 22], 5, result.enqueued_at)
        assert [waiting_record("default", part) for part in ("id", "default", "5")] == [None] * 3
    print(result.id)
elif sys.argv[1:] == ["later"]:
    print(add.using(priority=5, run_after=LATER).enqueue(20, 22).id)
elif sys.argv[1:2] == ["find"]:
    deadline = time.monotonic() + 30
    while waiting_record("default", sys.argv[2]):
        assert time.monotonic() < deadline
    found = add.get_result(sys.argv[2])
    assert (found.status, found.args, found.task.priority, found.task.run_after) == ("READY", [20, 22], 5, LATER)
else:
    with contextlib.suppress(KeyError), transaction.atomic():
        using(add, id="undone").enqueue(0, 0)
        double.apply_async([0], task_id="undone")
        raise KeyError
    with transaction.atomic():
        plain, chain = add.enqueue(1, 2), (double.s(1) | double.s()).delay()
        plain.refresh()
    named = [value_of(using(add, id="sum").enqueue(1, 1)) for _ in range(2)]
    print(json.dumps([value_of(plain), chain.get(timeout=30), *named]))
