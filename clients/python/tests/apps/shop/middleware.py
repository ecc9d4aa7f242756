from contextvars import ContextVar

from django.db import transaction

tenant = ContextVar("tenant", default=None)


def send_tenant(job):
    if tenant.get():
        job.update(meta={"tenant": tenant.get()})
    yield


def restore_tenant(job):
    tenant.set(job.meta.get("tenant"))
    if tenant.get() not in ("atomic", "uncommitted"):
        yield
        return
    with transaction.atomic():
        yield
    if tenant.get() == "uncommitted":
        raise OSError("the commit has failed")
