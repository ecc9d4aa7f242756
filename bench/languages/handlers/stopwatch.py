"""The smallest program for a pool. It writes the time at which each job starts to the file that it is given."""

import json
import os
import socket
import sys
import time

with socket.socket(socket.AF_UNIX) as worker, open(sys.argv[1], "w", buffering=1) as starts:
    worker.connect(os.environ["ACKLINE_SOCKET"])
    worker.sendall(b'{"op":"hello","protocol":1}\n')
    for line in worker.makefile():
        print(time.monotonic(), file=starts)
        worker.sendall(b'{"op":"done","run":%d}\n' % json.loads(line)["run"])
