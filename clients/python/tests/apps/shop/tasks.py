from django.db import connection
from django.tasks import task

from ackline import PermanentError, Retry, current_job


@task
def add(a, b):
    return a + b


@task
async def job_id():
    return current_job().id


@task(takes_context=True)
def flaky(context):
    if context.attempt == 1:
        raise Retry(0)
    return [context.attempt, context.task_result.id]


@task
def give_up():
    raise PermanentError("out of stock")


@task
def wait():
    current_job().sleep(60)


@task
def break_connection():
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
        row = cursor.fetchone()
    # Django is not told, as when a server drops the connection.
    connection.connection.close()
    return row


@task
def approve():
    return current_job().workflow.wait_for_signal("approval").payload
