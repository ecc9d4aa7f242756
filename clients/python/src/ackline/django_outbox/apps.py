from django.apps import AppConfig


class OutboxConfig(AppConfig):
    name = "ackline.django_outbox"
    label = "ackline_outbox"
