"""Sentry and OpenTelemetry, with their real SDKs and no code of the application's for Ackline."""

import contextlib
import json
import subprocess
import sys

import pytest
from conftest import APPS, Worker, eventually


@contextlib.contextmanager
def traced(port, folder, *arguments):
    worker = Worker(port, folder)
    worker.folder = folder
    worker.env |= {"TRACED_QUEUE": worker.queue, "TRACED_FOLDER": str(folder)}
    with worker.start(*arguments):
        yield worker


@pytest.fixture(scope="module")
def worker(port, tmp_path_factory):
    with traced(port, tmp_path_factory.mktemp("traced"), "traced") as worker:
        yield worker


def run(client, worker, name, how):
    """Returns the traces of the producer, once its job has ended."""
    id, *traces = json.loads(subprocess.check_output([sys.executable, APPS / "traced.py", name, how], env=worker.env))
    client.wait(worker.queue, id, timeout=30)
    return traces


def written(worker, file, trace):
    return [json.loads(line) for line in (worker.folder / file).read_text().splitlines() if trace in line]


@pytest.mark.parametrize(
    ("name", "how", "error"),
    [
        ("plain", "succeed", None),
        ("plain", "fail", "KeyError"),
        ("on_loop", "fail", "KeyError"),
        ("plain", "timeout", "Cancelled"),
        ("plain", "expected", None),
        ("plain", "snooze", None),
    ],
)
def test_a_trace_continues_and_only_failures_are_reported(client, worker, name, how, error):
    in_sentry, in_otel = run(client, worker, name, how)

    events = [each for each in written(worker, "sentry", in_sentry) if each.get("transaction") == name]
    errors = [(each["exception"]["values"][-1]["type"], each["tags"]["how"]) for each in events if "exception" in each]
    assert errors == ([(error, how)] if error else [])
    statuses = {each["contexts"]["trace"]["status"] for each in events if each.get("type") == "transaction"}
    assert statuses == {"internal_error" if error else "ok"}

    span, *_ = eventually(lambda: [each for each in written(worker, "spans", in_otel) if each["name"] == name])
    [request] = [each for each in written(worker, "spans", in_otel) if each["name"] == "request"]
    assert (span["parent_id"], span["kind"]) == (request["context"]["span_id"], "SpanKind.CONSUMER")
    assert span["status"]["status_code"] == ("ERROR" if error else "UNSET")
    assert "not forked" not in worker.log.read_text()


def test_a_workflows_children_continue_its_trace(client, worker):
    in_sentry, in_otel = run(client, worker, "parent", "fail")
    events = [each for each in written(worker, "sentry", in_sentry) if each.get("transaction") == "plain"]
    assert [each["tags"]["how"] for each in events if "exception" in each] == ["fail"]
    eventually(lambda: sum(each["name"] == "plain" for each in written(worker, "spans", in_otel)) == 2)


def test_sentry_hears_of_a_celery_tasks_failure_once(client, port, tmp_path):
    with traced(port, tmp_path, "--celery", "traced:celery") as worker:
        trace, _ = run(client, worker, "in_celery", "fail")
    [event] = [each for each in written(worker, "sentry", trace) if "exception" in each]
    assert (event["transaction"], event["exception"]["values"][-1]["type"]) == ("in_celery", "KeyError")
