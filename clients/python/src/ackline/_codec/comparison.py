"""Finds where a value that has arrived differs from the one that was sent.

`==` is not enough: it holds True equal to 1, and it overlooks time zones and which fields of a model were set.
"""

import contextlib
import dataclasses
import pickle
from collections import deque
from collections.abc import Collection, Mapping
from datetime import datetime, time
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic import BaseModel

from .errors import EncodeError, member
from .records import SECRETS, field_values, is_generated, is_record, unsent_values

_CHANGED = "would arrive changed. Make its validators safe to run twice, and see that its serializers lose nothing"


@dataclasses.dataclass(frozen=True, slots=True)
class Comparison:
    """`advice` says what to do about a value that would arrive as another type."""

    advice: str
    # Whether a subclass of a JSON type may arrive as that type, as a defaultdict does where a dict is declared.
    subclasses: bool = False
    enums: bool = False
    # Whether a field that was not set has to arrive unset.
    unset: bool = False

    def check(self, sent: Any, arrived: Any, path: str) -> None:
        """Raise EncodeError for the first difference."""
        if type(sent) is not type(arrived) and not self._may_become(sent, arrived):
            kinds = f"has the type {type(sent).__name__}, and would arrive as {type(arrived).__name__}"
            raise EncodeError(path, f"{kinds}. {self.advice}")
        if isinstance(sent, deque) and sent.maxlen != arrived.maxlen:
            raise EncodeError(path, "would arrive with another maxlen. Pass a list")
        if isinstance(sent, SECRETS):
            self.check(sent.get_secret_value(), arrived.get_secret_value(), path)
        elif is_record(sent):
            _check_unsent(sent, arrived, path)
            self._members(field_values(sent), field_values(arrived), path)
            if isinstance(sent, BaseModel):
                self._fields_set(sent, arrived, path)
        elif isinstance(sent, Mapping):
            self._members(sent, arrived, path)
        elif isinstance(sent, set | frozenset):
            self._keys(sent, arrived, path, "an item")
        elif isinstance(sent, list | tuple | deque) and len(sent) == len(arrived):
            for index, (one, other) in enumerate(zip(sent, arrived, strict=True)):
                self.check(one, other, f"{path}[{index}]")
        elif isinstance(sent, datetime | time):
            if _moment(sent) != _moment(arrived):
                raise EncodeError(path, "would arrive as another time. Convert it to UTC, and check its validators")
        elif not _equal(sent, arrived):
            raise EncodeError(path, _CHANGED)

    def _may_become(self, sent: Any, arrived: Any) -> bool:
        if isinstance(sent, BaseModel) and isinstance(arrived, BaseModel):
            return _generic_origin(sent) is _generic_origin(arrived)
        # An empty sum is an int, whatever is declared.
        if type(sent) is int and type(arrived) in (float, Decimal):
            return bool(sent == arrived)
        if isinstance(sent, bool) or not (self.enums if isinstance(sent, Enum) else self.subclasses):
            return False
        kind = type(arrived)
        if kind is dict:
            # A dict with several values for a key, such as Django's QueryDict, shows only one of them.
            return isinstance(sent, dict) and sent == dict(sent.items())
        return (
            kind in (str, int, float, list, datetime) and isinstance(sent, kind) and (kind is list or sent == arrived)
        )

    def _members(self, sent: Mapping[Any, Any], arrived: Mapping[Any, Any], path: str) -> None:
        for key in sent:
            if type(key) is str and key not in arrived:
                raise EncodeError(member(path, key), "would not arrive. Declare it in the type, or leave it out")
        self._keys(sent, arrived, path, "a key")
        for key, value in sent.items():
            self.check(value, arrived[key], member(path, key))

    def _keys(self, sent: Collection[Any], arrived: Collection[Any], path: str, noun: str) -> None:
        twins = {key: key for key in arrived}
        for key in sent:
            if key not in twins:
                problem = f"has {noun} of the type {type(key).__name__} that would arrive changed"
                raise EncodeError(path, f"{problem}. {self.advice}")
            self.check(key, twins[key], path)
        if len(sent) != len(twins):
            raise EncodeError(path, _CHANGED)

    def _fields_set(self, sent: BaseModel, arrived: BaseModel, path: str) -> None:
        was_set, is_set = sent.model_fields_set, arrived.model_fields_set
        for name in sorted(was_set ^ is_set if self.unset else was_set - is_set):
            raise EncodeError(member(path, name), "would differ in whether it counts as set. Give it a value")


def _check_unsent(sent: Any, arrived: Any, path: str) -> None:
    other = unsent_values(arrived)
    for name, value in unsent_values(sent).items():
        if name not in other or not _equal(value, other[name]) or (is_generated(sent, name) and value):
            kind = "a private attribute" if isinstance(sent, BaseModel) else "not a parameter of the constructor"
            raise EncodeError(member(path, name), f"is {kind}, so it would be lost. Make it an ordinary field")


def _generic_origin(model: BaseModel) -> type:
    return model.__pydantic_generic_metadata__["origin"] or type(model)


def _moment(value: datetime | time) -> object:
    return value.replace(tzinfo=None), value.utcoffset(), value.tzinfo is None


def _equal(sent: object, arrived: object) -> bool:
    with contextlib.suppress(Exception):
        if sent == arrived:
            return True
    # This compares the state of what has no usable `==`, such as an array, NaN or a plain class. Nothing is unpickled.
    with contextlib.suppress(Exception):
        return pickle.dumps(sent) == pickle.dumps(arrived)
    return False
