"""Tasks whose payloads are bytes."""

from ackline import App, current_job

app, single = App(), App()
PAUSES = dict.fromkeys(["kill_after", "backoff", "max_backoff", "max_snooze"], 0)


@app.task
@single.task(timeout=60, expires_in=60, result_ttl=7200, max_attempts=1, max_crashes=1, **PAUSES)
def same(data: bytes, /) -> bytes:
    return data


@app.task
def relay(data: bytes, /) -> bytes:
    job = current_job()
    return job.workflow.call("child", same.using(queue=job.queue).prepare(data))
