"""What a worker would write, for the runs that need no engine: a job's first, and every run of a plain job."""

import base64
import contextlib
from datetime import UTC, datetime

from pydantic_core import from_json

from .. import _values
from .._app import App
from .._codec import notes
from .._job import Job
from .._link import Message
from ._report import Run

# The defaults of the worker.
_MAX_ATTEMPTS = 15
_TIMEOUT = "300000ms"
_NO_TIMEOUT = 100 * 365 * 86_400_000


def run_message(app: App, run: Run) -> Message:
    job, task = run.job, app._find(run.job.type)
    options: Message = {"max_attempts": _MAX_ATTEMPTS, "timeout": _TIMEOUT} | task._declared | job._fields
    message: Message = {
        **{name: job._fields.get(name) for name in ("type", "key", "batch", "traceparent", "tracestate")},
        "run": 1,
        "id": run.id,
        "queue": job.queue,
        "attempt": run.attempt,
        "max_attempts": int(options["max_attempts"]),
        "idempotency_key": f"{job.queue}-{run.id}",
        "meta": {**(job.options.get("meta") or {}), notes.FIELD: job._fields.get(notes.FIELD)},
        "timeout_ms": _NO_TIMEOUT if options["timeout"] == "none" else int(options["timeout"].removesuffix("ms")),
    }
    if not task._arguments.is_raw:
        with contextlib.suppress(ValueError):
            message["payload"] = from_json(job._data, allow_inf_nan=False)
    if "payload" not in message:
        message["payload_base64"] = base64.b64encode(job._data)
    return message


def ran_message(job: Job, ending: Message, max_output: int) -> Message:
    state = _state(job, ending)
    error = "{class}: {message}".format_map(ending["error"]) if "error" in ending else None
    message: Message = {"id": job.id, "state": state, "attempts": job.attempt, "error": error}
    if state in ("succeeded", "dead"):
        parts = {f"error_{name}": text for name, text in ending.get("error", {}).items() if text}
        members = {"error": error, **parts, **_stored_output(ending, max_output)}
        message["outcome"] = outcome(job.id, state, job.attempt, job.type, job.key) | members
    return message


def outcome(id: str, state: str, attempts: int, type: str | None, key: str | None) -> Message:
    now = datetime.now(UTC).isoformat()
    return {
        "id": id,
        "entry_id": id,
        "state": state,
        "attempts": attempts,
        "finished_at": now,
        "type": type,
        "key": key,
    }


def _state(job: Job, ending: Message) -> str:
    if ending["op"] != "fail":
        return "succeeded" if ending["op"] == "done" else "snoozed"
    if "disable_key" in ending:
        return "dead" if job.key is None else "held"
    return "dead" if ending["permanent"] or job.attempt >= job.max_attempts else "retrying"


def _stored_output(done: Message, max_output: int) -> Message:
    name = "output_base64" if "output_base64" in done else "output"
    size = len(_values.encode(done.get(name)) if name == "output" else base64.b64decode(done[name]))
    error = done.get("output_error")
    if size > max_output:
        error = f"the output is {size} bytes, which is over max_output"
    return {"output_truncated": True, "output_error": error} if error else {name: done.get(name)}
