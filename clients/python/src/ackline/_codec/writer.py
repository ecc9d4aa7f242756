"""Writes a value as plain JSON values that Pydantic can read back.

Pydantic's serializers are made for showing a value: they mask secrets, drop excluded fields and turn NaN into null. So
what they write is only a guide here. It is followed for leaves, and wherever a custom serializer has changed the shape.
An output is shown to whoever reads the outcome, so there a value is refused if its serializer hides a part of it.
"""

import dataclasses
import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, get_args, get_origin

from pydantic import AliasChoices, AliasPath, BaseModel, RootModel
from pydantic.fields import FieldInfo
from pydantic_core import from_json, to_json

from .errors import EncodeError, member
from .records import EMPTY_FACTORIES, SECRETS, field_infos, field_values, is_derived, is_record

# The worker does not store an output that is any deeper.
MAX_DEPTH = 100
TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep, or contains itself. Flatten it"
NO_GUIDE: Any = object()
_HIDDEN = "is hidden by its type, and whoever reads the outcome would see it. Return a type without it, or an id"


@dataclasses.dataclass(frozen=True, slots=True)
class Writer:
    """One way to write a value. A codec tries several, until one gives the value back."""

    guided: bool = True
    # Leaves out the fields that were never set, so that they arrive unset.
    sparse: bool = False
    # Keeps serialization aliases and computed fields, for readers that do not have the model.
    public: bool = False
    # Takes the guide as it is.
    verbatim: bool = False
    # Refuses a secret, and a field that the guide leaves out.
    discreet: bool = False

    def write(self, value: Any, guide: Any, path: str, depth: int = 0) -> Any:
        if isinstance(value, SECRETS):
            if self.discreet:
                raise EncodeError(path, _HIDDEN)
            return self.write(value.get_secret_value(), NO_GUIDE, path, depth)
        if isinstance(value, RootModel):
            return self.write(value.root, guide, path, depth)
        if is_record(value):
            shape, write = dict, self._record
        elif isinstance(value, Mapping):
            shape, write = dict, self._mapping
        elif isinstance(value, list | tuple | set | frozenset | deque):
            return self._items(value, guide, path, _deeper(path, depth))
        else:
            return _leaf(value, guide, path)
        if guide is NO_GUIDE or isinstance(guide, shape):
            return write(value, guide, path, _deeper(path, depth))
        return guide

    def _items(self, value: Any, guide: Any, path: str, depth: int) -> Any:
        if guide is NO_GUIDE:
            guide = [NO_GUIDE] * len(value)
        elif not isinstance(guide, list) or len(guide) != len(value):
            return guide
        pairs = enumerate(zip(value, guide, strict=True))
        return [self.write(item, shown, f"{path}[{index}]", depth) for index, (item, shown) in pairs]

    def _mapping(self, value: Any, guide: Any, path: str, depth: int) -> Any:
        if self.discreet and guide is not NO_GUIDE and len(guide) < len(value):
            raise EncodeError(next((member(path, key) for key in value if _key(key, path) not in guide), path), _HIDDEN)
        if guide is NO_GUIDE or len(guide) != len(value):
            members = [(_key(key, path), NO_GUIDE) for key in value]
        elif value.keys() == guide.keys():
            members = [(key, guide[key]) for key in value]
        else:
            members = list(guide.items())
        return {
            name: self.write(item, shown, member(path, key), depth)
            for (key, item), (name, shown) in zip(value.items(), members, strict=True)
        }

    def _record(self, value: Any, guide: Any, path: str, depth: int) -> Any:
        may_hide = self.discreet and guide is not NO_GUIDE
        guide = {} if guide is NO_GUIDE else guide
        infos, members = field_infos(value), dict[str, Any]()
        for name, item in field_values(value).items():
            info = infos.get(name)
            is_hidden = may_hide and name not in guide
            if is_derived(value, name) or ((self.sparse or is_hidden) and info and _is_untouched(value, name, info)):
                continue
            if is_hidden:
                raise EncodeError(member(path, name), _HIDDEN)
            written = self.write(item, guide.get(name, NO_GUIDE), member(path, name), depth)
            if info is None:
                members[name] = written
            elif self.public:
                members[info.serialization_alias or name] = written
            else:
                _place(members, _input_path(value, name, info), written)
        if self.public and isinstance(value, BaseModel):
            computed = type(value).model_computed_fields
            members |= {field.alias or name: guide[name] for name, field in computed.items() if name in guide}
        return members


def _deeper(path: str, depth: int) -> int:
    if depth == MAX_DEPTH:
        raise EncodeError(path, TOO_DEEP)
    return depth + 1


def _leaf(value: object, guide: Any, path: str) -> Any:
    if isinstance(value, float) and not math.isfinite(value) and not isinstance(guide, str):
        raise EncodeError(path, "is NaN or infinite, which has no JSON form. Use None or a string")
    if isinstance(value, Iterator):
        raise EncodeError(path, "is an iterator, which has no JSON form. Make a list of it")
    if guide is not NO_GUIDE:
        return guide
    try:
        return from_json(to_json(value), allow_inf_nan=False)
    except ValueError:
        if isinstance(value, str):
            problem = "holds a lone surrogate, which UTF-8 cannot hold. Escape or replace it"
        elif isinstance(value, bytes | bytearray):
            problem = "is bytes that are not UTF-8. Declare it as pydantic.Base64Bytes"
        elif isinstance(value, int):
            problem = "has more digits than Python reads from JSON. Use a string"
        else:
            problem = f"has the type {type(value).__name__}, which has no JSON form. Convert it, or pass its id"
    raise EncodeError(path, problem)


def _key(key: object, path: str) -> str:
    try:
        return str(next(iter(from_json(to_json({key: None})))))
    except (ValueError, TypeError):
        pass
    raise EncodeError(path, f"has a key of the type {type(key).__name__} that has no JSON form. Use another string")


def _is_untouched(record: object, name: str, info: FieldInfo) -> bool:
    """Whether a reader is sure to fill in the same value. A factory such as `date.today` may not, by then."""
    if not isinstance(record, BaseModel) or name in record.model_fields_set:
        return False
    # A union tells its models apart by such a field.
    if get_origin(info.annotation) is Literal and len(get_args(info.annotation)) == 1:
        return False
    value = vars(record)[name]
    if info.default_factory is not None:
        return info.default_factory in EMPTY_FACTORIES and not value
    return value is info.default or (value == info.default) is True


def _input_path(record: object, name: str, info: FieldInfo) -> Sequence[str | int]:
    alias = info.validation_alias
    if alias is None or not getattr(record, "model_config", {}).get("validate_by_alias", True):
        return [name]
    if isinstance(alias, AliasChoices):
        alias = alias.choices[0]
    return alias.path if isinstance(alias, AliasPath) else [alias]


def _place(container: Any, path: Sequence[str | int], value: object) -> None:
    key, *rest = path
    if isinstance(key, int):
        container.extend([None] * (max(key + 1, -key) - len(container)))
    if not rest:
        container[key] = value
        return
    if (container[key] if isinstance(key, int) else container.get(key)) is None:
        container[key] = [] if isinstance(rest[0], int) else {}
    _place(container[key], rest, value)
