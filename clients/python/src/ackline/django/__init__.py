"""A backend for Django's Tasks API."""

from ._backend import Backend
from ._options import using

__all__ = ["Backend", "using"]
