"""Tasks and their worker in the process of a FastAPI application. Run it with `fastapi dev fastapi_app.py`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import ackline
from fastapi import FastAPI, HTTPException

jobs = ackline.App.from_env(queue="reports")


@jobs.task
async def report(pages: int) -> str:
    for page in range(1, pages + 1):
        ackline.current_job().progress({"page": page, "of": pages})
    return f"{pages} pages"


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with jobs.worker(concurrency=4):
        yield


app = FastAPI(lifespan=lifespan)


@app.post("/reports", status_code=202)
async def start_report(pages: int) -> dict[str, str]:
    return {"id": await report.aenqueue(pages)}


# `admin` blocks, and FastAPI runs a plain function in a thread.
@app.get("/reports/{id}")
def show_report(id: str) -> dict[str, object]:
    job = jobs.admin.job(report.queue, id)
    if job is None:
        raise HTTPException(404)
    return {
        "state": job.state,
        "progress": job.progress,
        "output": job.outcome and job.outcome.output,
    }
