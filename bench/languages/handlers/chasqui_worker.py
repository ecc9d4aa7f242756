"""Runs the no-op handler, with ChasquiMQ's Python package."""

import asyncio
import os
import sys

from chasquimq import Job, Worker  # type: ignore[import-not-found]


async def noop(job: Job) -> dict[str, bool]:
    return {"ok": True}


async def work(concurrency: int, batch: int) -> None:
    worker = Worker(
        "default",
        noop,
        redis_url=os.environ["BENCH_REDIS"],
        concurrency=concurrency,
        read_count=batch,
        read_block_ms=100,
        store_results=True,
        events_enabled=False,
        delayed_enabled=False,
        run_scheduler=False,
    )
    await worker.run()


asyncio.run(work(int(sys.argv[1]), int(sys.argv[2])))
