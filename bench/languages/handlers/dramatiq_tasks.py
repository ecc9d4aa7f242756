"""The no-op task, for dramatiq. Run as a program, it enqueues that many."""

import os
import sys

import dramatiq
from dramatiq.brokers.redis import RedisBroker
from dramatiq.results import Results
from dramatiq.results.backends import RedisBackend

url = os.environ["BENCH_REDIS"]
broker = RedisBroker(url=f"{url}/0")  # type: ignore[no-untyped-call]
broker.add_middleware(Results(backend=RedisBackend(url=f"{url}/1")))  # type: ignore[no-untyped-call]
dramatiq.set_broker(broker)


@dramatiq.actor(store_results=True)
def noop(text: str) -> dict[str, bool]:
    return {"ok": True}


if __name__ == "__main__":
    for _ in range(int(sys.argv[1])):
        noop.send(text=sys.argv[2])
