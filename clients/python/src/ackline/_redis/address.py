"""A Redis URL as the worker reads it, which may name several hosts. It may hold a password, so no error quotes it."""

import dataclasses
import re
import warnings
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from redis.connection import parse_url

_TLS_SCHEMES = {"rediss", "valkeys", "tls", "ssl"}
_SOCKET_SCHEMES = {"unix", "socket"}
_SCHEMES = {"redis", "valkey", "tcp", "sentinel", *_TLS_SCHEMES, *_SOCKET_SCHEMES}

# The names that other clients give a parameter, in lower case and without dashes or underscores.
_SPELLINGS = {
    "db": "db database dbindex defaultdatabase virtualhost",
    "tls": "ssl tls usessl usetls scheme",
    "username": "user username",
    "password": "pass password auth",
    "ca_file": "sslcacerts ssl[cafile]",
    "cert_file": "sslcertfile ssl[localcert]",
    "key_file": "sslkeyfile ssl[localpk]",
    "server_name": "sslhost ssl[peername] tlsservername",
    "verify": "sslcertreqs verifypeer ssl[verifypeer] rejectunauthorized",
    "insecure": "skipverify insecure",
}
_NAMES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_TRUE = {"true", "1", "yes", "on", "y", "t", "required", "optional", "full", "ca", "tls", "ssl", "rediss"}
_FALSE = {"false", "0", "no", "off", "n", "f", "none", "tcp", "redis", "unix"}
# These mean something only to redis-py.
_CLIENT_PARAMETERS = {
    "client_name",
    "health_check_interval",
    "max_connections",
    "protocol",
    "socket_connect_timeout",
    "socket_keepalive",
    "socket_timeout",
    "ssl_check_hostname",
}


@dataclasses.dataclass(repr=False)
class Address:
    """`hosts` are Redis servers, or the Sentinels that know the primary as `service`."""

    hosts: list[tuple[str, int]] = dataclasses.field(default_factory=list)
    service: str | None = None
    socket: str | None = None
    # What the URL says of the login, the database and TLS, under the keys of _SPELLINGS.
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    client_options: dict[str, Any] = dataclasses.field(default_factory=dict)


def parse(url: str) -> Address:
    scheme, separator, rest = url.partition("://")
    words = set(re.split("[+-]", scheme.lower()))
    if not separator or words - _SCHEMES:
        raise _unusable("its scheme is missing or unknown")
    authority, path, query, fragment = re.findall(r"([^/?#]*)([^?#]*)\??([^#]*)#?(.*)", rest, re.DOTALL)[0]
    is_socket = bool(words & _SOCKET_SCHEMES)
    if "@" in rest[len(authority) :] and not is_socket:
        raise _unusable("the password holds a /, ? or #, or the query an @")
    login, _, hosts = authority.rpartition("@")

    address = Address()
    _read_query(address, query)
    if fragment == "insecure":
        address.settings["insecure"] = True
    elif fragment:
        warnings.warn("what follows the # in the Redis URL is ignored", stacklevel=2)
    if words & _TLS_SCHEMES:
        address.settings["tls"] = True
    username, _, password = map(unquote, login.partition(":"))
    address.settings |= {name: value for name, value in (("username", username), ("password", password)) if value}
    if is_socket:
        address.socket, address.settings["tls"] = unquote(path), False
        return address

    path = path.strip("/")
    if "sentinel" in words:
        address.service, _, path = path.partition("/")
        if not address.service:
            raise _unusable("the primary's name is missing")
    if path:
        _set(address, "db", path, "its path")
    address.hosts = [_host(host, 26379 if address.service else 6379) for host in hosts.split(",")]
    return address


def flag(text: str) -> bool | None:
    word = text.lower().removeprefix("ssl.").removeprefix("cert_")
    return True if word in _TRUE else False if word in _FALSE else None


def _read_query(address: Address, query: str) -> None:
    query = re.sub(r"(?i)(?<![^&])(ssl|tls)(?![^&])", "tls=true", query)
    own: dict[str, str] = {}
    for given, value in parse_qsl(query):
        if name := _NAMES.get(re.sub("[_-]", "", given.lower())):
            _set(address, name, value, f"its parameter {given!r}")
        elif given in _CLIENT_PARAMETERS:
            own[given] = value
        else:
            warnings.warn(f"the parameter {given!r} of the Redis URL is ignored", stacklevel=3)
    address.client_options = parse_url(f"redis://?{urlencode(own)}")  # type: ignore[no-untyped-call]


def _set(address: Address, name: str, text: str, source: str) -> None:
    value: object = text
    if name == "db":
        if not text.strip().isdecimal():
            raise _unusable(f"{source} is not a database's number")
        value = int(text)
    elif name in ("tls", "verify", "insecure"):
        if (value := flag(text)) is None:
            raise _unusable(f"{source} is neither true nor false")
        if name == "verify":
            name, value = "insecure", not value
    if address.settings.setdefault(name, value) != value:
        raise _unusable(f"{source} contradicts a parameter")


def _host(text: str, default_port: int) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{text}")
        if parts.hostname:
            return parts.hostname, parts.port or default_port
    except ValueError:
        pass
    raise _unusable("a host or its port is not valid")


def _unusable(why: str) -> ValueError:
    forms = "redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], redis+sentinel://HOST,HOST/NAME or unix:///PATH"
    return ValueError(
        f"the Redis URL cannot be used, since {why}. Write it as {forms}, and percent-encode the password"
    )
