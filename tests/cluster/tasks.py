"""The program of the Python image."""

import ackline

app = ackline.App.from_env(queue="python")


@app.task
def ping() -> bool:
    return bool(app.client.redis.ping())
