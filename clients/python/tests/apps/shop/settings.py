import os

import django

SECRET_KEY = "only for tests"
INSTALLED_APPS = ["shop"] if django.VERSION >= (6, 0) else ["shop", "django_tasks"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": os.environ["SHOP_DATABASE"]}}
TASKS = {
    "default": {
        "BACKEND": "ackline.django.Backend",
        "OPTIONS": {
            "TASK_OPTIONS": {
                "shop.tasks.limits": {"max_attempts": 2, "timeout": 3600},
                "shop.tasks.until_fixed": {"max_attempts": 2, "backoff": 0, "result_ttl": 1},
                "shop.tasks.picky": {"max_attempts": 3, "backoff": 0, "retry_on": ["builtins.OSError"]},
            },
            "AROUND_ENQUEUE": ["shop.middleware.send_tenant"],
            "AROUND_RUN": ["shop.middleware.restore_tenant"],
        },
    }
}
