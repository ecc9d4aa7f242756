"""Real Redis servers and real workers, which end with their test."""

import contextlib
import os
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest
import redis

from ackline import Client

ROOT = Path(__file__).parents[3]
APPS = Path(__file__).parent / "apps"
BINARY = Path(os.environ.get("ACKLINE_BINARY", ROOT / "target/debug/ackline")).absolute()

# The test kit finds the binary through this.
os.environ["ACKLINE_BINARY"] = str(BINARY)


def eventually(condition):
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        with contextlib.suppress(redis.ConnectionError):
            if value := condition():
                return value
        time.sleep(0.01)
    pytest.fail("the condition was not met in time")


@contextlib.contextmanager
def running(command, log, **options):
    with log.open("w") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, **options)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(10)
        finally:
            process.kill()
            print(log.read_text()[-4000:])


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def redis_server(folder, *arguments, config=""):
    found = subprocess.check_output([ROOT / "scripts/find-redis", "--program"], text=True)
    port = free_port()
    path = folder / f"{port}.conf"
    path.write_text(f"bind 127.0.0.1\nport {port}\n{config}\n")
    with running([found.strip().split(" ", 1)[1], path, *arguments], folder / f"{port}.log", cwd=folder):
        eventually(redis.Redis("127.0.0.1", port, retry=None).ping)
        yield port


@pytest.fixture(scope="session")
def port(tmp_path_factory):
    with redis_server(tmp_path_factory.mktemp("redis"), config='save ""') as port:
        yield port


@pytest.fixture
def connection(port):
    with redis.Redis("127.0.0.1", port) as connection:
        yield connection


@pytest.fixture
def client(connection):
    return Client(connection)


class Worker:
    def __init__(self, port, folder):
        self.queue = uuid.uuid4().hex
        self.log = folder / "worker.log"
        self.url = f"redis://127.0.0.1:{port}"
        paths = [APPS, APPS.parent, ROOT / "clients/python/src", ROOT / "clients/python/conformance"]
        self.env = os.environ | {"ACKLINE_REDIS": self.url, "PYTHONPATH": os.pathsep.join(map(str, paths))}

    @contextlib.contextmanager
    def start(self, *arguments, concurrency=1, flags=()):
        command = [BINARY, "worker", "--queue", self.queue, "--concurrency", str(concurrency), *flags, "--pool", "--"]
        with running([*command, sys.executable, "-m", "ackline", *arguments], self.log, env=self.env) as self.process:
            yield self

    def job(self, action, id):
        return self.command("job", action, self.queue, id)

    def command(self, *arguments):
        return subprocess.run([BINARY, *arguments], env=self.env, capture_output=True, text=True, timeout=30).stdout
