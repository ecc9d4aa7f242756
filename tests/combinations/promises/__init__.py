"""The reference model: what the manual promises about any history.

A promise is a function that yields a text for each breach. Where the history leaves open which of
two things came first, it has to accept both.
"""

from . import answers, batches, endings, flow, ids, readers, records, workflows
from .registry import PROMISES

__all__ = [
    "answers",
    "batches",
    "breaches",
    "endings",
    "flow",
    "ids",
    "readers",
    "records",
    "workflows",
]


def breaches(history):
    return [(check.__name__, text) for check in PROMISES for text in check(history)]
