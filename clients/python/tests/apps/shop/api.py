"""The Tasks API, as a project imports it on its version of Django."""

import django

if django.VERSION >= (6, 0):
    from django.tasks import task
    from django.tasks.exceptions import TaskResultDoesNotExist
else:
    from django_tasks import task
    from django_tasks.exceptions import TaskResultDoesNotExist

__all__ = ["TaskResultDoesNotExist", "task"]
