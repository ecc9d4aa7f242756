"""A worker inside the application's own process, the recipes that use one, and the pytest fixture."""

import importlib
import os
import subprocess
import sys
import threading
import time
import uuid

import flask
import pytest
from conftest import BINARY, ROOT, Worker, eventually, is_running, running
from fastapi.testclient import TestClient

import ackline


@pytest.fixture
def app(connection):
    return ackline.App(connection, queue=uuid.uuid4().hex)


@pytest.fixture
def example(port, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(ROOT / "examples/python")
    monkeypatch.setenv("ACKLINE_REDIS", f"redis://127.0.0.1:{port}")
    monkeypatch.setenv("DATABASE_URL", f"sqlite:///{tmp_path}/orders.sqlite3")
    return importlib.import_module


def test_the_recipe_for_fastapi(example):
    recipe = example("fastapi_app")
    with TestClient(recipe.app) as web:
        id = web.post("/reports?pages=3").json()["id"]
        eventually(lambda: web.get(f"/reports/{id}").json()["output"] == "3 pages")
        assert web.get("/reports/unknown").status_code == 404
    assert recipe.jobs.admin.queue("reports").workers == 0
    recipe.jobs.admin.close()


def test_the_recipe_for_sqlalchemy(example, connection, tmp_path):
    recipe = example("sqlalchemy_app")
    recipe.Base.metadata.create_all(recipe.engine)
    database = f"--database=sqlite://{tmp_path}/orders.sqlite3"
    subprocess.run([BINARY, "outbox", "install", database], check=True)

    with recipe.NewSession() as session:
        recipe.place(session, 1, "rolled back")
        session.rollback()
        recipe.place(session, 2, "1 Main Street")
        savepoint = session.begin_nested()
        recipe.place(session, 3, "rolled back to a savepoint")
        savepoint.rollback()
        recipe.place(session, 4, "")
        session.commit()
    with running([BINARY, "outbox", "run", database], tmp_path / "relay.log"):
        assert eventually(lambda: connection.xlen("ackline:{orders}")) == 2
    with recipe.app.worker(concurrency=1):
        states = [recipe.app.client.wait("orders", f"order-{id}", timeout=30).state for id in (2, 4)]
    with recipe.NewSession() as session:
        assert (states, [session.get(recipe.Order, id).state for id in (2, 4)]) == (
            ["succeeded", "dead"],
            ["shipped", "new"],
        )


def test_tasks_run_in_a_flask_process_and_a_stop_waits_for_them(app):
    web, has_started = flask.Flask("web"), threading.Event()

    @app.around_run
    def app_context(job):
        with web.app_context():
            yield

    @app.task
    def where() -> list[object]:
        has_started.set()
        eventually(lambda: stopping.is_set())
        return [os.getpid(), flask.current_app.name]

    web.post("/")(lambda: where.enqueue())
    stopping, worker = threading.Event(), app.worker()
    worker.start()
    id = web.test_client().post("/").text
    assert has_started.wait(30)
    threading.Timer(0.2, stopping.set).start()
    worker.stop()
    assert app.client.outcome(where.queue, id).output == [os.getpid(), "web"]


def test_a_job_that_hangs_costs_neither_the_host_nor_its_slot(app):
    release = threading.Event()
    hang = app.task(type="hang", timeout=0.2, kill_after=0.2, max_attempts=1)(lambda: release.wait())
    quick = app.task(type="quick")(lambda: 1)
    with app.worker(concurrency=1):
        assert "timed out" in app.client.enqueue_and_wait(hang.prepare(), timeout=30).error
        assert app.client.enqueue_and_wait(quick.prepare(), timeout=30).output == 1
        release.set()


def test_a_lease_is_renewed_while_the_event_loop_is_blocked(app):
    @app.task
    async def block() -> int:
        time.sleep(2)  # noqa: ASYNC251
        return ackline.current_job().attempt

    with app.worker(flags=["--lease=500ms"]):
        id = block.enqueue()
        assert app.client.wait(block.queue, id, timeout=30).output == 1
    assert app.admin.job(block.queue, id).history == []
    app.admin.close()


def test_a_worker_that_cannot_start_raises(app):
    app.task(type="a")(lambda: None)
    with pytest.raises(RuntimeError, match="has exited with 2"):
        app.worker(flags=["--no-such-flag"]).start()


def test_the_children_exit_with_a_host_that_is_killed(port, tmp_path):
    code = (
        "import ackline, time; app = ackline.App.from_env(queue='host'); app.task(type='a')(lambda: 0);"
        "app.worker().start(); app.admin.queues(); print(flush=True); time.sleep(60)"
    )
    with subprocess.Popen([sys.executable, "-c", code], env=Worker(port, tmp_path).env, stdout=subprocess.PIPE) as host:
        host.stdout.readline()
        with open(f"/proc/{host.pid}/task/{host.pid}/children") as file:
            children = file.read().split()
        host.kill()
    assert len(children) == 2
    eventually(lambda: not any(map(is_running, children)))


def test_the_pytest_fixture(port, tmp_path):
    (tmp_path / "test_it.py").write_text(
        "from policies import whose\n"
        "def test_it(ackline_jobs):\n"
        "    whose.enqueue()\n"
        "    assert [run.state for run in ackline_jobs.drain()] == ['succeeded']\n"
    )
    command = [sys.executable, "-m", "pytest", "-p", "ackline.testing._pytest", "-p", "no:cacheprovider"]
    ran = subprocess.run(command, cwd=tmp_path, env=Worker(port, tmp_path).env, capture_output=True, text=True)
    assert "1 passed" in ran.stdout


def test_a_job_that_keeps_killing_its_host_ends_up_dead(port, client, tmp_path):
    code = (
        "import ackline, os, time; app = ackline.App.from_env(queue='killer');"
        "app.task(type='a', max_crashes=1, backoff=0, max_attempts=3)(lambda: os.kill(os.getpid(), 9));"
        "app.worker(concurrency=4, flags=['--lease=500ms']).start();"
        "print(app.client.wait('killer', 'it', timeout=30).state)"
    )
    client.enqueue(ackline.NewJob("killer", "a", {}, id="it"))
    env = Worker(port, tmp_path).env
    runs = (subprocess.run([sys.executable, "-c", code], env=env, stdout=subprocess.PIPE, text=True) for _ in range(8))
    assert next(run.stdout for run in runs if run.returncode == 0) == "dead\n"
