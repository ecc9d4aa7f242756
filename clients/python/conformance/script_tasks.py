"""The types `script` and `plain_script`, which interpret a list of operations. The app has the other types too."""

import asyncio
import json
import time
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from tasks import app, append

from ackline import ChildFailed, NewJob, Signal, current_job

__all__ = ["app"]

Op: TypeAlias = dict[str, Any]


class Declined(Exception):
    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


@app.task
async def script(payload: dict[str, Any], /) -> list[Any]:
    return await AsyncScript(payload).run(payload["ops"])


@app.task
def plain_script(payload: dict[str, Any], /) -> list[Any]:
    return PlainScript(payload).run(payload["ops"])


class Script:
    """What the two interpreters share."""

    def __init__(self, payload: dict[str, Any]) -> None:
        self.payload = payload
        self.job = current_job()
        self.workflow = self.job.workflow

    def note(self, text: str) -> None:
        append(Path(self.payload["file"]), text)

    def finish_step(self, op: Op) -> str:
        text: str = op["value"]
        if "fails" in op and Path(self.payload["file"]).read_text().splitlines().count(text) <= op["fails"]:
            raise Declined(f"declined {text}", 402)
        return text

    def child(self, op: Op) -> NewJob:
        return NewJob(self.job.queue, op["type"], op.get("payload"))

    def candidates(self, op: Op) -> dict[str, Any]:
        jobs = {name: self.child(each) for name, each in op.get("jobs", {}).items()}
        return {"signals": op.get("signals", ()), "sleeps": op.get("sleeps"), "jobs": jobs}

    def at_once(self, op: Op) -> Any:
        """Perform an operation that never waits."""
        match op:
            case {"note": text}:
                return self.note(text)
            case {"key": _}:
                return self.job.idempotency_key
            case {"throw": message}:
                raise RuntimeError(message)
        raise ValueError(f"unknown operation {op}")


class PlainScript(Script):
    def run(self, ops: list[Op]) -> list[Any]:
        return [self.perform(op) for op in ops]

    def perform(self, op: Op) -> Any:
        workflow = self.workflow
        match op:
            case {"step": name}:
                try:
                    return workflow.step(name, partial(self.step, op), **retries(op))
                except Declined as error:
                    if "catch" not in op:
                        raise
                    return {"caught": str(error), "code": error.code, "then": self.run(op["catch"])}
            case {"sleep": name}:
                return workflow.sleep(name, op["seconds"])
            case {"signal": name}:
                return received(workflow.wait_for_signal(name, op.get("seconds")))
            case {"call": name}:
                try:
                    return workflow.call(name, self.child(op))
                except ChildFailed as error:
                    if "catch" not in op:
                        raise
                    return {"caught": error.failed[0].state, "then": self.run(op["catch"])}
            case {"call_all": name}:
                return workflow.call_all(name, map(self.child, op["jobs"]))
            case {"first": name}:
                winner = workflow.first(name, **self.candidates(op))
                then = self.run(op.get("then", {}).get(winner.name, []))
                return {"name": winner.name, "value": winner.value, "then": then}
            case {"all": lists}:
                return [self.run(each) for each in lists]
            case {"patched": name}:
                return self.run(op.get("new" if workflow.patched(name) else "old", []))
            case {"on_cancel": ops}:
                return workflow.on_cancel(partial(self.run, ops))
            case {"continue_as_new": payload}:
                workflow.continue_as_new(plain_script.prepare(payload))
            case {"load": path}:
                return self.run(load(path))
            case {"pause": milliseconds}:
                return time.sleep(milliseconds / 1000)
        return self.at_once(op)

    def step(self, op: Op) -> str:
        self.note(op["value"])
        if "ms" in op:
            time.sleep(op["ms"] / 1000)
        return self.finish_step(op)


class AsyncScript(Script):
    async def run(self, ops: list[Op]) -> list[Any]:
        return [await self.perform(op) for op in ops]

    async def perform(self, op: Op) -> Any:
        workflow = self.workflow
        match op:
            case {"step": name}:
                try:
                    return await workflow.astep(name, partial(self.step, op), **retries(op))
                except Declined as error:
                    if "catch" not in op:
                        raise
                    return {"caught": str(error), "code": error.code, "then": await self.run(op["catch"])}
            case {"sleep": name}:
                return await workflow.asleep(name, op["seconds"])
            case {"signal": name}:
                return received(await workflow.await_for_signal(name, op.get("seconds")))
            case {"call": name}:
                try:
                    return await workflow.acall(name, self.child(op))
                except ChildFailed as error:
                    if "catch" not in op:
                        raise
                    return {"caught": error.failed[0].state, "then": await self.run(op["catch"])}
            case {"call_all": name}:
                return await workflow.acall_all(name, map(self.child, op["jobs"]))
            case {"first": name}:
                winner = await workflow.afirst(name, **self.candidates(op))
                then = await self.run(op.get("then", {}).get(winner.name, []))
                return {"name": winner.name, "value": winner.value, "then": then}
            case {"all": lists}:
                return await asyncio.gather(*map(self.run, lists))
            case {"race": lists}:
                index, values = await self.race(lists)
                then = await self.run(op["then"][index] if index < len(op.get("then", ())) else [])
                return {"index": index, "values": values, "then": then}
            case {"patched": name}:
                return await self.run(op.get("new" if await workflow.apatched(name) else "old", []))
            case {"on_cancel": ops}:
                return workflow.on_cancel(partial(self.run, ops))
            case {"continue_as_new": payload}:
                await workflow.acontinue_as_new(script.prepare(payload))
            case {"load": path}:
                return await self.run(load(path))
            case {"pause": milliseconds}:
                return await asyncio.sleep(milliseconds / 1000)
        return self.at_once(op)

    async def step(self, op: Op) -> str:
        self.note(op["value"])
        if "ms" in op:
            await asyncio.sleep(op["ms"] / 1000)
        return self.finish_step(op)

    async def race(self, lists: list[list[Op]]) -> tuple[int, list[Any]]:
        branches = [asyncio.create_task(self.run(each)) for each in lists]
        try:
            await asyncio.wait(branches, return_when=asyncio.FIRST_COMPLETED)
            return next((index, branch.result()) for index, branch in enumerate(branches) if branch.done())
        finally:
            for branch in branches:
                branch.cancel()


def retries(op: Op) -> dict[str, Any]:
    return {name: op[name] for name in ("max_attempts", "backoff") if name in op}


def received(signal: Signal | None) -> object:
    return "timeout" if signal is None else {"payload": signal.payload}


def load(path: str) -> list[Op]:
    ops: list[Op] = json.loads(Path(path).read_text())
    return ops
