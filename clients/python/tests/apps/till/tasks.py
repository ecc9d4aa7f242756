from celery import Celery
from django.db import transaction
from django.tasks import task

app = Celery("till")
app.config_from_object("django.conf:settings", namespace="CELERY")


@task
def add(a, b):
    return a + b


@app.task(bind=True, name="double")
def double(self, n):
    with transaction.atomic():
        if not self.request.retries:
            raise self.retry(countdown=0)
    return 2 * n
