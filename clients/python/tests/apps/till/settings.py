import json
import os

SECRET_KEY = "only for tests"
INSTALLED_APPS = ["till", "ackline.django_outbox"]
DATABASES = {"default": json.loads(os.environ["TILL_DATABASE"])}
TASKS = {"default": {"BACKEND": "ackline.django.Backend", "OPTIONS": {"OUTBOX": "default"}}}
CELERY_BROKER_URL = CELERY_RESULT_BACKEND = os.environ["ACKLINE_REDIS"]
CELERY_BROKER_TRANSPORT = "ackline.celery:Transport"
CELERY_BROKER_TRANSPORT_OPTIONS = {"outbox": "default"}

if DATABASES["default"]["ENGINE"].endswith("mysql"):
    import pymysql

    pymysql.version_info = (2, 2, 1, "final", 0)
    pymysql.install_as_MySQLdb()
