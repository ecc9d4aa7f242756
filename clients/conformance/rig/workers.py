"""The real worker, with a library's conformance program as its pool."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .processes import program, running
from .queues import Queue, unique
from .waiting import until


@dataclass(frozen=True)
class Worker:
    process: subprocess.Popen[bytes]
    log: Path

    def logged(self, text: str) -> Any:
        """Waits for a line of the log that holds `text`, and returns its members."""

        def look() -> str | None:
            *whole_lines, _ = self.log.read_text(errors="replace").split("\n")
            return next((line for line in whole_lines if text in line), None)

        return json.loads(until(f"{text!r} in {self.log}", look))


@contextmanager
def working(language: str, queues: list[Queue], folder: Path, *flags: str) -> Iterator[Worker]:
    log = folder / f"worker-{unique()}.log"
    names = [word for queue in queues for word in ("--queue", queue.name)]
    pool = ["--pool", "--", program(language, "worker")]
    with running(queues[0].command("worker", "--log-format", "json", *names, *flags, *pool), log) as process:
        try:
            yield Worker(process, log)
        finally:
            # pytest shows this only beside a failure.
            print(log.read_text(errors="replace")[-4000:])
