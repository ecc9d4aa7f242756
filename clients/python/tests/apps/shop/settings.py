import os

SECRET_KEY = "only for tests"
INSTALLED_APPS = ["shop"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": os.environ["SHOP_DATABASE"]}}
TASKS = {
    "default": {
        "BACKEND": "ackline.django.Backend",
        "OPTIONS": {
            "TASK_OPTIONS": {
                "shop.tasks.limits": {"max_attempts": 2, "timeout": 3600},
                "shop.tasks.until_fixed": {"max_attempts": 2, "backoff": 0, "result_ttl": 1},
            }
        },
    }
}
