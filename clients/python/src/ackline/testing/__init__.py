"""A test mode that needs neither Redis nor a worker."""

from ._capture import capture
from ._jobs import Jobs
from ._recorder import Run

__all__ = ["Jobs", "Run", "capture"]
