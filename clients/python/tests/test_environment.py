"""Clients that are built from the worker's variables. The conformance cases have more."""

import asyncio
import os
import subprocess

import pytest
import redis
import redis.asyncio
from conftest import eventually, free_port, redis_server

from ackline import App, AsyncClient, Client, NewJob


@pytest.fixture
def variables(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("ACKLINE_REDIS", "ACKLINE_SENTINEL", "ACKLINE_PREFIX", "REDIS_URL")):
            monkeypatch.delenv(name)

    def variables(**values):
        for name, value in values.items():
            monkeypatch.setenv(f"ACKLINE_{name}", str(value))

    return variables


def enqueue_with_both(between=lambda: None):
    """Add two jobs with each client of an app."""
    app = App.from_env(queue="env")
    task = app.task(type="t")(lambda: None)

    async def scenario():
        for _ in range(2):
            task.enqueue()
            await task.aenqueue()
            between()
        await (await app.async_client.get_redis()).aclose()

    asyncio.run(scenario())
    app.client.redis.close()


def test_a_login_a_database_and_a_prefix(variables, port, connection, tmp_path):
    connection.execute_command("ACL", "SETUSER", "env", "reset", "on", ">first", "~shop:*", "+xadd", "+select")
    file = tmp_path / "password"
    file.write_text("first\r\n")
    variables(REDIS=f' "redis://env@127.0.0.1:{port}?database=3" ', REDIS_PASSWORD_FILE=file, PREFIX="shop")

    def rotate():
        file.write_text("second\n")
        connection.execute_command("ACL", "SETUSER", "env", "resetpass", ">second")
        connection.client_kill_filter(user="env")

    enqueue_with_both(rotate)
    assert redis.Redis("127.0.0.1", port, db=3).xlen("shop:{env}") == 4
    assert "second" not in repr(Client.from_env().redis)


def test_a_socket(variables, tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")
    with redis_server(folder, config=f'save ""\nunixsocket {folder}/s') as port:
        variables(REDIS=f"unix://{folder}/s?db=2")
        enqueue_with_both()
        assert redis.Redis("127.0.0.1", port, db=2).xlen("ackline:{env}") == 4


def test_sentinels_of_which_one_is_down(variables, port, connection, tmp_path):
    with redis_server(tmp_path, "--sentinel", config=f"sentinel monitor main 127.0.0.1 {port} 1") as other:
        variables(REDIS=f"redis+sentinel://127.0.0.1:{free_port()},127.0.0.1:{other}/main/4")
        enqueue_with_both(lambda: connection.client_kill_filter(_type="normal"))
    assert redis.Redis("127.0.0.1", port, db=4).xlen("ackline:{env}") == 4


def test_one_host_can_be_a_cluster(variables, tmp_path):
    config = f"cluster-enabled yes\ncluster-port {free_port()}\ncluster-announce-ip 127.0.0.1"
    with redis_server(tmp_path, config=config) as port:
        node = redis.Redis("127.0.0.1", port)
        node.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        eventually(lambda: b"cluster_state:ok" in node.execute_command("CLUSTER", "INFO"))
        variables(REDIS=f"redis://127.0.0.1:{port}")
        assert isinstance(Client.from_env().redis, redis.RedisCluster)
        enqueue_with_both(lambda: node.client_kill_filter(_type="normal"))
        assert node.xlen("ackline:{env}") == 4


def test_tls_with_a_private_ca_and_a_client_certificate(variables, tmp_path):
    cert, key, tls_port = tmp_path / "cert.pem", tmp_path / "key.pem", free_port()
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=redis"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request.split(), *names, "-keyout", key, "-out", cert], check=True, capture_output=True)
    config = f'save ""\ntls-port {tls_port}\ntls-cert-file {cert}\ntls-key-file {key}\ntls-ca-cert-file {cert}'
    with redis_server(tmp_path, config=config) as port:
        variables(REDIS=f"rediss://127.0.0.1:{tls_port}", REDIS_CERT_FILE=cert, REDIS_KEY_FILE=key)
        with pytest.raises(redis.ConnectionError, match="CERTIFICATE_VERIFY_FAILED"):
            enqueue_with_both()
        variables(REDIS_INSECURE="true")
        enqueue_with_both()
        variables(REDIS_INSECURE="false", REDIS_CA_FILE=cert)
        enqueue_with_both()
        assert redis.Redis("127.0.0.1", port).xlen("ackline:{env}") == 8


@pytest.mark.parametrize(
    ("url", "others", "error"),
    [
        ("redis://:hunter2/x@127.0.0.1", {}, "the password holds"),
        ("redis://:hunter2@127.0.0.1:port", {}, "port is not valid"),
        ("redis://:hunter2@127.0.0.1/1?db=2", {}, "contradicts"),
        ("redis+sentinel://:hunter2@127.0.0.1", {}, "name is missing"),
        ("redis://hunter2@127.0.0.1", {}, "no password"),
        ("redis://:hunter2@127.0.0.1", {"REDIS_CA_FILE": "ca.pem"}, "must start with rediss"),
        ("rediss://:hunter2@127.0.0.1", {"REDIS_CA_FILE": "absent.pem"}, "cannot read absent.pem"),
        ("rediss://:hunter2@127.0.0.1", {"REDIS_TLS_SERVER_NAME": "redis"}, "redis-py cannot check"),
    ],
)
def test_what_cannot_be_done_is_an_error_without_the_password(variables, url, others, error):
    variables(REDIS=url, **others)
    with pytest.raises(ValueError, match=error) as raised:
        App.from_env()
    assert "hunter2" not in str(raised.value)
    assert raised.value.__context__ is None


def test_an_unknown_parameter_gets_a_warning(variables, port):
    variables(REDIS=f"redis://127.0.0.1:{port}?family=6&socket_timeout=9")
    with pytest.warns(UserWarning, match="'family'"):
        client = Client.from_env()
    assert client.redis.get_connection_kwargs()["socket_timeout"] == 9


@pytest.mark.parametrize("is_loop_blocked", [False, True])
def test_a_users_own_client_survives_a_connection_that_redis_has_closed(port, connection, is_loop_blocked):
    url, job = f"redis://127.0.0.1:{port}", NewJob(f"idle-{is_loop_blocked}", "t")

    async def scenario():
        async with redis.asyncio.from_url(url) as own:
            client, async_client = Client(redis.from_url(url)), AsyncClient(own)
            for many in (False, False, True):
                client.enqueue_many([job]) if many else client.enqueue(job)
                await (async_client.enqueue_many([job]) if many else async_client.enqueue(job))
                if is_loop_blocked:
                    connection.client_kill_filter(_type="normal")
                else:
                    await asyncio.to_thread(connection.client_kill_filter, _type="normal")

    asyncio.run(scenario())
    assert connection.xlen(f"ackline:{{{job.queue}}}") == 6
