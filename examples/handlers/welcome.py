"""An exec handler: ackline worker --queue emails -- python3 welcome.py"""

import json
import os
import sys

FAIL_FOR_GOOD = 65


def main() -> int:
    try:
        address = json.load(sys.stdin)["to"]
    except (ValueError, KeyError, TypeError) as error:
        print(f"the payload has no address: {error!r}", file=sys.stderr)
        return FAIL_FOR_GOOD
    # Any other exception exits with 1, and the job is retried.
    attempt = int(os.environ["ACKLINE_JOB_ATTEMPT"])
    json.dump({"greeting": f"Hello, {address}!", "attempt": attempt}, sys.stdout)
    return 0


if __name__ == "__main__":
    sys.exit(main())
