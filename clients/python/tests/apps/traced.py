"""Sets up the real SDKs as usual, with files in place of their servers. As a program, it adds one job in a trace."""

import json
import os
import sys

import sentry_sdk
from celery import Celery
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter
from sentry_sdk.transport import Transport

import ackline

QUEUE, FOLDER = os.environ["TRACED_QUEUE"], os.environ["TRACED_FOLDER"]


class ToFile(Transport):
    def capture_envelope(self, envelope):
        with open(f"{FOLDER}/sentry", "a") as file:
            for item in envelope.items:
                if item.type in ("event", "transaction"):
                    file.write(json.dumps(item.payload.json, default=str) + "\n")


sentry_sdk.init("http://key@127.0.0.1:1/1", transport=ToFile, traces_sample_rate=1)
spans = open(f"{FOLDER}/spans", "a")  # noqa: SIM115
exporter = ConsoleSpanExporter(out=spans, formatter=lambda span: span.to_json(indent=None) + "\n")
provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=50))
trace.set_tracer_provider(provider)

app = ackline.App.from_env(queue=QUEUE)
celery = Celery("traced", broker=os.environ["ACKLINE_REDIS"], broker_transport="ackline.celery:Transport")


@app.task(max_attempts=1, expected=PermissionError, timeout=2)
def plain(how: str) -> None:
    sentry_sdk.set_tag("how", how)
    job = ackline.current_job()
    if how == "snooze" and job.checkpoint is None:
        job.save_checkpoint(1)
        raise ackline.Snooze(0)
    if how == "timeout":
        job.sleep(60)
    if error := {"fail": KeyError, "expected": PermissionError}.get(how):
        raise error(how)


@app.task(max_attempts=1)
async def on_loop(how: str) -> None:
    plain(how)


@app.task(max_attempts=1)
def parent(how: str) -> None:
    workflow = ackline.current_job().workflow
    workflow.call("first", plain.prepare("succeed"))
    workflow.sleep("replay", 1)
    workflow.call("second", plain.prepare(how))


@celery.task(name="in_celery")
def in_celery(how):
    raise KeyError(how)


if __name__ == "__main__":
    name, how = sys.argv[1:]
    with (
        sentry_sdk.start_transaction(name="request") as request,
        trace.get_tracer("web").start_as_current_span("request") as span,
    ):
        id = in_celery.apply_async([how], queue=QUEUE).id if name == "in_celery" else globals()[name].enqueue(how)
    print(json.dumps([id, request.trace_id, hex(span.get_span_context().trace_id)[2:].zfill(32)]))
