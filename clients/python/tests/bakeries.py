"""Fixtures for the tests of Celery."""

import contextlib
import importlib
import json
import sys
import uuid

import celery._state
import celery.app.builtins
import pytest
from conftest import APPS, Worker

from ackline import Admin, Client


class Bakery(Worker):
    """The application `bakery` on a queue of its own, in this process and in workers."""

    def __init__(self, port, folder, **settings):
        super().__init__(port, folder)
        own = {"ACKLINE_REDIS": self.url, "BAKERY_QUEUE": self.queue, "BAKERY_SETTINGS": json.dumps(settings)}
        self.env |= own | {"C_FORCE_ROOT": "1"}
        with pytest.MonkeyPatch.context() as patch:
            # Celery would give the tasks of this app to each later one.
            patch.setattr(celery._state, "_on_app_finalizers", set(celery._state._on_app_finalizers))
            patch.syspath_prepend(APPS)
            for name, value in own.items():
                patch.setenv(name, value)
            sys.modules.pop("bakery.celery", None)
            self.tasks = importlib.import_module("bakery.celery")
            self.app = self.tasks.app
            self.app.finalize()
        self.admin = Admin(Client(self.tasks.notes))

    def work(self, *arguments, concurrency=2, flags=()):
        flags = ["--queue", f"{self.queue}-oven", "--lease", "1s", *flags]
        return self.start("--celery", "bakery", *arguments, concurrency=concurrency, flags=flags)

    def info(self, result):
        return self.admin.job(self.queue, result.id)

    def outcome(self, result):
        return Client(self.tasks.notes).wait(self.queue, result.id, timeout=30)


@contextlib.contextmanager
def opened(port, folder, **settings):
    bakery = Bakery(port, folder, **settings)
    try:
        yield bakery
    finally:
        bakery.admin.close()
        bakery.app.close()


def unique():
    return uuid.uuid4().hex
