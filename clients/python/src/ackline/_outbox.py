"""Writes a job as a row of the table ackline_outbox, through the caller's own connection."""

from __future__ import annotations

import contextlib
import copy
import importlib
import inspect
import json
import sys
import uuid
from typing import Any, NamedTuple

from ._new_job import NewJob

_COLUMNS = ("queue", "type", "payload", "payload_bytes", "fields")
_PLACEHOLDERS = {"qmark": "?", "format": "%s", "pyformat": "%s"}

Row = dict[str, str | bytes | None]


class OutboxTicket(NamedTuple):
    """Names the job of one row. `OutboxTicket(*values)` makes it again from its stored values."""

    id: str
    # Its id could also be another job's, so its outcome is sent to this reply stream. It is empty if the job has one.
    reply_to: str | None


def with_ticket(job: NewJob) -> tuple[NewJob, OutboxTicket]:
    job, unique = copy.copy(job), uuid.uuid4().hex
    if "id" not in job._fields:
        job.update(id=unique)
        return job, OutboxTicket(unique, None)
    if "reply_to" in job._fields:
        return job, OutboxTicket(job._fields["id"], "")
    job.update(reply_to=unique)
    return job, OutboxTicket(job._fields["id"], unique)


def insert(connection: Any, job: NewJob) -> None:
    if inspect.iscoroutinefunction(getattr(connection, "execute", None)):
        raise TypeError("this connection is asynchronous, so await enqueue_in on an AsyncClient")
    row, connection = _row(job), _own_connection(connection)
    if _is_from(connection, "sqlalchemy"):
        connection.execute(_sqlalchemy_statement(), row)
    elif hasattr(connection, "cursor"):
        with contextlib.closing(connection.cursor()) as cursor:
            cursor.execute(_statement(connection), list(row.values()))
    else:
        raise _not_a_connection(connection)


async def ainsert(connection: Any, job: NewJob) -> None:
    if not inspect.iscoroutinefunction(getattr(connection, "execute", None)):
        raise TypeError("this connection is not asynchronous, so call enqueue_in on a Client")
    if _is_from(connection, "sqlalchemy"):
        await connection.execute(_sqlalchemy_statement(), _row(job))
    else:
        connection = _own_connection(connection)
        await connection.execute(_statement(connection), list(_row(job).values()))


def django_connection(alias: str) -> Any:
    return importlib.import_module("django.db").connections[alias]


def _row(job: NewJob) -> Row:
    # Only ASCII is safe in every character set, and Postgres has no place for a NUL in a text.
    text = job._data.decode() if job._data.isascii() and b"\0" not in job._data else None
    type = job.type if job.type is not None and job.type.isascii() else None
    fields = json.dumps({name: value for name, value in job._fields.items() if name != "type" or type is None})
    return dict(zip(_COLUMNS, (job.queue, type, text, job._data if text is None else None, fields), strict=True))


def _own_connection(given: Any) -> Any:
    """A statement on the caller's cursor would end the results that it is reading."""
    return getattr(given, "connection", given) if hasattr(given, "fetchone") else given


def _packages(connection: object) -> list[str]:
    return [kind.__module__.partition(".")[0] for kind in type(connection).__mro__]


def _is_from(connection: object, package: str) -> bool:
    return package in _packages(connection)


def _sql(placeholders: list[str]) -> str:
    return f"INSERT INTO ackline_outbox ({', '.join(_COLUMNS)}) VALUES ({', '.join(placeholders)})"


def _sqlalchemy_statement() -> Any:
    return sys.modules["sqlalchemy"].text(_sql([f":{name}" for name in _COLUMNS]))


def _statement(connection: object) -> str:
    for package in _packages(connection):
        style = "format" if package == "django" else getattr(sys.modules.get(package), "paramstyle", "")
        if style in _PLACEHOLDERS:
            return _sql([_PLACEHOLDERS[style]] * len(_COLUMNS))
    raise _not_a_connection(connection)


def _not_a_connection(connection: object) -> TypeError:
    return TypeError(f"expected a connection of SQLAlchemy, Django or a DB-API driver, not {type(connection).__name__}")
