"""Runs each case once for each language."""

import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from rig import servers
from rig.engines import Engine, InKit, OnWorker
from rig.processes import ACKLINE, program
from rig.queues import Queue
from rig.servers import Deployment
from rig.workers import Worker, working

LANGUAGES = ["python", "node", "php"]


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--language", action="append", choices=LANGUAGES, help="all of them by default")
    parser.addoption("--seeds", type=int, default=2, help="how many workflows to generate")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    # The languages run at the same time, each in one process of pytest, with its own servers.
    chosen = metafunc.config.getoption("language") or LANGUAGES
    groups = [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in chosen]
    if "style" not in metafunc.fixturenames:
        metafunc.parametrize("language", groups, scope="session")
    else:
        # Only Python has two styles of handler.
        styles = [(name, "script") for name in chosen] + [("python", "plain_script")] * ("python" in chosen)
        pairs = [pytest.param(*pair, marks=pytest.mark.xdist_group(pair[0])) for pair in styles]
        metafunc.parametrize(("language", "style"), pairs, scope="session")
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(metafunc.config.getoption("seeds")))


@pytest.fixture(scope="session")
def single() -> Iterator[Deployment]:
    with servers.single() as deployment:
        yield deployment


@pytest.fixture(scope="session")
def sentinel() -> Iterator[Deployment]:
    with servers.sentinel() as deployment:
        yield deployment


@pytest.fixture(scope="session")
def cluster() -> Iterator[Deployment]:
    with servers.cluster() as deployment:
        yield deployment


@pytest.fixture(scope="session")
def served(language: str, single: Deployment, worker: Worker) -> Queue:
    """The queue of a worker that the cases share, to save them its start."""
    return Queue(single, language)


@pytest.fixture(scope="session")
def worker(language: str, single: Deployment, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Worker]:
    folder = tmp_path_factory.mktemp(language)
    flags = ["--concurrency", "2", "--backoff", "10ms"]
    queue = Queue(single, language)
    with working(language, [queue], folder, *flags) as shared:
        # A program that cannot start then costs one wait, and not one for each case.
        queue.output(queue.add("echo"))
        yield shared


@pytest.fixture
def queue(single: Deployment) -> Queue:
    """An empty queue that no worker serves yet."""
    return Queue(single)


@pytest.fixture
def start_worker(language: str, tmp_path: Path) -> Iterator[Callable[..., Worker]]:
    with ExitStack() as stack:

        def start(*queues: Queue, flags: str = "--concurrency 1") -> Worker:
            return stack.enter_context(working(language, list(queues), tmp_path, *flags.split()))

        yield start


@pytest.fixture(scope="session")
def kit_program(language: str) -> Iterator[InKit]:
    variables = os.environ | {"ACKLINE_BINARY": str(ACKLINE)}
    pipe = subprocess.PIPE
    with subprocess.Popen(
        program(language, "kit"), stdin=pipe, stdout=pipe, env=variables, text=True
    ) as process:
        yield InKit(process)


@pytest.fixture
def kit(kit_program: InKit) -> InKit:
    kit_program.ask("reset")
    return kit_program


@pytest.fixture(params=["worker", "kit"])
def engine(request: pytest.FixtureRequest, served: Queue, kit: InKit) -> Engine:
    """A case that uses this shows that a kit gives the same result as the worker."""
    return kit if request.param == "kit" else OnWorker(served)


@pytest.fixture
def file(tmp_path: Path) -> Path:
    path = tmp_path / "lines"
    path.touch()
    return path
