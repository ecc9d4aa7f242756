"""`python -m ackline`, the program that `ackline worker --pool` keeps running."""

import argparse
import importlib
import io
import os
import shlex
import socket
import sys

from . import _fork_safety, _forks, _logs
from ._app import App, UnusableApp
from ._fork_server import fork_on_request
from ._program import Program
from ._serve import serve
from ._signature import Style

_ASYNC_SLOTS = 100


def main() -> None:
    options = _read_arguments()
    path = os.environ.get("ACKLINE_SOCKET")
    if not path:
        sys.exit(
            "ACKLINE_SOCKET is not set. Start this program through a worker with --pool:\n"
            f"  ackline worker --queue default --pool -- python -m ackline {shlex.join(sys.argv[1:])}"
        )
    # On a pipe, Python would keep what tasks print until 8 KiB had gathered.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)

    inherited = _fork_safety.open_descriptors()
    program = _load_program(options)
    _logs.copy_to_jobs()
    forks = options.fork
    # An application for Celery is written to be forked.
    if forks is None and not options.celery and (obstacle := _fork_safety.obstacle(inherited)):
        print(f"ackline: each process is started fresh and not forked, since {obstacle}", file=sys.stderr)
        forks = False

    worker = socket.socket(socket.AF_UNIX)
    worker.settimeout(None)
    worker.connect(path)
    peer = worker if forks is False else fork_on_request(worker)
    if peer is not None:
        program.on_start()
        serve(peer, program, options.slots or (_ASYNC_SLOTS if set(program.styles.values()) == {Style.ASYNC} else 1))
        program.on_exit()
    if peer is None or peer is worker:
        program.on_unload()
    elif options.celery:
        _forks.exit_child(None)


def _read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m ackline", description="Runs tasks for `ackline worker --pool`.")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("app", nargs="?", metavar="MODULE[:NAME]", help="the module that holds the App")
    source.add_argument("--django", metavar="SETTINGS", help="run the Django tasks of this settings module")
    source.add_argument("--celery", metavar="APP", help="run the tasks of this Celery application, as for `celery -A`")
    parser.add_argument(
        "--slots",
        type=int,
        metavar="N",
        help="how many jobs a process runs at once, with a thread for each plain function "
        f"(default: 1, or {_ASYNC_SLOTS} if every task is async)",
    )
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--fresh", dest="fork", action="store_false", default=None, help="start each process fresh")
    start.add_argument("--fork", action="store_true", default=None, help="fork even if that does not look safe")
    celery = parser.add_argument_group("with --celery")
    celery.add_argument("--beat", action="store_true", help="run the entries of beat_schedule as Ackline's schedules")
    celery.add_argument("-l", "--loglevel", metavar="LEVEL", help="as for `celery worker`")
    options = parser.parse_args()
    if options.slots is not None and options.slots < 1:
        parser.error("--slots must be at least 1")
    if (options.beat or options.loglevel) and not options.celery:
        parser.error("--beat and --loglevel need --celery")
    return options


def _load_program(options: argparse.Namespace) -> Program:
    if options.celery:
        from .celery._worker import load as load_celery

        return load_celery(options.celery, beat=options.beat, loglevel=options.loglevel)
    if options.django:
        os.environ["DJANGO_SETTINGS_MODULE"] = options.django
        # The package cannot be imported before the settings are.
        importlib.import_module("django").setup()
        from .django._worker import load as load_django

        program = load_django()
    else:
        try:
            program = _load(options.app)._program()
        except UnusableApp as error:
            sys.exit(str(error))
    _logs.set_up_unless_configured()
    return program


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
    return app


if __name__ == "__main__":
    main()
