"""The workers of one scenario, and what their handlers have recorded."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

from history import Worker
from processes import BINARY, end, now, require, spawn

HANDLER = Path(__file__).with_name("handler.py")
MAX_ATTEMPTS = 3
WORKER_SETTINGS = f"""
lease = "1s"
grace = "500ms"
backoff = "10ms"
max_backoff = "40ms"
max_attempts = {MAX_ATTEMPTS}
max_crashes = 100
keep_payloads = true
"""
FORMATS = {
    "rate": '"{}/s"'.format,
    "per_key_rate": '"{}/s"'.format,
    "breaker": '{{ failures = {}, cooldown = "100ms" }}'.format,
    "disable_after": '"{}ms"'.format,
}


class Fleet:
    def __init__(self, folder, site, queue, history):
        self.folder, self.site, self.queue, self.history = folder, site, queue, history
        self.settings = history.scenario["settings"]
        self.processes = []
        (folder / "runs").touch()

    def config(self):
        scenario = self.history.scenario
        lines = ["[worker]", f"concurrency = {scenario['concurrency']}"]
        lines += [WORKER_SETTINGS, f"[queues.{self.queue}]"]
        for name, value in self.settings.items():
            lines.append(f"{name} = {FORMATS.get(name, json.dumps)(value)}")
        if scenario["on_dead"]:
            lines.append(f'on_dead = {{ queue = "{self.queue}-dead", type = "died" }}')
            lines.append(
                f'on_disabled = {{ queue = "{self.queue}-dead", type = "off" }}'
            )
        return "\n".join(lines)

    def live(self):
        return [n for n, w in enumerate(self.history.workers) if w.signalled is None]

    def replenish(self):
        for _ in range(self.history.scenario["workers"] - len(self.live())):
            number = len(self.processes)
            config = self.folder / f"worker-{number}.toml"
            config.write_text(self.config())
            command = [BINARY, "worker", "--redis", self.site.url, "--config", config]
            command += ["--pool", "--", sys.executable, "-IS", HANDLER, str(number)]
            self.history.workers.append(Worker(now(), self.settings))
            log = config.with_suffix(".log")
            # A killed worker leaves its socket's folder behind.
            self.processes.append(spawn(command, log, TMPDIR=str(self.folder)))

    def await_ready(self):
        def is_ready():
            self.require_alive()
            ready = {e["worker"] for e in self.events() if e["event"] == "ready"}
            return ready >= set(self.live())

        require("the workers", is_ready)

    def require_alive(self):
        for number in self.live():
            if self.processes[number].poll() is not None:
                log = (self.folder / f"worker-{number}.log").read_text()
                raise OSError(f"a worker exited by itself:\n{log[-2000:]}")

    def kill(self, number):
        worker = self.history.workers[number]
        worker.signalled, worker.killed = now(), True
        end(self.processes[number])

    def terminate(self):
        for number in self.live():
            self.history.workers[number].signalled = now()
            self.processes[number].terminate()

    def events(self):
        lines = (self.folder / "runs").read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines]

    def busy(self):
        """The worker of each run that is under way."""
        events = self.events()
        ended = {e["run"] for e in events if e["event"] == "end"}
        starts = [e for e in events if e["event"] == "start" and e["run"] not in ended]
        return [e["worker"] for e in starts if e["worker"] in self.live()]

    def close(self):
        for process in self.processes:
            process.terminate()
        for process in self.processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(2)
            end(process)
