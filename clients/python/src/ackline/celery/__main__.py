"""`python -m ackline.celery move APP`."""

import argparse
import sys

from . import _application
from ._move import Mover


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m ackline.celery")
    move = parser.add_subparsers(required=True).add_parser(
        "move", help="move the tasks that wait in Celery's own Redis queues to Ackline"
    )
    move.add_argument("app", metavar="APP", help="the Celery application, as for `celery -A`")
    move.add_argument(
        "--queue", action="append", default=[], help="move only this queue (default: all that the settings name)"
    )
    options = parser.parse_args()
    app = _application.load(options.app)
    with _application.connect(app) as connection:
        mover = Mover(app, connection, [name for given in options.queue for name in given.split(",")])
        try:
            mover.run()
        finally:
            for queue, count in sorted(mover.moved.items()):
                print(f"Moved {count} to the queue {queue}.")
    if not mover.moved and not mover.left:
        print("No task is waiting in Celery's queues.")
    for reason, count in mover.left.items():
        # A queue's name comes from Redis.
        print(f"Left {count}, since {reason.encode('unicode_escape').decode()}.", file=sys.stderr)
    sys.exit(1 if mover.left else 0)


if __name__ == "__main__":
    main()
