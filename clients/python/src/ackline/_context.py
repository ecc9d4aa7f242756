"""Gives each job the context that the process had after its start-up."""

import contextvars
import copy
import decimal

_MUTABLE = (dict, list, set, decimal.Context)


class Baseline:
    """The context variables as they are now."""

    def __init__(self) -> None:
        self._context = contextvars.copy_context()
        # A job changes these in place, so a copy of the context alone would still share them.
        self._mutable = [(variable, value) for variable, value in self._context.items() if type(value) in _MUTABLE]

    def fresh(self) -> contextvars.Context:
        context = self._context.copy()
        for variable, value in self._mutable:
            context.run(variable.set, copy.copy(value))
        return context
