"""Replaces parts of a value that has been decoded."""

from collections import deque
from collections.abc import Callable
from types import UnionType
from typing import Any

from .errors import member
from .records import field_values, is_record


def visit(value: Any, path: str, kind: type | UnionType, replace: Callable[[Any, str], Any]) -> Any:
    """Call `replace` for each instance of `kind`, and put what it returns in that one's place."""
    if isinstance(value, kind):
        value = replace(value, path)
    if is_record(value):
        for name, item in field_values(value).items():
            if (new := visit(item, member(path, name), kind, replace)) is not item:
                if name in (extra := getattr(value, "model_extra", None) or {}):
                    extra[name] = new
                else:
                    object.__setattr__(value, name, new)
    elif isinstance(value, dict | list | deque):
        for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
            if (new := visit(item, member(path, key), kind, replace)) is not item:
                value[key] = new
    elif isinstance(value, tuple):
        items = [visit(item, member(path, index), kind, replace) for index, item in enumerate(value)]
        if any(new is not item for new, item in zip(items, value, strict=True)):
            return getattr(value, "_make", tuple)(items)
    return value
