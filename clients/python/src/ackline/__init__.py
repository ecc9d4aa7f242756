"""Enqueue and handle Ackline jobs."""

from ._admin import Admin, AdminError, Counts, JobInfo, JobSummary, KeyInfo, NotFound, QueueInfo, ScheduleInfo
from ._app import App, Task, TaskOptions
from ._bulk import EnqueueError
from ._client import AsyncClient, Client
from ._codec import EncodeError
from ._embedded import Worker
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
from ._outbox import OutboxTicket
from ._outcome import Outcome, OutputError
from ._signal import Signal
from ._tickets import Ticket, UnknownOutcome
from ._workflow import Winner, Workflow

__all__ = [
    "Admin",
    "AdminError",
    "App",
    "AsyncClient",
    "Cancelled",
    "CheckpointError",
    "ChildFailed",
    "Client",
    "Counts",
    "DisableKey",
    "EncodeError",
    "EnqueueError",
    "FinishedBatch",
    "Job",
    "JobInfo",
    "JobSummary",
    "KeyInfo",
    "NewJob",
    "NotFound",
    "Options",
    "OutboxTicket",
    "Outcome",
    "OutputError",
    "PermanentError",
    "QueueInfo",
    "Retry",
    "ScheduleInfo",
    "Signal",
    "Snooze",
    "StepFailed",
    "Suspended",
    "Task",
    "TaskOptions",
    "Ticket",
    "UnknownOutcome",
    "Winner",
    "Worker",
    "Workflow",
    "current_job",
]
