"""Notes each time that it is loaded, and leaves behind what LEAVES names."""

import os
import random
import signal
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import ackline

app = ackline.App()
folder = tempfile.TemporaryDirectory()
log = open(os.environ["LOADS"], "a", buffering=1)  # noqa: SIM115
print(os.getpid(), file=log)
left = {
    "nothing": lambda: None,
    "socket": socket.socketpair,
    "thread": lambda: threading.Thread(target=time.sleep, args=[600], daemon=True).start(),
    "random": random.Random,
    "inner random": lambda: {"tokens": random.Random().random},
}[os.environ["LEAVES"]]()


@app.task
def meet(place: str, count: int) -> list[object]:
    Path(place, str(os.getpid())).touch()
    while len(os.listdir(place)) < count:
        time.sleep(0.01)
    return [os.getpid(), random.getrandbits(60), os.path.isdir(folder.name)]


@app.task(max_attempts=1)
def die() -> None:
    print("my last words")
    os.kill(os.getpid(), signal.SIGSEGV)


@app.task
def linger(file: str) -> None:
    child = subprocess.Popen(["sleep", "600"])
    Path(file).write_text(f"{os.getppid()} {os.getpid()} {child.pid}")
    child.wait()
