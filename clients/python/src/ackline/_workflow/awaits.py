"""Follows what an asyncio task waits for. asyncio has no interface for that, so this reads its private state."""

import asyncio
import gc
from collections.abc import Iterable
from contextvars import ContextVar
from types import AsyncGeneratorType, CoroutineType, FrameType, GeneratorType, MethodType
from typing import Any, TypeAlias

# The tasks and threads that are in an operation or a step's function, each with what it awaits there.
Inside: TypeAlias = dict[object, object]

# What stands for a thread of `asyncio.to_thread` while that waits for the workflow.
thread_mark: ContextVar[object] = ContextVar("ackline.thread_mark")

_LINKS = {
    CoroutineType: ("cr_frame", "cr_await"),
    GeneratorType: ("gi_frame", "gi_yieldfrom"),
    AsyncGeneratorType: ("ag_frame", "ag_await"),
}


class _Outside(Exception):
    """Something can go on without the workflow, or it is not known what it waits for."""


class Walk:
    """One look at all that a task waits for."""

    def __init__(self, root: asyncio.Task[Any], inside: Inside) -> None:
        self.pending: set[asyncio.Future[Any]] = set()
        # A result may still be on its way from there to the task that waits for it.
        self.has_met_result = False
        self.leads_outside = False
        self._inside = inside
        ahead: list[asyncio.Future[Any]] = [root]
        try:
            while ahead:
                if (future := ahead.pop()).done():
                    self.has_met_result = True
                elif future not in self.pending:
                    self.pending.add(future)
                    ahead += self._behind_task(future) if isinstance(future, asyncio.Task) else _behind(future)
        except (_Outside, AttributeError, LookupError):  # The others come from an asyncio with other internals.
            self.leads_outside = True

    def _behind_task(self, task: Any) -> Iterable[Any]:
        waiter, chain = task._fut_waiter, _chain(task.get_coro(), self._inside.get(task))
        groups = _groups(task, chain)
        members = [member for group in groups for member in group._tasks]
        if task in self._inside:
            self.has_met_result |= waiter is None or waiter.done()
            return members
        if waiter is None or waiter.done():
            raise _Outside
        if any(group._on_completed_fut is waiter for group in groups):
            self.has_met_result |= not members
            return members
        return [*members, *self._behind_waiter(waiter, chain)]

    def _behind_waiter(self, waiter: Any, chain: list[Any]) -> Iterable[Any]:
        frame = _frame(chain[-1])
        match frame.f_globals.get("__name__"), frame.f_code.co_name:
            case "asyncio.tasks", "_wait":
                return list(frame.f_locals["fs"])
            case "asyncio.tasks", "wait_for" | "_cancel_and_wait" if frame.f_locals.get("waiter") is waiter:
                return [frame.f_locals["fut"]]
            case "asyncio.queues", _ if len(chain) > 1 and _frame(chain[-2]).f_code.co_name == "_wait_for_one":
                # Those that have finished have left the set.
                self.has_met_result = True
                return _uncompleted(chain)
            case "asyncio.locks" | "asyncio.queues", _:
                return ()
            case "asyncio.threads", "to_thread" if frame.f_locals["ctx"].get(thread_mark) in self._inside:
                return ()
        return [waiter]


def is_only_inside(task: asyncio.Task[Any], inside: Inside) -> bool:
    """Whether the task itself is in an operation, and waits for nothing else. That needs no `Walk`."""
    return task in inside and not _groups(task, _chain(task.get_coro(), inside[task]))


def main_task() -> asyncio.Task[Any] | None:
    """Return the task that `asyncio.run` waits for on the running loop."""
    for task in asyncio.all_tasks():
        if any(_name(callback) == "_run_until_complete_cb" for callback in _callbacks(task)):
            return task
    return None


def _behind(future: Any) -> Iterable[Any]:
    """Look through a gather or a shield."""
    if type(future).__name__ == "_GatheringFuture":
        return list(future._children)
    for callback in _callbacks(future):
        if _name(callback) == "shield.<locals>._outer_done_callback":
            return [dict(zip(callback.__code__.co_freevars, callback.__closure__, strict=True))["inner"].cell_contents]
    raise _Outside


def _uncompleted(chain: list[Any]) -> list[Any]:
    """Look through `as_completed`, which is a generator before Python 3.13."""
    names = _frame(chain[-2]).f_locals
    if "self" in names:
        return list(names["self"]._todo)
    for each in gc.get_referents(*chain):
        is_candidate = type(each) is GeneratorType and each.gi_code.co_name == "as_completed" and each.gi_frame
        if is_candidate and each.gi_frame.f_locals.get("done") is names["done"]:
            return list(each.gi_frame.f_locals["todo"])
    raise _Outside


def _chain(link: Any, end: object) -> list[Any]:
    """Return a coroutine and those that it awaits, up to `end`. The innermost is last."""
    chain: list[Any] = []
    while link is not None and link is not end:
        if (names := _LINKS.get(type(link))) is not None:
            chain.append(link)
            link = getattr(link, names[1])
        else:
            # The wrappers that `async for` and `__await__` make do not show what they wrap.
            link = next((each for each in gc.get_referents(link) if type(each) in _LINKS and each not in chain), None)
    return chain


def _groups(task: asyncio.Task[Any], chain: list[Any]) -> list[Any]:
    """A task has to wait for its groups, even if it is still in their blocks."""
    groups = []
    for each in gc.get_referents(*chain):
        # A `with` block holds its exit method. `isinstance` would make a lazy object load itself.
        held = each.__self__ if type(each) is MethodType else each
        if issubclass(type(held), asyncio.TaskGroup) and getattr(held, "_parent_task", task) is task:
            groups.append(held)
    return groups


def _frame(link: Any) -> FrameType:
    frame: FrameType = getattr(link, _LINKS[type(link)][0])
    return frame


def _callbacks(future: Any) -> list[Any]:
    return [callback for callback, _ in getattr(future, "_callbacks", None) or ()]


def _name(callback: object) -> str | None:
    return getattr(callback, "__qualname__", None)
