"""What a process needs to know of an application to run its jobs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from . import _middleware
from ._link import Message
from ._run import Handler
from ._signature import Style


@dataclass(frozen=True, kw_only=True)
class Program:
    handler: Handler
    # The members of its hello, other than its slots.
    hello: Message
    # A type that is missing here is a plain function.
    styles: Mapping[str | None, Style] = field(default_factory=dict)
    middleware: _middleware.Middleware = _middleware.NONE
    # For a framework whose own integrations report its tasks, and whose tasks share their context variables.
    is_foreign: bool = False
    # They run in each process that takes jobs.
    on_start: Callable[[], object] = lambda: None
    on_exit: Callable[[], object] = lambda: None
    # It runs in the process that has loaded the application, when that exits.
    on_unload: Callable[[], object] = lambda: None
