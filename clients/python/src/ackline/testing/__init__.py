"""A test kit that needs neither Redis nor a worker. Workflows are replayed by the `ackline` binary."""

from ._capture import capture
from ._jobs import Jobs
from ._report import ReplayError, Run

__all__ = ["Jobs", "ReplayError", "Run", "capture"]
