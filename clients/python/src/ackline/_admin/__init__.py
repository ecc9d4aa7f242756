"""Manages jobs, queues, keys and schedules through the HTTP API."""

from .admin import Admin
from .api import AdminError, NotFound
from .records import Counts, JobInfo, JobSummary, KeyInfo, QueueInfo, ScheduleInfo

__all__ = ["Admin", "AdminError", "Counts", "JobInfo", "JobSummary", "KeyInfo", "NotFound", "QueueInfo", "ScheduleInfo"]
