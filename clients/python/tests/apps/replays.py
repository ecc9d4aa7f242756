"""Workflows whose replays have to take the path of their first run. Each notes its effects in a file."""

import asyncio
import errno
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

from ackline import App, ChildFailed, PermanentError, Retry, current_job

from .flows import gather, group, note

app = App()

# Longer than any wait for which the worker keeps a run in its process.
LONG = 3600


def child(task, *args):
    return task.using(queue=current_job().queue).prepare(*args)


def count(file, line):
    return file.read_text().splitlines().count(line)


def replay(workflow):
    """Fail once, so that everything up to here is replayed."""
    workflow.step("go on", int)
    if current_job().attempt == 1:
        raise Retry(0)


async def areplay(workflow):
    await workflow.astep("go on", int)
    if current_job().attempt == 1:
        raise Retry(0)


class OutOfStock(Exception):
    def __init__(self, sku, *, left):
        super().__init__(f"no {sku}")
        self.left = left


@app.task
def invoice(customer: str):
    if customer == "nobody":
        raise PermanentError("no such customer")
    return f"invoice of {customer}"


@app.task
def wait_for_ever():
    current_job().workflow.wait_for_signal("never")


@app.task
def bill_in_another_order(file: Path, customers: list[str]):
    note(file, "run")
    turn = count(file, "run") % len(customers)
    customers = customers[turn:] + customers[:turn]
    workflow = current_job().workflow
    invoices = workflow.call_all("invoices", [child(invoice, each) for each in customers])
    replay(workflow)
    return dict(zip(customers, invoices, strict=True))


@app.task
def bill_someone_else(file: Path):
    job = current_job()
    job.workflow.call_all("invoices", [child(invoice, "ada" if job.attempt == 1 else "bob")])
    replay(job.workflow)


@app.task
async def render_and_upload(file: Path, style: str):
    bob_has_rendered = asyncio.Event()

    async def render(customer):
        if customer == "ada":
            await bob_has_rendered.wait()
        return note(file, f"render {customer}")

    async def upload(pdf):
        bob_has_rendered.set()
        return note(file, f"upload of {pdf}")

    async def bill(customer):
        # The first use of `workflow` is in a branch.
        workflow = current_job().workflow
        pdf = await workflow.astep("render", partial(render, customer))
        await current_job().asave_checkpoint(customer)
        return await workflow.astep("upload", partial(upload, pdf))

    together = {"gather": gather, "group": group}[style]
    uploads = await together(together(together(bill("ada"))), bill("bob"))
    await areplay(current_job().workflow)
    return uploads


@app.task
def render_in_a_loop_of_its_own(file: Path):
    workflow = current_job().workflow
    workflow.step("before", int)
    return [asyncio.run(render_and_upload(file, "gather")), workflow.step("after", lambda: note(file, "after"))]


@app.task
async def late_branches(file: Path, names: list[str]):
    workflow = current_job().workflow

    async def branch(name):
        await asyncio.sleep(0.01)
        return await workflow.astep(name, lambda: name)

    results = await asyncio.gather(*map(branch, names))
    await areplay(workflow)
    return results


@app.task
def threads(file: Path, names: list[str]):
    workflow = current_job().workflow
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        steps = [each.submit(workflow.step, name, name.upper) for each, name in zip((one, other), names, strict=True)]
    results = [each.result() for each in steps]
    replay(workflow)
    return results


@app.task
async def plain_step_in_a_thread(file: Path):
    workflow = current_job().workflow
    step = asyncio.to_thread(workflow.step, "plain", lambda: note(file, "plain"))
    results = await asyncio.gather(step, workflow.acall("child", child(invoice, "ada")))
    await areplay(workflow)
    return results


@app.task
def ship_or_refund(file: Path):
    workflow = current_job().workflow

    class Local(Exception):
        pass

    def fail(error):
        note(file, type(error).__name__)
        raise error

    caught = []
    for error in (OutOfStock("tea", left=0), Local("here"), OSError(errno.ENOENT, "gone", "label.pdf")):
        try:
            workflow.step("ship", partial(fail, error))
        except OutOfStock as error:
            caught.append([str(error), error.left])
        except Local as error:
            caught.append([str(error)])
        except FileNotFoundError as error:
            caught.append([str(error), error.errno])
    workflow.step("refund", lambda: note(file, "refund"))
    replay(workflow)
    return caught


@app.task
async def flaky(file: Path, failures: int, error: str):
    def attempt():
        note(file, "try")
        if count(file, "try") <= failures:
            raise {"usual": OSError("down"), "permanent": PermanentError("no"), "retry": Retry(0)}[error]
        return "done"

    try:
        backoff = LONG if error == "retry" else 0.01
        return await current_job().workflow.astep("flaky", attempt, max_attempts=3, backoff=backoff)
    except Exception as error:
        return type(error).__name__


@app.task
async def approve_or_reject(file: Path):
    workflow = current_job().workflow
    waits = {asyncio.create_task(workflow.await_for_signal(name)): name for name in ("approve", "reject")}
    done, pending = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    winner = next(wait for wait in waits if wait in done)
    winner.result()
    for wait in pending:
        wait.cancel()
    await workflow.astep(waits[winner], lambda: note(file, waits[winner]))
    await workflow.await_for_signal("close")
    await areplay(workflow)
    return waits[winner]


@app.task
async def outrun_a_step(file: Path):
    workflow = current_job().workflow
    started = asyncio.Event()

    async def endless():
        note(file, "started")
        started.set()
        await asyncio.Event().wait()

    slow = asyncio.create_task(workflow.astep("slow", endless))
    await workflow.astep("fast", started.wait)
    slow.cancel()
    result = await workflow.acall("child", child(invoice, "ada"))
    await areplay(workflow)
    return result


@app.task
def first_of(file: Path, customer: str | None = None, seconds: float = LONG):
    workflow = current_job().workflow
    jobs = {"slow": child(wait_for_ever)} | ({"quick": child(invoice, customer)} if customer else {})
    try:
        winner = workflow.first("decision", signals=["yes", "no"], sleeps={"late": seconds}, jobs=jobs)
    except ChildFailed as error:
        return error.failed[0].state
    replay(workflow)
    return [winner.name, winner.value]


@app.task
def transaction(file: Path):
    """As in a database transaction, the row is lost when the task unwinds."""
    workflow, rows = current_job().workflow, []
    workflow.step("insert", lambda: rows.append("row"))
    workflow.wait_for_signal("go")
    return rows


@app.task
def deployed(file: Path):
    """The file beside its notes says which version of the code is live."""
    workflow, version = current_job().workflow, json.loads(file.with_suffix(".json").read_text())
    if version == "call":
        workflow.call("ship", child(invoice, "ada"))
    elif version == "patched" and workflow.patched("by post"):
        workflow.step("post", lambda: note(file, "post"))
    else:
        workflow.step("ship", lambda: note(file, "ship"))
    workflow.wait_for_signal("go")


@app.task
def countdown(file: Path, left: int, at: datetime):
    job = current_job()
    job.workflow.step("tick", lambda: note(file, f"{left} {isinstance(at.tzinfo, ZoneInfo)} {job.idempotency_key}"))
    if left:
        job.workflow.continue_as_new(countdown.prepare(file, left - 1, datetime.fromisoformat(at.isoformat())))
    return job.id


@app.task
async def continue_wrongly(file: Path, mistake: str):
    job = current_job()
    if mistake == "follow-up":
        job.follow_up(child(invoice, "ada"))
        await job.workflow.acontinue_as_new(continue_wrongly.prepare(file, "type"))
    await job.workflow.acontinue_as_new(invoice.prepare("ada"))


@app.task
def book(file: Path):
    workflow = current_job().workflow

    async def release_flight():
        await workflow.astep("release", lambda: note(file, "release flight"))

    workflow.on_cancel(lambda: workflow.step("release", lambda: note(file, "release room")))
    workflow.on_cancel(lambda: workflow.call("credit", child(invoice, "ada")))
    workflow.on_cancel(release_flight)
    workflow.wait_for_signal("go")
    workflow.on_cancel(lambda: note(file, "never registered"))


@app.task
async def abook(file: Path):
    workflow = current_job().workflow

    async def release_flight():
        await asyncio.gather(workflow.asleep("notice", 0.01), workflow.acall("credit", child(invoice, "ada")))
        await workflow.astep("release", lambda: note(file, "release flight"))

    workflow.on_cancel(lambda: workflow.astep("release", lambda: note(file, "release room")))
    workflow.on_cancel(release_flight)
    await asyncio.gather(workflow.await_for_signal("go"), workflow.await_for_signal("other"), return_exceptions=True)
    workflow.on_cancel(lambda: note(file, "never registered"))
