"""Workflows that await something outside a step while one of their waits is open."""

import asyncio
import contextlib
from pathlib import Path

from ackline import current_job

from .flows import gather, group, note
from .replays import LONG, app, count


async def wait(*branches):
    tasks = [asyncio.ensure_future(branch) for branch in branches]
    await asyncio.wait(tasks)
    return [task.result() for task in tasks]


async def wait_for(*branches):
    return await gather(*(asyncio.wait_for(branch, LONG) for branch in branches))


async def shield(*branches):
    return await gather(*map(asyncio.shield, branches))


async def as_completed(*branches):
    return [await each for each in asyncio.as_completed(branches)]


async def task(*branches):
    return await asyncio.create_task(gather(*branches))


async def group_block(first, *others):
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(first)
        for other in others:
            await other


async def generator(*branches):
    async def results():
        yield await wait(*branches)

    return [each async for each in results()]


STYLES = {
    each.__name__: each for each in (gather, group, wait, wait_for, shield, as_completed, task, group_block, generator)
}


@app.task
async def ask_then_wait(file: Path, style: str):
    workflow = current_job().workflow

    async def ask():
        await asyncio.sleep(0.15)
        await workflow.astep("ask", lambda: note(file, "asked"))

    await STYLES[style](ask(), workflow.await_for_signal("approved"))


@app.task
def ask_in_a_loop_of_its_own(file: Path, style: str):
    asyncio.run(ask_then_wait(file, style))


@app.task
async def remind(file: Path):
    workflow = current_job().workflow
    waits = [asyncio.create_task(each) for each in (workflow.await_for_signal("paid"), workflow.asleep("due", 0.01))]
    done, _ = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    done.pop().result()
    await asyncio.to_thread(file.read_text)
    await asyncio.sleep(0.05)
    return await workflow.astep("remind", lambda: note(file, "reminded"))


@app.task(backoff=0.01)
async def tidy_up_after_a_failure(file: Path):
    workflow = current_job().workflow

    def charge():
        note(file, "charge")
        if count(file, "charge") == 1:
            raise OSError("down")
        return "paid"

    async def charge_and_tidy_up():
        try:
            return await workflow.astep("charge", charge)
        finally:
            await asyncio.sleep(0.1)

    return await gather(charge_and_tidy_up(), workflow.asleep("nap", 0.5))


@app.task
async def come_to_rest(file: Path, how: str):
    """None of these makes a request at the moment when only the workflow's waits are left."""
    workflow, approved = current_job().workflow, asyncio.Event()

    async def approval():
        try:
            await workflow.await_for_signal("approved")
        finally:
            approved.set()

    async def timer_then_event():
        await asyncio.sleep(0.05)
        await approved.wait()

    async def give_up():
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.shield(background), 0.05)

    background = asyncio.create_task(asyncio.sleep(LONG))
    others = {
        "timer": lambda: [asyncio.sleep(0.05)],
        "event": lambda: [timer_then_event()],
        "timeout": lambda: [give_up()],
        "thread": lambda: [asyncio.to_thread(workflow.sleep, "nap", 0.01)],
        "wide": lambda: [workflow.astep("step", int) for _ in range(100)],
    }
    try:
        await gather(approval(), *others[how]())
    finally:
        background.cancel()


@app.task
async def wait_in_a_thread(file: Path):
    await asyncio.to_thread(current_job().workflow.wait_for_signal, "approved")


@app.task
def block_a_loop_of_its_own(file: Path):
    workflow = current_job().workflow

    async def main():
        await workflow.astep("first", int)
        workflow.wait_for_signal("approved")

    asyncio.run(main())
