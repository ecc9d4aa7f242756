"""Evaluates a function's annotations, one at a time, so that one that cannot be evaluated spoils no other."""

import ast
import functools
import inspect
import sys
import types
import typing
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

if sys.version_info >= (3, 14):
    from annotationlib import Format

    signature = functools.partial(inspect.signature, annotation_format=Format.FORWARDREF)
else:
    signature = inspect.signature


def evaluate(function: Callable[..., Any], annotation: object) -> Any:
    """Return the type that one of the function's annotations stands for, or Any if it is missing."""
    if annotation is inspect.Parameter.empty:
        return Any
    source = _innermost(function)
    module = sys.modules.get(getattr(source, "__module__", ""))
    namespace = getattr(source, "__globals__", None) or getattr(module, "__dict__", {})
    holder = types.SimpleNamespace(__annotations__={"value": annotation})
    extra = {each.__name__: each for each in getattr(source, "__type_params__", ())}
    while True:
        try:
            return typing.get_type_hints(holder, namespace, extra, include_extras=True)["value"]
        except NameError as error:
            if error.name is None or error.name in extra or module is None:
                raise
            statement = _type_checking_imports(module).get(error.name)
            if statement is None:
                raise
            exec(statement, {"__name__": module.__name__, "__package__": module.__package__}, extra)


def result_type(function: Callable[..., Any]) -> Any:
    """Return the type of what a call gives, once that has been awaited."""
    source = _innermost(function)
    if inspect.isclass(source):
        return source
    try:
        annotation = signature(function).return_annotation
    except ValueError:  # Some built-in functions have no signature.
        return Any
    hint = evaluate(function, annotation)
    if typing.get_origin(hint) in (Awaitable, Coroutine):
        return (typing.get_args(hint) or [Any])[-1]
    return hint


def _innermost(function: Callable[..., Any]) -> Callable[..., Any]:
    function = inspect.unwrap(function)
    return _innermost(function.func) if isinstance(function, functools.partial) else function


@functools.cache
def _type_checking_imports(module: types.ModuleType) -> dict[str, str]:
    """Return the statement for each name that the module imports under `if TYPE_CHECKING`.

    They are put there to break an import cycle or to save time. Neither matters once the application has loaded.
    """
    try:
        body = ast.parse(inspect.getsource(module)).body
    except (OSError, TypeError):
        return {}
    statements: dict[str, str] = {}
    for block in body:
        if isinstance(block, ast.If) and ast.unparse(block.test).endswith("TYPE_CHECKING"):
            for node in block.body:
                if isinstance(node, ast.Import | ast.ImportFrom):
                    for alias in list(node.names):
                        node.names = [alias]
                        name = alias.asname or alias.name.partition(".")[0]
                        statements[name] = f"{statements.get(name, '')}{ast.unparse(node)}\n"
    return statements
