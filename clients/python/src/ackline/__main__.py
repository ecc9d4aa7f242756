"""`python -m ackline`, the program that `ackline worker --pool` keeps running."""

import argparse
import importlib
import io
import os
import shlex
import sys

from ._app import App
from ._serve import serve
from ._signature import Style

_ASYNC_SLOTS = 100


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m ackline", description="Runs tasks for `ackline worker --pool`.")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("app", nargs="?", metavar="MODULE[:NAME]", help="the module that holds the App")
    source.add_argument("--django", metavar="SETTINGS", help="run the Django tasks of this settings module")
    parser.add_argument(
        "--slots",
        type=int,
        metavar="N",
        help="how many jobs a process runs at once, with a thread for each plain function "
        f"(default: 1, or {_ASYNC_SLOTS} if every task is async)",
    )
    options = parser.parse_args()
    if options.slots is not None and options.slots < 1:
        parser.error("--slots must be at least 1")
    path = os.environ.get("ACKLINE_SOCKET")
    if not path:
        sys.exit(
            "ACKLINE_SOCKET is not set. Start this program through a worker with --pool:\n"
            f"  ackline worker --queue default --pool -- python -m ackline {shlex.join(sys.argv[1:])}"
        )
    # On a pipe, Python would keep what tasks print until 8 KiB had gathered.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)

    if options.django:
        os.environ["DJANGO_SETTINGS_MODULE"] = options.django
        from .django._worker import handle, set_up

        serve(path, handle, {"slots": options.slots or 1, "options": set_up()}, {})
        return

    app = _load(options.app)
    tasks = app._tasks.values()
    styles: dict[str | None, Style] = {task.type: task._style for task in tasks}
    if len(tasks) == 1:
        [styles[None]] = styles.values()
    slots = options.slots or (_ASYNC_SLOTS if set(styles.values()) == {Style.ASYNC} else 1)
    serve(path, lambda job: app._find(job.type)._handle(job), {"slots": slots, **app._hello()}, styles)


def _load(target: str) -> App:
    module, _, name = target.partition(":")
    members = vars(importlib.import_module(module))
    # isinstance would wake lazy objects, such as the settings of Django.
    apps = {value for key, value in members.items() if name in ("", key) and issubclass(type(value), App)}
    if len(apps) != 1:
        sys.exit(f"{target} must hold one ackline.App, but it has {len(apps)}. Name one as MODULE:NAME.")
    app: App = apps.pop()
    if not app._tasks:
        sys.exit(f"The app in {target} has no tasks. Import the modules that define them there.")
    for task in app._tasks.values():
        # An annotation that cannot be used should stop the start, and not spend the attempts of jobs.
        try:
            _ = task._arguments.codec, task._output_codec()
        except TypeError as error:
            sys.exit(f"The task {task.type} cannot run, since {error}")
    return app


if __name__ == "__main__":
    main()
