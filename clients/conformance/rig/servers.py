"""Throwaway Redis on loopback: a single server, a primary behind a Sentinel, or a cluster."""

import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from .processes import ROOT, running
from .waiting import until

HOST = "127.0.0.1"
SLOTS = 16384
# It has what a URL would have to escape.
PASSWORD = "hunter2 @/:#%41"
SENTINEL_PASSWORD = "hunter3"


@dataclass(frozen=True)
class Deployment:
    url: str
    """How the binary is told about it."""
    address: dict[str, Any]
    """How a library's producer is told about it."""
    client: Any


@dataclass(frozen=True)
class Guarded:
    """A primary and its Sentinel, which each ask for their own password."""

    deployment: Deployment
    primary_port: int
    sentinel_port: int


@cache
def _server_program() -> str:
    found = subprocess.check_output([ROOT / "scripts/find-redis", "--program"], text=True)
    return found.strip().removeprefix("program ")


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


def _ask(port: int, *command: str | int) -> Any:
    node: Any = redis.Redis(HOST, port, decode_responses=True, protocol=2, retry=Retry(NoBackoff(), 0))
    with node:
        return node.execute_command(*command)


def _answers(port: int) -> bool:
    try:
        return bool(_ask(port, "PING"))
    except redis.AuthenticationError:
        return True
    except redis.ConnectionError:
        return False


@contextmanager
def _server(settings: str, *flags: str) -> Iterator[int]:
    with tempfile.TemporaryDirectory() as folder:
        port, config = _free_port(), Path(folder, "redis.conf")
        config.write_text(f"bind {HOST}\nport {port}\n{settings}\n")
        with running([_server_program(), str(config), *flags], Path(folder, "redis.log")):
            until("Redis to answer", lambda: _answers(port))
            yield port


@contextmanager
def single() -> Iterator[Deployment]:
    with _server('save ""') as port, redis.Redis(HOST, port, decode_responses=True) as client:
        url = f"redis://{HOST}:{port}"
        yield Deployment(url, {"url": url}, client)


@contextmanager
def sentinel() -> Iterator[Deployment]:
    with (
        _server('save ""') as primary,
        _server(f"sentinel monitor jobs {HOST} {primary} 1", "--sentinel") as port,
        redis.Redis(HOST, primary, decode_responses=True) as client,
    ):
        address = {"sentinels": [[HOST, port]], "name": "jobs"}
        yield Deployment(f"redis+sentinel://{HOST}:{port}/jobs", address, client)


@contextmanager
def guarded() -> Iterator[Guarded]:
    with _server(f'save ""\nrequirepass "{PASSWORD}"') as primary:
        watch = f'sentinel monitor jobs {HOST} {primary} 1\nsentinel auth-pass jobs "{PASSWORD}"'
        with (
            _server(f"requirepass {SENTINEL_PASSWORD}\n{watch}", "--sentinel") as port,
            redis.Redis(HOST, primary, password=PASSWORD, decode_responses=True) as client,
        ):
            url = f"redis://:{quote(PASSWORD, safe='')}@{HOST}:{primary}"
            yield Guarded(Deployment(url, {"url": url}, client), primary, port)


@contextmanager
def cluster() -> Iterator[Deployment]:
    with ExitStack() as stack:
        nodes: list[tuple[int, int]] = []
        for index in range(3):
            # The default, 10,000 above the node's port, may be taken or out of range.
            bus = _free_port()
            port = stack.enter_context(_server(f'save ""\ncluster-enabled yes\ncluster-port {bus}'))
            _ask(port, "CLUSTER", "ADDSLOTSRANGE", SLOTS * index // 3, SLOTS * (index + 1) // 3 - 1)
            _ask(port, "CLUSTER", "SET-CONFIG-EPOCH", index + 1)
            for other in nodes:
                _ask(port, "CLUSTER", "MEET", HOST, *other)
            nodes.append((port, bus))
        until(
            "the cluster to form",
            lambda: all("cluster_state:ok" in _ask(port, "CLUSTER", "INFO") for port, _ in nodes),
        )
        # One seed only, so that a client has to find the other nodes.
        seed = nodes[0][0]
        client = stack.enter_context(redis.RedisCluster(HOST, seed, decode_responses=True))
        yield Deployment(f"redis://{HOST}:{seed}", {"cluster": [[HOST, seed]]}, client)
