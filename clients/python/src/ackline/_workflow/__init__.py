"""Durable steps, sleeps, calls and signals. The worker keeps the journal, so this only asks."""

from .answers import Winner
from .requests import Requests
from .rest import Rest
from .workflow import Workflow

__all__ = ["Requests", "Rest", "Winner", "Workflow"]
