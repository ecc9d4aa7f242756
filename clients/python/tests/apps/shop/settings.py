import os

import redis

SECRET_KEY = "only for tests"
INSTALLED_APPS = ["shop"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": os.environ["SHOP_DATABASE"]}}
TASKS = {
    "default": {
        "BACKEND": "ackline.django.Backend",
        "OPTIONS": {"REDIS": redis.Redis.from_url(os.environ["ACKLINE_REDIS"])},
    }
}
