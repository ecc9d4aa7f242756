"""Writes an error's trace, with every error inside it, in the space that the worker keeps."""

import itertools
import os
import sys
import traceback
from collections import Counter
from collections.abc import Iterator

from . import _values

_LIMIT = 16 * 1024 - 256
# Python's own format leaves out the members of a group beyond these.
_GROUP_WIDTH, _GROUP_DEPTH = 15, 10
_SHORTEST_HEADLINE = 48
_HIDDEN_CONTEXT = "While handling "
_OWN_FOLDER = os.path.dirname(__file__) + os.sep
# The frames of these are left out where they only lead to the task.
_CALLERS = ("asyncio", "concurrent.futures", "contextlib", "asgiref", "celery", "django.tasks", "django_tasks")


def message_of(error: BaseException) -> str:
    try:
        return _values.printable(str(error))
    except Exception:
        return "the exception's __str__ failed"


def format_trace(error: BaseException) -> str:
    """Use Python's own format where that has everything and fits."""
    errors = list(_walk(error))
    groups = [each for _, each in errors if isinstance(each, BaseExceptionGroup)]
    if (
        len(groups) < _GROUP_DEPTH
        and all(len(group.exceptions) <= _GROUP_WIDTH for group in groups)
        and all(label != _HIDDEN_CONTEXT for label, _ in errors)
    ):
        usual = _usual(error).encode(errors="backslashreplace")
        if len(usual) <= _LIMIT:
            return usual.decode()
    return _compact(errors)


def _usual(error: BaseException) -> str:
    whole = traceback.TracebackException.from_exception(error, compact=True)
    pending = [whole]
    while pending:
        each = pending.pop()
        each.stack = _shown(each.stack)
        pending.extend(inner for inner in (each.__cause__, each.__context__, *(each.exceptions or ())) if inner)
    return "".join(whole.format())


def _shown(frames: traceback.StackSummary) -> traceback.StackSummary:
    """Leave out this library's frames, and those through which it has called the application."""
    files = (getattr(sys.modules.get(name), "__file__", None) for name in _CALLERS)
    callers = tuple(file.removesuffix("__init__.py") for file in files if file)
    shown = traceback.StackSummary()
    for is_own, run in itertools.groupby(frames, lambda frame: frame.filename.startswith(_OWN_FOLDER)):
        if not is_own:
            shown.extend(itertools.dropwhile(lambda frame: frame.filename.startswith(callers), run))
    return shown


def _walk(error: BaseException) -> Iterator[tuple[str, BaseException]]:
    """Yield each error once, the outermost first, with how it belongs to the one around it."""
    seen: set[int] = set()
    stack = [("", error)]
    while stack:
        label, error = stack.pop()
        if id(error) in seen:
            continue
        seen.add(id(error))
        yield label, error
        # `raise ... from None` is how a program keeps an error that holds a secret out of its logs.
        if error.__context__ is not None and not error.__suppress_context__:
            stack.append(("During ", error.__context__))
        if error.__cause__ is not None:
            if error.__context__ is not None:
                stack.append((_HIDDEN_CONTEXT, error.__context__))
            stack.append(("Caused by ", error.__cause__))
        if isinstance(error, BaseExceptionGroup):
            stack.extend(("+ ", each) for each in reversed(error.exceptions))


def _compact(errors: list[tuple[str, BaseException]]) -> str:
    """Give the space to classes and messages first, and what is left to frames."""
    counts: Counter[str] = Counter()
    first: dict[str, BaseException] = {}
    for label, error in errors:
        notes = "".join(f"\n{note}" for note in getattr(error, "__notes__", ()))
        headline = _values.printable(f"{label}{type(error).__name__}: {message_of(error)}{notes}")
        counts[headline] += 1
        first.setdefault(headline, error)
    lines = [f"{line} ({count} times)\n" if count > 1 else f"{line}\n" for line, count in counts.items()]
    most = _LIMIT // _SHORTEST_HEADLINE
    if len(lines) > most and len("".join(lines).encode()) > _LIMIT:
        omitted = f"… and {len(lines) - most + 1} more errors\n"
        return "".join(_share([*lines[: most // 2], omitted, *lines[-(most // 2 - 1) :]], _LIMIT))
    headlines = _share(lines, _LIMIT)
    frames = ["".join(_shown(traceback.extract_tb(error.__traceback__)).format()) for error in first.values()]
    frames = _share(frames, _LIMIT - len("".join(headlines).encode()))
    return "".join(headline + own for headline, own in zip(headlines, frames, strict=True))


def _share(texts: list[str], space: int) -> list[str]:
    """Shorten the longest texts in their middle, until all fit in this many bytes."""
    encoded = [text.encode(errors="backslashreplace") for text in texts]
    shared = [""] * len(texts)
    for done, index in enumerate(sorted(range(len(texts)), key=lambda index: len(encoded[index]))):
        data, share = encoded[index], space // (len(texts) - done)
        if len(data) > share:
            half = (share - 5) // 2
            data = data[:half] + " … ".encode() + data[-half:] if share >= _SHORTEST_HEADLINE else b""
        shared[index] = data.decode(errors="ignore")
        space -= len(data)
    return shared
