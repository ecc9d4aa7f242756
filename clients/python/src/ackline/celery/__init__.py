"""Runs a Celery application on Ackline: `app.conf.broker_transport = "ackline.celery:Transport"`."""

from ._transport import Transport

__all__ = ["Transport"]
