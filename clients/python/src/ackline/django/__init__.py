"""A backend for Django's Tasks API."""

from ._backend import Backend

__all__ = ["Backend"]
