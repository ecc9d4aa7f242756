import asyncio
import multiprocessing
import os
import subprocess
import threading
import time

from ackline import App, Snooze, current_job

on_loop = App()
on_threads = App()
loop_barrier = asyncio.Barrier(3)
thread_barrier = threading.Barrier(3)


@on_loop.task(type="meet")
async def meet_on_loop():
    await loop_barrier.wait()
    await current_job().asave_checkpoint(current_job().id)
    return [os.getpid(), current_job().checkpoint]


@on_threads.task(type="meet")
def meet_on_threads():
    thread_barrier.wait(30)
    current_job().save_checkpoint(current_job().id)
    return [os.getpid(), current_job().checkpoint]


@on_threads.task
def terminate_children():
    forked = multiprocessing.get_context("fork").Process(target=time.sleep, args=[10])
    forked.start()
    forked.terminate()
    forked.join()
    with subprocess.Popen(["sleep", "10"]) as started:
        started.terminate()
    return [forked.exitcode, started.returncode]


@on_loop.task
async def hang():
    try:
        await asyncio.Event().wait()
    except asyncio.CancelledError:
        return current_job().cancel_reason


@on_loop.task
async def block_the_loop():
    current_job().save_checkpoint(1)


@on_loop.task
async def throttle():
    if current_job().checkpoint is None:
        await current_job().asave_checkpoint(True)
        raise Snooze(0.01, "too many requests", throttle=True)
    return b"\xff\x00"
