"""An application as it would be written for Celery. Only `broker_transport` and `at_most_once` are Ackline's."""

import json
import os
import signal
import time

import redis
from celery import Celery, Task, signals
from celery.exceptions import Reject, SoftTimeLimitExceeded
from celery.schedules import crontab
from celery.utils.log import get_task_logger
from kombu import Exchange, Queue

URL = os.environ["ACKLINE_REDIS"]
QUEUE = os.environ["BAKERY_QUEUE"]

app = Celery("bakery", broker=URL, backend=URL)
app.conf.update(
    broker_transport="ackline.celery:Transport",
    task_default_queue=QUEUE,
    task_queues=[Queue(QUEUE), Queue(f"{QUEUE}-oven", Exchange(QUEUE + "-topics", "topic"), routing_key="oven.#")],
    task_routes={"bakery.celery.routed": {"queue": f"{QUEUE}-oven"}},
    accept_content=["json", "pickle", "msgpack"],
    result_accept_content=["json"],
    timezone="Europe/Berlin",
    beat_schedule={
        "every second": {"task": "bakery.celery.note", "schedule": 1, "args": ("beat",), "options": {"expires": 30}},
        "mondays": {"task": "bakery.celery.add", "schedule": crontab("30", "7,19", "mon"), "args": (1, 2)},
    },
)
app.conf.update(json.loads(os.environ.get("BAKERY_SETTINGS", "{}")))
logger = get_task_logger(__name__)
notes = redis.Redis.from_url(URL, decode_responses=True)


def write(name, value="x"):
    return notes.rpush(f"{QUEUE}:{name}", value)


def read(name):
    return notes.lrange(f"{QUEUE}:{name}", 0, -1)


class Audited(Task):
    def on_success(self, result, task_id, args, kwargs):
        write(f"hooks:{task_id}", "success")

    def on_retry(self, exc, task_id, args, kwargs, einfo):
        write(f"hooks:{task_id}", "retry")

    def on_failure(self, exc, task_id, args, kwargs, einfo):
        write(f"hooks:{task_id}", type(exc).__name__)


def _record(name):
    def receiver(task_id=None, request=None, **_):
        write(f"signals:{task_id or getattr(request, 'id', None)}", name)

    getattr(signals, name).connect(receiver, weak=False)


for _name in ("task_received", "task_prerun", "task_postrun", "task_retry", "task_failure", "task_revoked"):
    _record(_name)
for _name in ("worker_init", "worker_ready", "worker_process_init", "worker_process_shutdown", "worker_shutdown"):
    _record(_name)


@app.task
def add(x, y):
    return x + y


@app.task
def total(numbers):
    return sum(numbers)


@app.task
def shown(value):
    return repr(value)


@app.task
def note(name, value="x"):
    write(name, value)
    return value


@app.task
def note_failure(request, exc, traceback, name):
    write(name, type(exc).__name__)


@app.task(bind=True)
def routed(self):
    return self.request.delivery_info["routing_key"]


@app.task(bind=True, base=Audited)
def count_up(self, number, goal, **options):
    if number < goal:
        raise self.retry(args=(number + 1, goal), countdown=0, max_retries=None, **options)
    return [number, self.request.retries]


count_up.max_retries = None


@app.task(base=Audited, autoretry_for=(ConnectionError,), max_retries=2, default_retry_delay=0)
def until_fixed(name):
    write(f"tries:{name}")
    if not read(f"fixed:{name}"):
        raise ConnectionError("the oven is cold")
    return "baked"


@app.task(bind=True)
def retry_and_go_on(self):
    if write(f"tries:{self.request.id}") == 1:
        self.retry(countdown=0, throw=False)


@app.task(bind=True)
def retry_and_hang(self, how):
    if self.request.retries:
        return "retried"
    self.retry(countdown=0, throw=False)
    if how == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(60)


@app.task(bind=True)
def outlast_a_deploy(self, name, stubborn):
    if write(f"deliveries:{name}", str(self.request.delivery_info["redelivered"])) > 1:
        return
    while True:
        try:
            time.sleep(60)
        except BaseException:
            if not stubborn:
                raise


@app.task(bind=True, acks_late=True)
def requeue_once(self):
    if not self.request.delivery_info["redelivered"]:
        raise Reject("not now", requeue=True)
    return "again"


@app.task(base=Audited)
def fail():
    raise KeyError("flour")


@app.task(bind=True)
def replaced(self):
    return self.replace(add.s(2, 3) | add.s(10))


@app.task(bind=True, base=Audited)
def wait_for(self, name, stubborn=False):
    self.update_state(state="PROGRESS", meta={"for": name})
    write(f"tries:{name}")
    try:
        while not read(f"go:{name}"):
            try:
                time.sleep(0.02)
            except SoftTimeLimitExceeded:
                raise
            except BaseException:
                if not stubborn:
                    raise
    except SoftTimeLimitExceeded:
        return "soft"
    finally:
        write(f"finally:{name}")
    return "done"


@app.task(base=Audited)
def crash(name, times):
    if write(f"tries:{name}") <= times:
        os.kill(os.getpid(), signal.SIGKILL)
    return "survived"


@app.task(base=Audited, at_most_once=True)
def charge(name):
    write(f"tries:{name}")
    time.sleep(60)


@app.task(at_most_once=True, retry_on_worker_lost=True, default_retry_delay=0)
def crash_once(name):
    write(f"tries:{name}")
    os.kill(os.getpid(), signal.SIGKILL)


class InContext(Task):
    def __call__(self, *args, **kwargs):
        return self.run(*args, **kwargs)

    def apply_async(self, *args, **options):
        return super().apply_async(*args, **options)


def careless(name):
    try:
        if write(f"tries:{name}") == 1:
            time.sleep(60)
        return "whole"
    except BaseException:
        return "partial"


careless_in_context = app.task(careless, name="careless_in_context", base=InContext)
careless = app.task(careless)


class Lingering(Task):
    def on_success(self, result, task_id, args, kwargs):
        if write(f"lingers:{args[0]}") == 1:
            time.sleep(60)


@app.task(base=Lingering)
def count_runs(name):
    return write(f"tries:{name}")


@app.task(bind=True)
def postpone(self, name, countdown):
    return self.replace(note.s(name).set(countdown=countdown))


@app.task(rate_limit="10/s")
def limited(name):
    seconds, microseconds = notes.time()
    write(name, seconds + microseconds / 1e6)


@app.task
def chatty():
    logger.info("kneading %d loaves", 3)
    logger.error("out of salt")


@app.task
def pid():
    return os.getpid()
