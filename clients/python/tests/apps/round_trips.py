"""Tasks that tell the test exactly what has reached them, by a way that does not use the library's codecs."""

import pickle

from ackline import App, PermanentError, current_job

from .shapes import SHAPES, generate

app = App()


def witness(value):
    return pickle.dumps(value).hex()


def tasks_for(number, annotation):
    def argument(value: annotation):
        return witness(value)

    def output(seed: int) -> annotation:
        return generate(seed)[1]

    return app.task(type=f"argument-{number}")(argument), app.task(type=f"output-{number}")(output)


TASKS = [tasks_for(number, shape.annotation) for number, shape in enumerate(SHAPES)]


@app.task
def step(seed: int):
    job, (shape, value, _) = current_job(), generate(seed)
    is_replay = True

    def work() -> SHAPES[shape].annotation:
        nonlocal is_replay
        is_replay = False
        return value

    result = job.workflow.step("work", work)
    first = job.workflow.step("witness", lambda: witness(result))
    job.workflow.call("pause", nothing.using(queue=job.queue).prepare())
    if not is_replay:
        raise PermanentError("the workflow was not replayed")
    return [first, witness(result)]


@app.task
def nothing() -> None:
    pass


@app.task
def signal(shape: int):
    return witness(current_job().workflow.wait_for_signal("go", as_type=SHAPES[shape].annotation).payload)
