"""A site is a Redis server or a cluster on loopback, with an `ackline serve` in front of it."""

import contextlib
import http.client
import json
import os
import re
import secrets
import tempfile
import threading
import time
from pathlib import Path

import redis
from processes import BINARY, free_port, require, spawn
from redis.crc import key_slot

SLOTS, NODES = 16384, 3
SLOTS_EACH = SLOTS // NODES + 1
# In seconds. The server closes a connection that is idle for 10.
MOST_IDLE = 5


class Site:
    def __init__(self, folder, cluster):
        self.folder = Path(tempfile.mkdtemp(prefix="site-", dir=folder))
        started = [self.start_node(cluster) for _ in range(NODES if cluster else 1)]
        self.nodes = [node for node, _, _ in started]
        if cluster:
            self.join(started)
        self.url = f"redis://127.0.0.1:{started[0][1]}"
        self.token = secrets.token_hex(16)
        log = self.folder / "serve.log"
        command = [BINARY, "serve", "--redis", self.url, "--listen", "127.0.0.1:0"]
        spawn(command, log, ACKLINE_API_TOKEN=self.token)
        address = re.compile(r"the API is at http://127.0.0.1:(\d+)")
        require("ackline serve", lambda: address.search(log.read_text()))
        self.port = int(address.search(log.read_text())[1])

    def start_node(self, cluster):
        port, bus = free_port(), free_port()
        command = [os.environ["ACKLINE_REDIS_PROGRAM"], "--bind", "127.0.0.1"]
        command += ["--port", str(port), "--save", ""]
        if cluster:
            command += ["--cluster-enabled", "yes", "--cluster-port", str(bus)]
            command += ["--cluster-config-file", f"{port}.conf"]
        log = self.folder / f"redis-{port}.log"
        process = spawn(command, log)
        require("Redis", lambda: "Ready to" in log.read_text() or process.poll())
        if process.returncode:
            raise OSError(f"Redis did not start:\n{log.read_text()}")
        return redis.Redis("127.0.0.1", port, decode_responses=True), port, bus

    def join(self, started):
        for index, node in enumerate(self.nodes):
            first = index * SLOTS_EACH
            last = min(first + SLOTS_EACH, SLOTS) - 1
            node.execute_command("CLUSTER", "ADDSLOTSRANGE", first, last)
            for _, port, bus in started[:index]:
                node.execute_command("CLUSTER", "MEET", "127.0.0.1", port, bus)

        def is_up(node):
            return "cluster_state:ok" in node.execute_command("CLUSTER", "INFO")

        require("the cluster", lambda: all(map(is_up, self.nodes)))

    def node_of(self, queue):
        return self.nodes[key_slot(queue.encode()) // SLOTS_EACH % len(self.nodes)]

    def set_full(self, full):
        for node in self.nodes:
            node.config_set("maxmemory", int(full))


class Api:
    """One connection to the routes of one queue."""

    def __init__(self, site, queue):
        self.connection = http.client.HTTPConnection("127.0.0.1", site.port, timeout=60)
        self.base, self.token = f"/api/v1/queues/{queue}", site.token
        self.used = time.monotonic()

    def request(self, method, path, body=None):
        if time.monotonic() > self.used + MOST_IDLE:
            self.connection.close()
        self.used = time.monotonic()
        has_token = "access_token=" in path
        headers = {} if has_token else {"Authorization": f"Bearer {self.token}"}
        data = None if body is None else json.dumps(body).encode()
        self.connection.request(method, self.base + path, data, headers)
        response = self.connection.getresponse()
        return response.status, json.loads(response.read() or "{}")

    def get(self, path=""):
        status, body = self.request("GET", path)
        if status != 200:
            raise OSError(f"GET {path} answered {body}")
        return body

    def items(self, path):
        page = self.get(path)
        items = page["items"]
        while page["next"]:
            page = self.get(f"{path}&cursor={page['next']}")
            items += page["items"]
        return items

    def jobs(self, state):
        return self.items(f"/jobs?state={state}&limit=1000")

    def key_list(self):
        return self.items("/keys?limit=1000")

    def close(self):
        self.connection.close()


class Sites:
    """Starts sites as they are needed, and lends them to scenarios."""

    def __init__(self, folder):
        self.folder, self.lock = folder, threading.Lock()
        self.shared, self.idle = {}, {False: [], True: []}

    @contextlib.contextmanager
    def lend(self, cluster, alone):
        with self.lock:
            if alone:
                idle = self.idle[cluster]
                site = idle.pop() if idle else Site(self.folder, cluster)
            else:
                site = self.shared.get(cluster) or Site(self.folder, cluster)
                self.shared[cluster] = site
        try:
            yield site
        finally:
            if alone:
                site.set_full(False)
                self.idle[cluster].append(site)
