from contextvars import ContextVar

tenant = ContextVar("tenant", default=None)


def send_tenant(job):
    if tenant.get():
        job.update(meta={"tenant": tenant.get()})
    yield


def restore_tenant(job):
    tenant.set(job.meta.get("tenant"))
    yield
