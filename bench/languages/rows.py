"""Which contenders race each other."""

from contenders import AcklineLaravel, AcklineNode, AcklineRust, Contender, QueueWork, Settings
from python_contenders import (
    AcklineAsyncPython,
    AcklinePython,
    Celery,
    CeleryOnAckline,
    ChasquiMq,
    Dramatiq,
    WithPandas,
    WithPandasOnAckline,
)

ROWS: dict[str, tuple[type[Contender], type[Contender]]] = {
    "python-celery": (AcklinePython, Celery),
    "python-unchanged": (CeleryOnAckline, Celery),
    "python-pandas": (WithPandasOnAckline, WithPandas),
    "python-dramatiq": (AcklinePython, Dramatiq),
    "python-async": (AcklineAsyncPython, ChasquiMq),
    "php": (AcklineLaravel, QueueWork),
    "node": (AcklineNode, AcklineRust),
}
CHOICES = ["python", *ROWS]


def chosen(names: list[str] | None) -> list[str]:
    """A language's name stands for all its rows."""
    return [row for row in ROWS if not names or row in names or row.partition("-")[0] in names]


def pair(row: str, settings: Settings) -> tuple[Contender, Contender]:
    ours, rival = ROWS[row]
    return ours(settings), rival(settings)
