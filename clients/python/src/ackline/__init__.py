"""Enqueue and handle Ackline jobs."""

from ._app import App, Task
from ._client import AsyncClient, Client
from ._errors import Cancelled, CheckpointError, PermanentError, Retry, Snooze
from ._job import FinishedBatch, Job, current_job
from ._new_job import NewJob, Options
from ._outcome import Outcome

__all__ = [
    "App",
    "AsyncClient",
    "Cancelled",
    "CheckpointError",
    "Client",
    "FinishedBatch",
    "Job",
    "NewJob",
    "Options",
    "Outcome",
    "PermanentError",
    "Retry",
    "Snooze",
    "Task",
    "current_job",
]
