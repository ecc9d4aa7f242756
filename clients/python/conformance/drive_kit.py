"""Runs the conformance cases' types under the test kit, as the lines on stdin say."""

import contextlib
import json
import sys
from typing import Any

from produce import describe
from script_tasks import app

from ackline import NewJob, testing

QUEUE = "default"
MAX_RUNS = 1000


class Kit:
    def __init__(self, stack: contextlib.ExitStack, crash_at: int | None) -> None:
        self.jobs = stack.enter_context(testing.capture(app, crash_at=crash_at))
        self.added: dict[str, NewJob] = {}
        self.runs: dict[str, testing.Run] = {}

    def act(self, request: dict[str, Any]) -> object:
        match request["action"]:
            case "add":
                return self.add(request)
            case "signal":
                app.client.signal(QUEUE, request["job"], request["name"], request.get("payload"), id=request.get("id"))
            case "cancel":
                self.runs[request["job"]] = self.jobs.cancel(QUEUE, request["job"])
            case "finish":
                return self.finish(request["job"])
            case "replay":
                self.jobs.replay(request["path"])
            case unknown:
                raise ValueError(f"unknown action {unknown!r}")
        return None

    def add(self, request: dict[str, Any]) -> str:
        options = {name: request.get(name) for name in ("id", "max_attempts", "tags")}
        before = len(self.jobs.enqueued)
        id = app.client.enqueue(NewJob(QUEUE, request["type"], request.get("payload"), **options))
        # A duplicate is dropped.
        if len(self.jobs.enqueued) > before:
            self.added[id] = self.jobs.enqueued[-1]
            self.runs.pop(id, None)
        return id

    def finish(self, id: str) -> object:
        for _ in range(MAX_RUNS):
            if outcome := app.client.outcome(QUEUE, id):
                return describe(outcome)
            last = self.runs.get(id)
            if last is None:
                run = self.jobs.run(self.added[id])
            else:
                attempt = last.attempt + (last.state == "failed")
                run = self.jobs.run(last.job, attempt=attempt, checkpoint=last.checkpoint)
            self.runs[id] = run
            if run.state in ("suspended", "held"):
                return {"state": run.state}
        raise RuntimeError(f"the job {id} has not ended after {MAX_RUNS} runs")


def main() -> None:
    # What a task prints must not pass for an answer.
    answers, sys.stdout = sys.stdout, sys.stderr
    with contextlib.ExitStack() as stack:
        kit = Kit(stack, None)
        for request in map(json.loads, sys.stdin):
            answer: dict[str, object] = {"value": None}
            try:
                if request["action"] == "reset":
                    stack.close()
                    kit = Kit(stack, request.get("crash_at"))
                else:
                    answer = {"value": kit.act(request)}
            except Exception as error:
                answer = {"error": f"{type(error).__name__}: {error}"}
            print(json.dumps(answer, default=str), file=answers, flush=True)


if __name__ == "__main__":
    main()
