"""A test mode that needs neither Redis nor a worker."""

from ._capture import capture
from ._jobs import Jobs
from ._report import ReplayError, Run

__all__ = ["Jobs", "ReplayError", "Run", "capture"]
