"""Enqueue and handle Ackline jobs."""

from ._app import App, Task
from ._client import AsyncClient, Client
from ._errors import Cancelled, CheckpointError, ChildFailed, DisableKey, PermanentError, Retry, Snooze, Suspended
from ._job import FinishedBatch, Job, current_job
from ._new_job import NewJob, Options
from ._outcome import Outcome
from ._signal import Signal
from ._workflow import Workflow

__all__ = [
    "App",
    "AsyncClient",
    "Cancelled",
    "CheckpointError",
    "ChildFailed",
    "Client",
    "DisableKey",
    "FinishedBatch",
    "Job",
    "NewJob",
    "Options",
    "Outcome",
    "PermanentError",
    "Retry",
    "Signal",
    "Snooze",
    "Suspended",
    "Task",
    "Workflow",
    "current_job",
]
