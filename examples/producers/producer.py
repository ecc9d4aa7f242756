"""Adds a job with redis-py, and prints its outcome."""

import json
import os
import sys
import uuid
from typing import Any

import redis

# Not an f-string: that would eat the braces, which are part of the key.
STREAM = "ackline:{emails}"


def main() -> None:
    url = os.environ.get("REDIS_URL", "redis://127.0.0.1:6379")
    client = redis.Redis.from_url(url, decode_responses=True, socket_timeout=65)
    reply = uuid.uuid4().hex
    payload = json.dumps({"to": "ada@example.com"})

    client.xadd(STREAM, {"type": "welcome", "payload": payload, "reply_to": reply})
    streams: Any = client.xread({f"{STREAM}:reply:{reply}": "0"}, block=60_000)
    if not streams:
        sys.exit("no outcome within 60 s")
    _, fields = streams[0][1][0]
    print(fields["result"])


if __name__ == "__main__":
    main()
