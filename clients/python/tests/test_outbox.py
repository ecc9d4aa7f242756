"""Enqueueing in a database's transaction, with real servers and the real relay."""

import asyncio
import contextlib
import json
import signal
import sqlite3
import subprocess
import sys
import uuid

import psycopg
import pymysql
import pytest
import redis.asyncio
import sqlalchemy
from conftest import BINARY, ROOT, Worker, eventually, free_port, redis_server, running
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

import ackline
import ackline.testing
from ackline import NewJob, OutboxTicket

LOGIN = {"host": "127.0.0.1", "user": "app", "password": "s3cret-of-app"}


class Database:
    def __init__(self, kind, folder):
        self.kind, self.port, self.file = kind, free_port(), folder / "shop.db"
        self.url = f"{kind}://app:{LOGIN['password']}@127.0.0.1:{self.port}/shop"
        engine = "postgresql" if kind == "postgres" else kind
        self.django = {"ENGINE": f"django.db.backends.{engine}", "NAME": "shop", "PORT": self.port}
        self.django |= {name.upper(): value for name, value in LOGIN.items()}
        self.sqlalchemy = self.url.replace("postgres:", "postgresql+psycopg:").replace("mysql:", "mysql+pymysql:")
        if kind == "sqlite":
            self.url, self.sqlalchemy = f"sqlite://{self.file}", f"sqlite:///{self.file}"
            self.django = {"ENGINE": "django.db.backends.sqlite3", "NAME": str(self.file)}

    def connect(self):
        if self.kind == "postgres":
            return psycopg.connect(self.url)
        if self.kind == "mysql":
            return pymysql.connect(
                port=self.port, database="shop", charset="utf8mb3", sql_mode="NO_ENGINE_SUBSTITUTION", **LOGIN
            )
        return sqlite3.connect(self.file)

    def answers(self):
        with contextlib.suppress(psycopg.OperationalError, pymysql.OperationalError):
            self.connect().close()
            return True


def python(env, *arguments):
    ran = subprocess.run([sys.executable, "-m", *arguments], env=env, capture_output=True, text=True, timeout=90)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


@pytest.fixture(scope="module", params=["postgres", "mysql", "sqlite"])
def shop(request, tmp_path_factory):
    """A database that Django has migrated, with a Redis and a relay of its own."""
    folder = tmp_path_factory.mktemp(request.param)
    database = Database(request.param, folder)
    with contextlib.ExitStack() as stack:
        if database.kind != "sqlite":
            data = tmp_path_factory.mktemp("data")
            command = [ROOT / "scripts/run-database", database.kind, data, str(database.port)]
            stack.callback(stack.enter_context(running(command, folder / "server.log")).send_signal, signal.SIGQUIT)
            eventually(database.answers)
        worker = Worker(stack.enter_context(redis_server(folder)), folder)
        worker.env |= {"TILL_DATABASE": json.dumps(database.django), "DJANGO_SETTINGS_MODULE": "till.settings"}
        worker.env |= {"C_FORCE_ROOT": "1"}
        python(worker.env, "django", "migrate")
        relay = [BINARY, "outbox", "run", "--database", database.url, "--poll-interval", "20ms"]
        stack.enter_context(running(relay, folder / "relay.log", env=worker.env))
        echo = [BINARY, "worker", "--queue", "echo", "--dedup-ttl", "0s", "--", "cat"]
        stack.enter_context(running(echo, folder / "echo.log", env=worker.env))
        yield database, worker, ackline.Client(stack.enter_context(redis.Redis.from_url(worker.url)))


def test_the_migration_has_the_relays_own_sql():
    for file in (ROOT / "src/outbox/schema").iterdir():
        assert (ROOT / "clients/python/src/ackline/django_outbox" / file.name).read_text() == file.read_text()


@pytest.mark.parametrize("through", ["driver", "sqlalchemy"])
def test_a_job_exists_once_its_transaction_commits(shop, through):
    database, _, client = shop
    engine = sqlalchemy.create_engine(database.sqlalchemy, poolclass=sqlalchemy.NullPool)
    with contextlib.closing(database.connect() if through == "driver" else Session(engine)) as connection:
        undone = client.enqueue_in(connection, NewJob("echo", None, 0))
        connection.rollback()
        payloads = [{"text": "é😀 100% :a ? \\'"}, b"\xff\0\\", b"a\0b"]
        tickets = [client.enqueue_in(connection, NewJob("echo", None, each, key="é")) for each in payloads]
        connection.commit()
        outputs = [client.wait("echo", ticket, timeout=30).output for ticket in tickets]
        assert outputs == [*payloads[:2], "a\0b"]
        assert client.outcome("echo", undone) is None

        id = uuid.uuid4().hex
        for payload in (1, 2):
            ticket = client.enqueue_in(connection, NewJob("echo", None, payload, id=id))
            assert (ticket.id, client.outcome("echo", ticket)) == (id, None)
            connection.commit()
            assert client.wait("echo", OutboxTicket(*json.loads(json.dumps(ticket))), timeout=30).output == payload


def test_a_cursor_keeps_the_rows_that_it_is_reading(shop):
    database, _, client = shop
    with contextlib.closing(database.connect()) as connection:
        cursor = connection.cursor()
        cursor.execute("SELECT 1 UNION ALL SELECT 2 UNION ALL SELECT 3")
        tickets = [client.enqueue_in(cursor, NewJob("echo", "é😀", number)) for (number,) in cursor]
        connection.commit()
    outcomes = [client.wait("echo", ticket, timeout=30) for ticket in tickets]
    assert [(each.type, each.output) for each in outcomes] == [("é😀", 1), ("é😀", 2), ("é😀", 3)]


@pytest.mark.parametrize("shop", ["postgres"], indirect=True)
def test_asyncio(shop):
    database, worker, client = shop

    async def enqueue():
        async with redis.asyncio.Redis.from_url(worker.url) as connection:
            own, engine = ackline.AsyncClient(connection), create_async_engine(database.sqlalchemy)
            async with await psycopg.AsyncConnection.connect(database.url) as plain:
                with pytest.raises(TypeError, match="await enqueue_in"):
                    client.enqueue_in(plain, NewJob("echo", None, 0))
                tickets = [await own.enqueue_in(plain, NewJob("echo", None, 1))]
            async with AsyncSession(engine) as session, session.begin():
                tickets.append(await own.enqueue_in(session, NewJob("echo", None, 2, id="two")))
            await engine.dispose()
            return [(await own.wait("echo", ticket, timeout=30)).output for ticket in tickets]

    assert asyncio.run(enqueue()) == [1, 2]


def test_the_settings_for_django_and_celery(shop, tmp_path):
    _, worker, client = shop
    away = worker.env | {"ACKLINE_REDIS": f"redis://127.0.0.1:{free_port()}"}
    for_celery = Worker(0, tmp_path)
    worker.queue, for_celery.queue, for_celery.env = "default", "celery", worker.env
    with worker.start("--django", "till.settings"), for_celery.start("--celery", "till.tasks"):
        assert json.loads(python(worker.env, "till.checkout")) == [3, 4, 2, 2]
        id = python(away, "till.checkout", "away").strip()
        assert client.wait("default", id, timeout=30).output == 42
        assert client.wait("celery", "while-away", timeout=30).state == "succeeded"
    assert [client.outcome(queue, "undone") for queue in ("default", "celery")] == [None, None]


def test_django_finds_a_relayed_task_that_was_enqueued_while_redis_was_away(shop):
    _, worker, _ = shop
    away = worker.env | {"ACKLINE_REDIS": f"redis://127.0.0.1:{free_port()}"}
    id = python(away, "till.checkout", "later").strip()
    python(worker.env, "till.checkout", "find", id)


def test_the_kit_records_the_job():
    app = ackline.App()
    task = app.task(type="one")(lambda: 1)
    with ackline.testing.capture(app):
        assert app.client.wait(task.queue, app.client.enqueue_in(None, task.prepare()), timeout=1).output == 1


def test_anything_else_is_not_taken_for_a_connection(client):
    with pytest.raises(TypeError, match="DB-API driver, not str"):
        client.enqueue_in("postgres://db", NewJob("echo", None, 1))


def test_a_row_keeps_its_tags(shop):
    database, _, client = shop
    with contextlib.closing(database.connect()) as connection:
        ticket = client.enqueue_in(connection, NewJob("echo", None, 1, tags=["order:77", "é"]))
        connection.commit()
    assert client.wait("echo", ticket, timeout=30).tags == ["order:77", "é"]
