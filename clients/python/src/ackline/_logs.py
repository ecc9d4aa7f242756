"""Copies what a task logs through `logging` into its job's log."""

import functools
import logging
import logging.handlers
import sysconfig
import threading
from typing import Any

from ._job import current

# These only announce each task, and would give every job a log.
_ANNOUNCERS = {"celery.app.trace", "celery.worker.strategy", "django.tasks", "django_tasks"}
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_COPIED = "_ackline_copied"


def is_library(path: str) -> bool:
    return path.startswith(_LIBRARIES) or "/site-packages/" in path or "/dist-packages/" in path


def set_up_unless_configured() -> None:
    """Show the application's own INFO lines. Those of libraries are left out, since they can hold URLs with secrets."""
    root = logging.getLogger()
    if root.handlers or root.level != logging.WARNING:
        return
    handler = logging.StreamHandler()
    handler.addFilter(lambda record: record.levelno >= logging.WARNING or not is_library(record.pathname))
    logging.basicConfig(level=logging.INFO, handlers=[handler])


@functools.cache
def copy_to_jobs() -> None:
    """A handler of our own would miss the loggers that do not propagate, and bypass the application's filters."""
    handle = logging.Handler.handle

    @functools.wraps(handle)
    def handle_and_copy(self: logging.Handler, record: logging.LogRecord) -> Any:
        accepted: Any = handle(self, record)
        job = current.get(None)
        is_new = accepted and not hasattr(record, _COPIED) and record.name not in _ANNOUNCERS
        # Sentry passes every record through handlers of its own.
        if job is not None and is_new and not type(self).__module__.startswith("sentry_sdk"):
            setattr(record, _COPIED, True)
            text = _text(self, accepted if isinstance(accepted, logging.LogRecord) else record)
            if text is not None:
                job._link.send(job._log_message(text, record.levelno) | {"quiet": True})
        return accepted

    logging.Handler.handle = handle_and_copy  # type: ignore[method-assign]


def _text(handler: logging.Handler, record: logging.LogRecord) -> str | None:
    """The bare message and its traceback, unless the formatter changes those, as one that hides secrets does."""
    writers = _writers(handler)
    # A filter that is yet to run may hide something too, and may count its calls.
    if not writers or any(each.filters for each in writers if each is not handler):
        return None
    try:
        texts = [each.format(record) for each in dict.fromkeys([*writers, handler])]
        bare = "\n".join(filter(None, [record.getMessage(), record.exc_text]))
    except Exception:  # The handler has reported that the arguments do not fit the message.
        return None
    return next((text for text in texts if bare not in text), bare)


def _writers(handler: logging.Handler) -> list[logging.Handler]:
    """Return the handlers that write this one's records in the end, as far as they are in this process."""
    if isinstance(handler, logging.handlers.MemoryHandler):
        return [handler.target] if handler.target else []
    if not isinstance(handler, logging.handlers.QueueHandler):
        return [handler]
    owners = (getattr(getattr(thread, "_target", None), "__self__", None) for thread in threading.enumerate())
    listeners = (each for each in owners if isinstance(each, logging.handlers.QueueListener))
    return [writer for each in listeners if each.queue is handler.queue for writer in each.handlers]
