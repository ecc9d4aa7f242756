"""Measures the outbox's relay on Postgres. Start it with `scripts/bench outbox`."""

import argparse
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import Any

import psycopg

import rig
from contenders import ACKLINE, HANDLERS, ROOT, STREAM, TEXT

COLUMNS = "INSERT INTO ackline_outbox (queue, type, payload, fields)"
VALUES = f"'default', 'noop', '\"{TEXT}\"', NULL"
LATENCY_JOBS = 300


def until(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 600
    while not holds():
        if time.monotonic() > deadline:
            sys.exit("The benchmark has stalled.")
        time.sleep(0.005)


@contextmanager
def postgres(folder: Path) -> Iterator[str]:
    with socket.create_server((rig.HOST, 0)) as probe:
        port = probe.getsockname()[1]
    url = f"postgres://app:s3cret-of-app@{rig.HOST}:{port}/shop"
    (folder / "postgres").mkdir()
    command = [str(ROOT / "scripts/run-database"), "postgres", str(folder / "postgres"), str(port)]

    def answers() -> bool:
        with suppress(psycopg.OperationalError), psycopg.connect(url):
            return True
        return False

    with rig.running(command, {}, folder / "postgres.log") as server:
        until(answers)
        yield url
        server.send_signal(signal.SIGQUIT)


class Bench:
    def __init__(self, shared: rig.Rig, url: str) -> None:
        self.rig, self.url = shared, url
        self.database: Any = psycopg.connect(url, autocommit=True)

    def ackline(self, *words: str) -> AbstractContextManager[subprocess.Popen[bytes]]:
        variables = {"ACKLINE_REDIS": self.rig.url, "ACKLINE_DATABASE": self.url, "ACKLINE_LOG": "warn"}
        return rig.running([ACKLINE, *words], variables, self.rig.log)

    def reset(self) -> None:
        self.database.execute("TRUNCATE ackline_outbox")
        self.rig.client.flushall()

    def commit_rate(self) -> float:
        """Of eight connections, with no relay beside them."""
        self.reset()
        script = self.rig.folder / "insert.sql"
        script.write_text(f"{COLUMNS} VALUES ({VALUES});")
        flags = [
            "--no-vacuum",
            "--client=8",
            "--jobs=2",
            "--time=4",
            "--protocol=prepared",
            f"--file={script}",
        ]
        report = subprocess.check_output([ROOT / "target/databases/bin/pgbench", *flags, self.url], text=True)
        return float(re.findall(r"tps = ([0-9.]+)", report)[0])

    def drain(self, rows: int) -> tuple[float, float]:
        """Returns the rows a second, up to the last one's deletion, and the relay's peak memory in MiB."""
        self.reset()
        self.database.execute(f"{COLUMNS} SELECT {VALUES} FROM generate_series(1, {rows})")
        began = time.monotonic()
        with self.ackline("outbox", "run", "--poll-interval=10ms") as relay:
            until(lambda: self.rig.client.xlen(STREAM) >= rows)
            until(lambda: not self.rig.client.exists(f"{STREAM}:receipts"))
            seconds, status = time.monotonic() - began, Path(f"/proc/{relay.pid}/status").read_text()
        if self.rig.client.xlen(STREAM) != rows:
            sys.exit("The relay has added more jobs than there were rows.")
        return rows / seconds, int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024

    def latencies(self) -> tuple[float, float]:
        """Returns the median milliseconds from sending an XADD, and from sending a COMMIT, to the job's start."""
        self.reset()
        starts = self.rig.folder / "starts"
        os.mkfifo(starts)
        program = [sys.executable, str(HANDLERS / "stopwatch.py"), str(starts)]
        worker = self.ackline("worker", "--queue=default", "--concurrency=1", "--pool", "--", *program)
        plain, relayed = [], []
        with self.ackline("outbox", "run"), worker, starts.open() as lines:

            def timed(send: Callable[[], object]) -> float:
                time.sleep(0.02)
                began = time.monotonic()
                send()
                return (float(lines.readline()) - began) * 1000

            for _ in range(LATENCY_JOBS):
                plain.append(timed(lambda: self.rig.client.xadd(STREAM, {"type": "noop", "payload": TEXT})))
                self.database.execute(f"BEGIN; {COLUMNS} VALUES ({VALUES})")
                relayed.append(timed(lambda: self.database.execute("COMMIT")))
        starts.unlink()
        return median(plain), median(relayed)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench outbox", description=__doc__)
    parser.add_argument("--server", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--rounds", type=int, default=5, help="how often each one runs (default: 5)")
    options = parser.parse_args()
    with rig.start(options.server) as shared, postgres(shared.folder) as url:
        subprocess.run([ACKLINE, "outbox", "install", "--database", url], check=True, capture_output=True)
        bench = Bench(shared, url)
        rates = [(bench.drain(100_000)[0], bench.commit_rate()) for _ in range(options.rounds)]
        report("Rows a second, relayed and committed by eight connections", rates)
        latencies = [bench.latencies()[::-1] for _ in range(options.rounds)]
        report("Milliseconds to the start, from a commit and from an XADD", latencies)
        memory = [(bench.drain(1_000_000)[1], bench.drain(10_000)[1])]
        report("The relay's peak MiB, with 1,000,000 and with 10,000 rows waiting", memory)


def report(title: str, pairs: list[tuple[float, float]]) -> None:
    ratios = [first / second for first, second in pairs]
    first, second = (median(side) for side in zip(*pairs, strict=True))
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(f"{title}: {first:,.2f} and {second:,.2f}. Ratio: {median(ratios):.2f} ({spread})", flush=True)


if __name__ == "__main__":
    main()
