"""Enqueues no-op jobs, for ChasquiMQ's Python package."""

import asyncio
import os
import sys

import redis
from chasquimq import Queue  # type: ignore[import-not-found]

BATCH = 1000


async def fill(url: str, count: int, text: str) -> None:
    # The backlog takes the place of a running worker's stream, so it has to bring the consumer group along.
    redis.Redis.from_url(url).xgroup_create("{chasqui:default}:stream", "default", "0", mkstream=True)
    queue = Queue("default", redis_url=url, max_stream_len=2 * count)
    for left in range(count, 0, -BATCH):
        await queue.add_bulk([{"name": "noop", "data": {"text": text}}] * min(left, BATCH))
    await queue.close()


asyncio.run(fill(os.environ["BENCH_REDIS"], int(sys.argv[1]), sys.argv[2]))
# The package's threads sometimes abort an interpreter that is shutting down.
os._exit(0)
