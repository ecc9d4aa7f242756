"""An application and its tasks."""

from __future__ import annotations

import copy
import functools
import inspect
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar, Unpack, cast, overload

from . import _retries, _signature, _values
from ._admin import Admin
from ._arguments import Arguments
from ._client import AsyncClient, Client
from ._codec import PLAIN, Codec, result_codec
from ._declaration import DECLARABLE, WorkerOptions, declare
from ._embedded import Worker
from ._errors import PermanentError
from ._job import Job
from ._middleware import Middleware, layer
from ._new_job import NewJob, Options, option_fields
from ._program import Program
from ._retries import RetryOptions, RetryPolicy
from ._signature import Style
from ._tickets import Memory

if TYPE_CHECKING:
    import redis
    import redis.asyncio

P = ParamSpec("P")
R = TypeVar("R")
AroundRun = TypeVar("AroundRun", bound=Callable[[Job], Iterator[None]])
AroundEnqueue = TypeVar("AroundEnqueue", bound=Callable[[NewJob], Iterator[None]])

# The pytest fixture looks here.
apps: weakref.WeakSet[App] = weakref.WeakSet()


class UnusableApp(TypeError):
    """An app's tasks cannot run."""


class TaskOptions(Options, WorkerOptions, RetryOptions, total=False):
    """The options of `App.task`."""


class App:
    """A set of tasks. It needs a Redis client only to enqueue them, and `queue` is where they go by default."""

    def __init__(
        self,
        redis: redis.Redis | redis.RedisCluster | None = None,
        *,
        async_redis: redis.asyncio.Redis | redis.asyncio.RedisCluster | None = None,
        queue: str = "default",
        prefix: str | None = None,
    ) -> None:
        self._queue = _values.queue_name(queue)
        self._tasks: dict[str, Task[..., Any]] = {}
        self._middleware = Middleware()
        apps.add(self)
        self._use(
            None if redis is None else Client(redis, prefix=prefix),
            None if async_redis is None else AsyncClient(async_redis, prefix=prefix),
        )

    @classmethod
    def from_env(cls, *, queue: str = "default", prefix: str | None = None) -> Self:
        """Return an app with both clients, for the Redis that the worker's variables describe."""
        app = cls(queue=queue)
        app._use(Client.from_env(prefix=prefix), AsyncClient.from_env(prefix=prefix))
        return app

    @property
    def client(self) -> Client:
        """The client that `Task.enqueue` uses."""
        if self._client is None:
            raise RuntimeError("this app has no Redis client: create it with App.from_env(), or as App(redis)")
        return self._client

    @property
    def async_client(self) -> AsyncClient:
        """The client that `Task.aenqueue` uses."""
        if self._async_client is None:
            raise RuntimeError("this app has no asyncio client: create it with App.from_env(), or with async_redis")
        return self._async_client

    @functools.cached_property
    def admin(self) -> Admin:
        """Looks at the jobs, queues, keys and schedules in the app's Redis, and acts on them."""
        return Admin(self._any_client())

    def worker(self, *, queues: Iterable[str] | None = None, concurrency: int = 4, flags: Iterable[str] = ()) -> Worker:
        """Return a worker that runs the tasks in this process, for `with`, `async with`, or `start` and `stop`.

        By default, it takes the queues of all the tasks. `flags` are further ones of `ackline worker`.
        """
        names = list(dict.fromkeys(task.queue for task in self._tasks.values()) if queues is None else queues)
        if isinstance(queues, str):
            raise TypeError("queues must be a list of names")
        return Worker(self._program(), self._any_client(), names, _values.count("concurrency", concurrency), flags)

    def around_run(self, function: AroundRun) -> AroundRun:
        """Add a middleware: a generator function that gets the `Job`, and yields once while the task runs."""
        self._middleware.around_run.append(layer(function))
        return function

    def around_enqueue(self, function: AroundEnqueue) -> AroundEnqueue:
        """Add a middleware that gets each `NewJob`, may `update` it, and yields once while it is added."""
        self._middleware.around_enqueue.append(layer(function))
        return function

    @overload
    def task(self, function: Callable[P, R], /) -> Task[P, R]: ...

    @overload
    def task(
        self, /, *, type: str | None = None, queue: str | None = None, **options: Unpack[TaskOptions]
    ) -> Callable[[Callable[P, R]], Task[P, R]]: ...

    def task(
        self,
        function: Callable[P, R] | None = None,
        /,
        *,
        type: str | None = None,
        queue: str | None = None,
        **options: Unpack[TaskOptions],
    ) -> Task[P, R] | Callable[[Callable[P, R]], Task[P, R]]:
        """Make a function the handler of a type, by default its name.

        The worker applies the options for timeouts, retries and expiry to the jobs of every producer. The others, such
        as `key` and `priority`, are defaults for the jobs that this task enqueues.
        """
        declared = declare({name: value for name, value in options.items() if name in DECLARABLE})
        retries, own = _retries.policy_of(options), DECLARABLE | _retries.NAMES
        defaults = cast(Options, {name: value for name, value in options.items() if name not in own})

        def register(function: Callable[P, R]) -> Task[P, R]:
            task = Task(self, function, function.__name__ if type is None else type, declared, retries)
            task = task.using(queue=queue, **defaults)
            if task.type in self._tasks:
                raise ValueError(f"two tasks have the type {task.type!r}: give one another with @app.task(type=...)")
            self._tasks[task.type] = task
            return task

        return register if function is None else register(function)

    def _use(self, client: Client | None, async_client: AsyncClient | None) -> None:
        self._client, self._async_client = client, async_client
        memory = Memory()
        for each in filter(None, (client, async_client)):
            each._memory, each._middleware = memory, self._middleware
            each._output_codecs = self._output_codec

    def _any_client(self) -> Client | AsyncClient:
        return self._async_client if self._client is None and self._async_client is not None else self.client

    def _program(self) -> Program:
        if not self._tasks:
            raise UnusableApp("The app has no tasks. Import the modules that define them first.")
        for task in self._tasks.values():
            # An annotation that cannot be used should stop the start, and not spend the attempts of jobs.
            try:
                _ = task._arguments.codec, task._output_codec()
            except TypeError as error:
                raise UnusableApp(f"The task {task.type} cannot run, since {error}") from None
        styles: dict[str | None, Style] = {task.type: task._style for task in self._tasks.values()}
        if len(styles) == 1:
            [styles[None]] = styles.values()
        return Program(
            handler=lambda job: self._find(job.type)._handle(job),
            hello=self._hello(),
            styles=styles,
            middleware=self._middleware,
        )

    def _hello(self) -> dict[str, Any]:
        """Return what the worker has to know about the tasks."""
        tasks = self._tasks.values()
        return {
            "types": [task.type for task in tasks],
            "raw": [task.type for task in tasks if task._arguments.is_raw],
            "options": {task.type: task._declared for task in tasks if task._declared},
        }

    def _output_codec(self, type: str | None) -> Codec:
        task = self._tasks.get(type or "")
        return PLAIN if task is None else task._output_codec()

    def _find(self, type: str | None) -> Task[..., Any]:
        if type is None:
            if len(self._tasks) != 1:
                raise PermanentError(f"the job has no type, and the app has {len(self._tasks)} tasks")
            return next(iter(self._tasks.values()))
        if type not in self._tasks:
            raise LookupError(f"no task has the type {type!r}")
        return self._tasks[type]


class Task(Generic[P, R]):
    """A function that can run as a job. `App.task` makes it, and calling it runs the function here and now."""

    def __init__(
        self, app: App, function: Callable[P, R], type: str, declared: dict[str, str | int], retries: RetryPolicy
    ) -> None:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{function.__name__} cannot be a task, since it is a generator")
        functools.update_wrapper(self, function, updated=())
        self.type = _values.label("type", type)
        self.queue = app._queue
        self._app = app
        self._function = function
        self._style = _signature.style(function)
        self._declared = declared
        self._retries = retries
        # It is made late, since the annotation may name a class that is defined after the task.
        self._output_codec = functools.cache(functools.partial(result_codec, function))
        self._arguments = Arguments(function)
        self._options: Options = {}

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def using(self, *, queue: str | None = None, **options: Unpack[Options]) -> Task[P, R]:
        """Return a copy whose jobs have these options."""
        task = copy.copy(self)
        task.queue = self.queue if queue is None else _values.queue_name(queue)
        task._options = self._options | options
        option_fields(task._options)
        return task

    def prepare(self, /, *args: P.args, **kwargs: P.kwargs) -> NewJob:
        """Return the job for this call without adding it, for a client or a follow-up."""
        job = NewJob(self.queue, self.type, self._arguments.to_payload(args, kwargs), **self._options)
        job._output_codec = self._output_codec()
        return job

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> str:
        """Add a job for this call, and return its id."""
        return self._app.client.enqueue(self.prepare(*args, **kwargs))

    async def aenqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> str:
        """The same as `enqueue`, through the app's asyncio client."""
        return await self._app.async_client.enqueue(self.prepare(*args, **kwargs))

    def _handle(self, job: Job) -> R:
        job._output_codec, job._retries = self._output_codec(), self._retries
        args, kwargs = self._arguments.from_job(job)
        if self._style is Style.ASYNC:
            return self._function(*args, **kwargs)
        return job._call(self._function, *args, **kwargs)
