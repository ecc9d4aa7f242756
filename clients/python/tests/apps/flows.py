"""Async workflows, which run both in the test mode and under the worker."""

import asyncio
from pathlib import Path

from ackline import App, NewJob, current_job

app = App()


def note(file, line):
    with file.open("a") as lines:
        print(line, file=lines)
    return line


async def slowly(file):
    note(file, "started")
    await asyncio.sleep(0.05)
    return note(file, "finished")


async def gather(*branches):
    return await asyncio.gather(*branches)


async def group(*branches):
    async with asyncio.TaskGroup() as tasks:
        started = [tasks.create_task(branch) for branch in branches]
    return [task.result() for task in started]


@app.task
async def echo(value: object, /):
    return value


@app.task
async def oversized():
    return "x" * (2 << 20)


@app.task
async def side_by_side(file: Path, style: str):
    job, together = current_job(), {"gather": gather, "group": group}[style]

    async def approval():
        return (await job.workflow.await_for_signal("go")).payload

    async def step_then_call():
        word = await job.workflow.astep("slow", lambda: slowly(file))
        return await job.workflow.acall("after", NewJob(job.queue, "echo", word))

    deep = together(together(job.workflow.acall_all("deep", [NewJob(job.queue, "echo", n) for n in (1, 2)])))
    return await together(step_then_call(), approval(), job.workflow.asleep("nap", 0.01), deep)


@app.task
async def fail_beside_a_step(file: Path):
    job = current_job()

    async def flaky():
        if job.attempt == 1:
            raise RuntimeError("the first attempt fails")

    return await asyncio.gather(job.workflow.astep("slow", lambda: slowly(file)), job.workflow.astep("flaky", flaky))


@app.task
async def hang_in_a_step(file: Path):
    job = current_job()

    async def hang():
        note(file, f"attempt {job.attempt}")
        if job.attempt == 1:
            await asyncio.Event().wait()

    await group(job.workflow.astep("hang", hang), job.workflow.acall("child", NewJob(job.queue, "echo", 1)))
    await job.workflow.astep("next", lambda: note(file, "next"))


@app.task
async def call_in_a_group(type: str, id: str | None = None):
    job = current_job()
    return await group(job.workflow.acall("child", NewJob(job.queue, type, {}, id=id)))


@app.task
async def block_the_loop():
    current_job().workflow.sleep("nap", 1)
