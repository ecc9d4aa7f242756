"""The state of a job that has no outcome, either because it has not ended or because its outcome is gone."""

import re
import time
from typing import Any, Literal, TypeAlias

from redis.client import NEVER_DECODE
from redis.exceptions import NoPermissionError

from .._client import Client
from .._tickets import _position
from ._records import numbered, text

State: TypeAlias = Literal["waiting", "running", "ended"]

# The layout of the worker's private keys that this module can read.
_LAYOUT = "2"
# How far the clock of a producer may be behind that of Redis, in seconds.
_CLOCK_SKEW = 300


def locate(client: Client, id: str, record: dict[str, Any]) -> State:
    may_be_running = record.get("running_until", 0) > time.time()
    try:
        state = _ask_queue(client.redis, client._stream(record["queue"]), id, record, may_be_running)
        # In another layout, every job would seem to have ended.
        if state != "ended" or text(client.redis.hget(f"{client._prefix}:layout", "version") or _LAYOUT) == _LAYOUT:
            return state
    except NoPermissionError:
        pass
    # Then only what the task has noted itself is known. It notes a success before the worker stores the output.
    if record.get("succeeded") and may_be_running:
        return "running"
    return "ended" if record.get("finished_at") else "running" if may_be_running else "waiting"


def _ask_queue(redis: Any, stream: str, id: str, record: dict[str, Any], may_be_running: bool) -> State:
    # An entry gets its place in `job_ids` before it leaves the stream, so the stream is read first.
    if not numbered(record, "start") and _is_in_stream(redis, stream, record):
        return "waiting"
    # Until its queue is migrated, an unfinished job is in the `ids` of layout 1.
    if redis.hget(f"{stream}:ids", id):
        return "running" if may_be_running else "waiting"
    origin = _read_entry_id(redis, f"{stream}:job_ids", id, "job")
    # A later job may have the id by now.
    if origin is None or ("ticket" in record and _position(origin) > _position(record["entry_id"])):
        return "ended"
    if not may_be_running:
        return "waiting"
    entry = _read_entry_id(redis, f"{stream}:jobs", origin, "entry") or origin
    pending = redis.xpending_range(stream, "workers", entry, entry, 1)
    # These two consumers hold the jobs that were taken from a worker.
    is_running = pending and text(pending[0]["consumer"]) not in ("ackline:returned", "ackline:suspects")
    return "running" if is_running else "waiting"


def _is_in_stream(redis: Any, stream: str, record: dict[str, Any]) -> bool:
    if entry := record.get("entry_id"):
        return bool(redis.xrange(stream, entry, entry))
    # Without its entry id, the job may be any entry that is old enough. A row can wait for any time.
    latest = "+" if "outbox" in record else int((record["enqueued_at"] + _CLOCK_SKEW) * 1000)
    return bool(redis.xrange(stream, "-", latest, 1))


def _read_entry_id(redis: Any, key: str, field: str, member: str) -> str | None:
    """Read one member of a flat MessagePack map, in which a string follows one or two bytes that have its length."""
    packed = redis.execute_command("HGET", key, field, **{NEVER_DECODE: True}) or b""
    found = re.search(bytes([0xA0 + len(member)]) + member.encode() + rb"(?:[\xa0-\xbf]|\xd9.)(\d+-\d+)", packed)
    return found[1].decode() if found else None
