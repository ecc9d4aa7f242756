"""The Redis that the worker's variables describe."""

import os
import threading
from typing import Any

import redis
import redis.asyncio
from redis.backoff import NoBackoff

from .._values import variable
from . import address, variables
from .login import Login

_TLS_FILES = {"ca_file": "ssl_ca_certs", "cert_file": "ssl_certfile", "key_file": "ssl_keyfile"}


class Server:
    """The variables are read and checked at once. Nothing connects until a client is asked for."""

    def __init__(self) -> None:
        self._address = address.parse(variable("ACKLINE_REDIS") or variable("REDIS_URL") or "redis://127.0.0.1:6379")
        self.variables = {name: value for name, value in os.environ.items() if variables.is_about_redis(name)}
        given = self._address.settings
        common = self._address.client_options | self._tls()
        login = _login(
            given.get("username"),
            os.environ.get("ACKLINE_REDIS_PASSWORD") or given.get("password"),
            variable("ACKLINE_REDIS_PASSWORD_FILE"),
        )
        self._options = common | login | ({"db": given["db"]} if given.get("db") else {})
        self._sentinel_options = {"socket_connect_timeout": 2, "socket_timeout": 5} | common
        if self._address.service:
            password = os.environ.get("ACKLINE_SENTINEL_PASSWORD")
            self._sentinel_options |= _login(variable("ACKLINE_SENTINEL_USER"), password, None)
        self._lock = threading.Lock()
        self._client: Any = None

    def connect(self) -> Any:
        with self._lock:
            if self._client is None:
                client = self._new_client(redis)
                if self._may_be_cluster_node() and _is_cluster_node(client):
                    client.close()
                    client = self._new_cluster(redis)
                self._client = client
            return self._client

    async def aconnect(self) -> Any:
        client = self._new_client(redis.asyncio)
        if self._may_be_cluster_node() and await _ais_cluster_node(client):
            await client.aclose()
            return self._new_cluster(redis.asyncio)
        return client

    def _may_be_cluster_node(self) -> bool:
        return len(self._address.hosts) == 1 and not self._address.service

    def _new_client(self, module: Any) -> Any:
        where = self._address
        # Sending an XADD again, when its reply is lost, would add the job twice without anyone knowing.
        once = {"retry": module.retry.Retry(NoBackoff(), 0)}
        if where.socket is not None:
            return module.Redis(unix_socket_path=where.socket, **once, **self._options)
        if where.service is not None:
            sentinel = module.Sentinel(where.hosts, sentinel_kwargs=once | self._sentinel_options)
            return sentinel.master_for(where.service, **self._options)
        if len(where.hosts) > 1:
            return self._new_cluster(module)
        [(host, port)] = where.hosts
        return module.Redis(host=host, port=port, **once, **self._options)

    def _new_cluster(self, module: Any) -> Any:
        if "db" in self._options:
            raise ValueError("the Redis URL names a database, and a cluster has only database 0")
        nodes = [module.cluster.ClusterNode(host, port) for host, port in self._address.hosts]
        return module.RedisCluster(startup_nodes=nodes, **self._options)

    def _tls(self) -> dict[str, Any]:
        given = self._address.settings
        files = {name: variable(f"ACKLINE_REDIS_{name.upper()}") or given.get(name) for name in _TLS_FILES}
        server_name = variable("ACKLINE_REDIS_TLS_SERVER_NAME") or given.get("server_name")
        insecure = address.flag(variable("ACKLINE_REDIS_INSECURE") or "false")
        if insecure is None:
            raise ValueError("ACKLINE_REDIS_INSECURE must be true or false")
        if not given.get("tls"):
            if insecure or server_name or any(files.values()):
                raise ValueError("TLS settings are given, so the Redis URL must start with rediss")
            return {}
        if server_name and self._address.hosts[0][0] != server_name.lower():
            raise ValueError(
                "redis-py cannot check a certificate against another name than the host's, as "
                "ACKLINE_REDIS_TLS_SERVER_NAME asks. Put that name in the URL, or pass a client of your own"
            )
        if files["key_file"] and not files["cert_file"]:
            raise ValueError("there is a key file for Redis, and no certificate file")
        for file in filter(None, files.values()):
            if not os.access(file, os.R_OK):
                raise ValueError(f"cannot read {file}, which is needed for TLS to Redis")
        verify = not (insecure or given.get("insecure"))
        return {
            "ssl": True,
            "ssl_cert_reqs": "required" if verify else "none",
            "ssl_check_hostname": verify and self._address.client_options.get("ssl_check_hostname", True),
            **{_TLS_FILES[name]: file for name, file in files.items() if file},
        }


def _login(username: str | None, password: str | None, file: str | None) -> dict[str, Any]:
    if password or file:
        return {"credential_provider": Login(username, password or "", file)}
    if username not in (None, "default"):
        raise ValueError("a user of Redis or of its Sentinels is named, and there is no password for it")
    return {}


# HELLO needs no permission. A server that does not know it is a proxy, which hides any cluster behind it.


def _is_cluster_node(client: Any) -> bool:
    try:
        return _says_cluster(client.execute_command("HELLO"))
    except redis.ResponseError:
        return False


async def _ais_cluster_node(client: Any) -> bool:
    try:
        return _says_cluster(await client.execute_command("HELLO"))
    except redis.ResponseError:
        return False


def _says_cluster(hello: Any) -> bool:
    return b"cluster" in (hello.values() if isinstance(hello, dict) else hello)
