"""Errors with other errors inside them."""

from ackline import App, DisableKey, Snooze, current_job

app = App()
COUNT = 60


def ping(n, depth):
    return pong(n, depth - 1)


def pong(n, depth):
    if depth > 0:
        return ping(n, depth)
    raise ValueError(f"inner {n}.")


def caught(n):
    try:
        ping(n, 20)
    except ValueError as error:
        return error


@app.task
def wide():
    raise ExceptionGroup("all", [caught(n) for n in range(COUNT)])


@app.task
def deep():
    error = caught(0)
    for n in range(1, COUNT):
        error = ExceptionGroup("level", [caught(n), error])
    raise error


@app.task
def long_chain():
    error = None
    for n in range(COUNT):
        cause, error = error, caught(n)
        error.__cause__ = cause
    raise error


@app.task
def long_messages():
    raise ExceptionGroup("all", [ValueError(f"inner {n}. {'é' * 9000}") for n in range(COUNT)])


@app.task
def countless():
    raise ExceptionGroup("all", [ValueError(f"inner {n}.") for n in range(5000)])


@app.task
def tangled():
    outer, cause = RuntimeError("outer"), OSError("the cause")
    cause.__cause__ = outer
    try:
        raise LookupError("the context")
    except LookupError:
        raise outer from cause


@app.task
def suppressed():
    try:
        raise OSError("hunter2")
    except OSError:
        raise RuntimeError("cannot log in") from None


@app.task
def disabling():
    raise DisableKey("gone") from OSError("refused")


@app.task
def grouped_snooze():
    if current_job().checkpoint is None:
        current_job().save_checkpoint(True)
        raise ExceptionGroup("branches", [Snooze(0), Snooze(0)])
