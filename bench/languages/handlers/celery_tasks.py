"""The no-op task, for Celery. Run as a program, it enqueues that many."""

import importlib
import os
import sys

from celery import Celery

if heavy := os.environ.get("BENCH_IMPORT"):
    importlib.import_module(heavy)

url = os.environ["BENCH_REDIS"]
# The results have a database to themselves, so that DBSIZE counts them.
app = Celery(broker=f"{url}/0", backend=f"{url}/1")
app.conf.task_acks_late = True
app.conf.broker_transport = os.environ.get("BENCH_TRANSPORT")


@app.task(name="noop")
def noop(text: str) -> dict[str, bool]:
    return {"ok": True}


if __name__ == "__main__":
    for _ in range(int(sys.argv[1])):
        noop.delay(text=sys.argv[2])
