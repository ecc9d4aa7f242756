"""Errors that name a place in a value. They never quote the value, which may be a secret."""

from collections.abc import Iterable

from pydantic_core import ValidationError

from .._values import printable

# Pydantic's messages for these hold the input, or whatever a validator chose to say.
_MAY_QUOTE = {"value_error", "assertion_error", "union_tag_invalid", "uuid_parsing"}


class EncodeError(TypeError, ValueError):
    """A value would not arrive equal to what was given. `path` names the field, such as `order.items[2].due`."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(path, problem)
        self.path = path
        self.problem = problem

    def __str__(self) -> str:
        return f"{printable(self.path, 300) or 'the payload'} {self.problem}"


class DecodeError(ValueError):
    """JSON does not fit an annotation. `unknown` has the members that the annotation has no place for."""

    def __init__(self, name: str, error: ValidationError) -> None:
        details = error.errors(include_input=False, include_url=False)
        paths = [_join(name, each["loc"]) for each in details]
        super().__init__("; ".join(f"{path}: {each['msg']}" for path, each in zip(paths, details, strict=True)))
        first = details[0]
        self.path = paths[0]
        self.problem = "A validator refuses it" if first["type"] in _MAY_QUOTE else first["msg"]
        extra = [each for each in details if each["type"] in ("extra_forbidden", "unexpected_keyword_argument")]
        if len(extra) < len(details):
            # Deeper down, this may only be how the wrong branch of a union has failed.
            extra = [each for each in extra if len(each["loc"]) == 1]
        self.unknown = [_join(name, each["loc"]) for each in extra]


def member(path: str, key: object) -> str:
    """Return the path of a field, a key or an index."""
    if isinstance(key, str) and key.isidentifier():
        return f"{path}.{key}" if path else key
    return f"{path}[{key!r}]" if type(key) in (str, int) else f"{path}[{key}]"


def _join(path: str, keys: Iterable[object]) -> str:
    for key in keys:
        path = member(path, key)
    return path
