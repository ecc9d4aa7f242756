"""The plugin that pytest loads when the package is installed."""

from collections.abc import Iterator

import pytest

from .._app import App, apps
from ._capture import capture
from ._jobs import Jobs


@pytest.fixture
def ackline_app() -> App:
    """The app for `ackline_jobs`. Define a fixture of this name if your tests import several."""
    found = [app for app in apps if app._tasks]
    if len(found) != 1:
        pytest.fail(f"{len(found)} apps with tasks are imported: define a fixture `ackline_app` that returns yours")
    return found[0]


@pytest.fixture
def ackline_jobs(ackline_app: App) -> Iterator[Jobs]:
    """Captures the jobs that the test enqueues, as `ackline.testing.capture` does."""
    with capture(ackline_app) as jobs:
        yield jobs
