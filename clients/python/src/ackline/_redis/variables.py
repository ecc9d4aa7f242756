"""The variables that lead the binary to the Redis of a redis-py client."""

import ssl
from typing import Any
from urllib.parse import quote

import redis
import redis.asyncio

_TLS_FILES = {"ssl_ca_certs": "CA_FILE", "ssl_certfile": "CERT_FILE", "ssl_keyfile": "KEY_FILE"}


def is_about_redis(name: str) -> bool:
    return name == "REDIS_URL" or name.startswith(("ACKLINE_REDIS", "ACKLINE_SENTINEL"))


def of_client(client: Any) -> dict[str, str]:
    found: dict[str, str | None] = {}
    if isinstance(client, redis.RedisCluster | redis.asyncio.RedisCluster):
        nodes: list[Any] = list(client.nodes_manager.startup_nodes.values())
        pool: Any = nodes[0] if isinstance(client, redis.asyncio.RedisCluster) else _pool_of_a_node(client)
    else:
        nodes, pool = [], client.connection_pool
    options = pool.connection_kwargs
    username, found["ACKLINE_REDIS_PASSWORD"] = _login(options)
    user = f"{quote(username, safe='')}@" if username else ""
    is_tls = "SSL" in pool.connection_class.__name__ or options.get("ssl")
    scheme, database = "rediss" if is_tls else "redis", options.get("db", 0)
    if nodes:
        url = f"{scheme}://{user}{','.join(_host(node.host, node.port) for node in nodes)}"
    elif manager := getattr(pool, "sentinel_manager", None):
        sentinels = [each.connection_pool.connection_kwargs for each in manager.sentinels]
        found["ACKLINE_SENTINEL_USER"], found["ACKLINE_SENTINEL_PASSWORD"] = _login(sentinels[0])
        hosts = ",".join(_host(each["host"], each["port"]) for each in sentinels)
        url = f"{scheme}+sentinel://{user}{hosts}/{pool.service_name}/{database}"
    elif "path" in options:
        url = f"unix://{user}{quote(options['path'])}?db={database}"
    else:
        url = f"{scheme}://{user}{_host(options.get('host', 'localhost'), options.get('port', 6379))}/{database}"
    if is_tls:
        found |= {f"ACKLINE_REDIS_{name}": options.get(option) for option, name in _TLS_FILES.items()}
        if options.get("ssl_cert_reqs", "required") in (None, "none", "CERT_NONE", ssl.CERT_NONE):
            found["ACKLINE_REDIS_INSECURE"] = "true"
    return {name: str(value) for name, value in found.items() if value} | {"ACKLINE_REDIS": url}


def _pool_of_a_node(cluster: Any) -> Any:
    return cluster.get_redis_connection(cluster.get_default_node()).connection_pool


def _login(options: dict[str, Any]) -> tuple[str | None, str | None]:
    if provider := options.get("credential_provider"):
        *username, password = provider.get_credentials()
        return next(iter(username), None), password
    return options.get("username"), options.get("password")


def _host(name: str, port: int) -> str:
    return f"[{name}]:{port}" if ":" in name else f"{name}:{port}"
