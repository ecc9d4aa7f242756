"""What counts as waiting outside the workflow. This reads asyncio's private state, so run it on each new Python."""

import asyncio

import pytest
from apps.outside import STYLES

from ackline._workflow.awaits import Walk


def leads_outside(handler):
    """The handler gets a function that stands for an operation, or for a step if it is given something to await."""
    inside = {}

    async def operation(awaitable=None):
        inside[asyncio.current_task()] = awaitable = awaitable or asyncio.sleep(60)
        await awaitable

    async def main():
        task = asyncio.create_task(handler(operation))
        for _ in range(20):
            await asyncio.sleep(0)
        assert not task.done()
        return Walk(task, inside).leads_outside

    return asyncio.run(main())


async def bare_future():
    await asyncio.Future()


async def spin():
    for _ in range(1000):
        await asyncio.sleep(0)


@pytest.mark.parametrize("together", STYLES.values(), ids=STYLES)
@pytest.mark.parametrize(
    ("leaf", "expected"),
    [
        (lambda operation: asyncio.sleep(60), True),
        (lambda operation: bare_future(), True),
        (lambda operation: asyncio.wait_for(asyncio.Future(), 60), True),
        (lambda operation: spin(), True),
        (lambda operation: operation(), False),
        (lambda operation: operation(STYLES["group"](asyncio.sleep(60))), False),
        (lambda operation: asyncio.Event().wait(), False),
        (lambda operation: asyncio.Semaphore(0).acquire(), False),
        (lambda operation: asyncio.Queue().get(), False),
    ],
    ids=["timer", "future", "timed future", "spin", "operation", "step", "event", "semaphore", "queue"],
)
def test_a_wait_is_found_through_what_joins_it(together, leaf, expected):
    assert leads_outside(lambda operation: together(leaf(operation), operation())) is expected


def test_a_task_that_nothing_awaits_does_not_count():
    async def handler(operation):
        background = asyncio.create_task(asyncio.sleep(60))
        await operation()
        await background

    assert not leads_outside(handler)


def test_a_lazy_variable_is_not_loaded():
    loads = []

    class Lazy:
        @property
        def __class__(self):
            loads.append(1)
            return Lazy

    async def handler(operation):
        lazy = Lazy()
        await operation()
        return lazy

    assert (leads_outside(handler), loads) == (False, [])
