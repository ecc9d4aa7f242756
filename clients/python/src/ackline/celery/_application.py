"""Loads a Celery application, and checks that it sends its tasks to Ackline."""

import sys
from typing import Any

from celery.app.utils import find_app

from ._transport import RedisTransport


def load(name: str) -> Any:
    """`name` is what `celery -A` takes."""
    try:
        app = find_app(name)
    except AttributeError as error:
        sys.exit(f"{name} holds no Celery application: {error}")
    app.set_current()
    app.set_default()
    app.loader.init_worker()
    app.finalize()
    return app


def connect(app: Any) -> Any:
    connection = app.connection_for_write()
    if connection.uri_prefix:
        sys.exit("With a broker_url such as redis+socket://, Celery ignores broker_transport. Use redis://HOST:PORT.")
    if not isinstance(connection.transport, RedisTransport):
        sys.exit(
            "The application does not send its tasks to Ackline. Its broker_url has to be that of a Redis, and it "
            'needs the setting broker_transport = "ackline.celery:Transport"'
            + (f" (which is {app.namespace}_BROKER_TRANSPORT in its settings)." if app.namespace else ".")
        )
    if app.conf.task_protocol != 2:
        sys.exit("Ackline needs task_protocol = 2, which is Celery's default.")
    return connection
