"""Finds what forked processes could not share: they would mix up the replies on a connection, for example."""

import contextlib
import fcntl
import gc
import os
import random
import stat
import sys
import tempfile
import threading
from collections.abc import Iterator
from types import ModuleType

from ._logs import is_library

# These start their threads again after a fork.
_SAFE_THREADS = ("sentry", "otel")
_GENERATORS = {"numpy.random._generator.Generator", "numpy.random.mtrand.RandomState"}


def open_descriptors() -> set[int]:
    found = set()
    for name in os.listdir("/dev/fd"):
        # One of them is the listing's own, and is closed by now.
        with contextlib.suppress(OSError):
            os.fstat(int(name))
            found.add(int(name))
    return found


def obstacle(inherited: set[int]) -> str | None:
    """Return why the application should not be forked. `inherited` was open before it was loaded."""
    if sys.platform != "linux":
        return "the libraries of this system are not safe to fork"
    gc.collect()
    return next(_obstacles(inherited), None)


def _obstacles(inherited: set[int]) -> Iterator[str]:
    for descriptor in sorted(open_descriptors() - inherited):
        if not _is_shareable(descriptor):
            yield f"loading the application has opened {os.readlink(f'/dev/fd/{descriptor}')}"
    for thread in threading.enumerate():
        if thread is not threading.current_thread() and not thread.name.lower().startswith(_SAFE_THREADS):
            yield f"loading the application has started the thread {thread.name}"
    for module in list(sys.modules.values()):
        path = vars(module).get("__file__") if type(module) is ModuleType else None
        if isinstance(path, str) and not is_library(path):
            for name, value in vars(module).items():
                if _is_generator(type(value)):
                    yield f"{module.__name__}.{name} would give the same random numbers in each"
    # One may also be inside an object or a library. These are seeded again after a fork.
    seeded = [
        vars(random).get("_inst"),
        getattr(vars(tempfile).get("_name_sequence"), "_rng", None),
        getattr(sys.modules.get("numpy.random.mtrand"), "_rand", None),
    ]
    objects = gc.get_objects()
    kinds = {id(type(each)): type(each) for each in objects}
    generators = {key for key, kind in kinds.items() if _is_generator(kind)}
    for each in objects:
        if id(type(each)) in generators and not any(each is safe for safe in seeded):
            yield f"a {type(each).__module__}.{type(each).__name__} would give the same random numbers in each"


def _is_shareable(descriptor: int) -> bool:
    """That is true of a log file, of a device such as /dev/null, and of a copy of stdout or stderr."""
    about = os.fstat(descriptor)
    is_log = stat.S_ISREG(about.st_mode) and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_APPEND
    is_output = any(os.path.samestat(about, os.fstat(standard)) for standard in (1, 2))
    return bool(is_log or is_output or stat.S_ISCHR(about.st_mode))


def _is_generator(kind: type) -> bool:
    is_pythons = issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom)
    return is_pythons or f"{getattr(kind, '__module__', '')}.{kind.__name__}" in _GENERATORS
