"""Tasks with wrappers, and with annotations that only a type checker was meant to read."""

from __future__ import annotations

import asyncio
import functools
import sqlite3
from typing import TYPE_CHECKING

from ackline import App, current_job

if TYPE_CHECKING:
    from collections.abc import Sequence
    from datetime import date

    from _typeshed import SupportsRead

app = App()


def passing_on(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def by_position(function):
    return functools.wraps(function)(lambda *args: function(*args))


def in_its_own_loop(function):
    return functools.wraps(function)(lambda **kwargs: asyncio.run(function(**kwargs)))


def with_database(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(sqlite3.connect(":memory:"), *args, **kwargs))


def with_factor(function):
    return functools.wraps(function)(lambda n: function(n, factor=2))


def with_tenant(function):
    return functools.wraps(function)(lambda *args, tenant, **kwargs: f"{tenant} {function(*args, **kwargs)}")


@app.task
def latest(days: Sequence[date]) -> date:
    return max(days)


@app.task
def only_in_stubs(n: int) -> list[SupportsRead[str] | int]:
    return [n]


@app.task
@passing_on
async def around_async(n: int) -> int:
    await current_job().asave_checkpoint(n)
    return await current_job().workflow.astep("double", lambda: current_job().checkpoint * 2)


@app.task
@in_its_own_loop
async def own_loop(n: int) -> int:
    return n * 2


@app.task
@by_position
def positional(n: int, factor: int = 2) -> int:
    return n * factor


@app.task
@with_database
def injected(database: sqlite3.Connection, n: int) -> int:
    return database.execute("SELECT ? * 2", [n]).fetchone()[0]


@app.task
@with_factor
def narrowed(n: int, factor: int) -> int:
    return n * factor


@app.task
@functools.cache
def cached(n: int) -> int:
    return n * 2


@app.task
@with_tenant
def widened(n: int) -> str:
    return str(n)


around_task = app.task(type="around_task")(passing_on(positional))
