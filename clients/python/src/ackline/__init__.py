"""Enqueue and handle Ackline jobs."""

from ._app import App, Task, TaskOptions
from ._bulk import EnqueueError
from ._client import AsyncClient, Client
from ._codec import EncodeError
from ._errors import (
    Cancelled,
    CheckpointError,
    ChildFailed,
    DisableKey,
    PermanentError,
    Retry,
    Snooze,
    StepFailed,
    Suspended,
)
from ._job import FinishedBatch, Job, current_job
from ._new_job import NewJob, Options
from ._outcome import Outcome, OutputError
from ._signal import Signal
from ._tickets import Ticket, UnknownOutcome
from ._workflow import Winner, Workflow

__all__ = [
    "App",
    "AsyncClient",
    "Cancelled",
    "CheckpointError",
    "ChildFailed",
    "Client",
    "DisableKey",
    "EncodeError",
    "EnqueueError",
    "FinishedBatch",
    "Job",
    "NewJob",
    "Options",
    "Outcome",
    "OutputError",
    "PermanentError",
    "Retry",
    "Signal",
    "Snooze",
    "StepFailed",
    "Suspended",
    "Task",
    "TaskOptions",
    "Ticket",
    "UnknownOutcome",
    "Winner",
    "Workflow",
    "current_job",
]
