"""The producer of the conformance cases."""

import dataclasses
import json
import sys
from datetime import UTC, datetime
from typing import Any

from redis import Redis, RedisCluster
from redis.cluster import ClusterNode
from redis.sentinel import Sentinel

from ackline import Admin, Client, NewJob, Outcome, OutputError, Ticket


def connect(where: dict[str, Any]) -> Any:
    if "sentinels" in where:
        sentinel = Sentinel([tuple(address) for address in where["sentinels"]])
        return sentinel.master_for(where["name"])
    if "cluster" in where:
        return RedisCluster(startup_nodes=[ClusterNode(*address) for address in where["cluster"]])  # type: ignore[no-untyped-call]
    return Redis.from_url(where["url"])


def describe(outcome: Outcome) -> dict[str, object]:
    members = {each.name: getattr(outcome, each.name) for each in dataclasses.fields(outcome) if each.name != "output"}
    try:
        return members | {"output": outcome.output}
    except OutputError as error:
        return members | {"output_unreadable": str(error)}


def manage(admin: Admin, request: dict[str, Any]) -> object:
    queue, options = request["queue"], request.get("options") or {}
    match request["operation"]:
        case "job":
            if (job := admin.job(queue, options["id"])) is None:
                return None
            members = {name: getattr(job, name) for name in ("id", "state", "type", "key", "attempts", "progress")}
            return members | {"error_class": job.outcome and job.outcome.error_class}
        case "jobs":
            return [job.id for job in admin.jobs(queue, request["state"], key=options.get("key"))]
        case "search":
            options |= {
                name: datetime.fromtimestamp(request[name], UTC) for name in request.keys() & {"since", "until"}
            }
            found = admin.jobs(queue, **options)
            return [{"id": job.id, "tags": job.tags, "payload_preview": job.payload_preview} for job in found]
        case "pause_type" | "resume_type" as operation:
            return getattr(admin, operation)(queue, request["type"])
        case "counts":
            return dataclasses.asdict(admin.counts(queue))
        case "cancel" | "retry" | "delete" | "remove_schedule" as operation:
            return getattr(admin, operation)(queue, options["id"])
        case "pause" | "resume" | "clear" as operation:
            return getattr(admin, operation)(queue, key=options.get("key"))
        case "set_schedule":
            scheduled = NewJob(queue, request["type"], request["payload"], tags=request.get("tags"))
            admin.set_schedule(options["id"], scheduled, every=request["every"])
            return None
        case "schedules":
            return [schedule.name for schedule in admin.schedules(queue)]
    raise ValueError(f"unknown operation {request['operation']}")


def produce(request: dict[str, Any]) -> object:
    where, prefix = request["redis"], request.get("prefix")
    client = Client.from_env(prefix=prefix) if where.get("env") else Client(connect(where), prefix=prefix)
    options, timeout = request.get("options") or {}, request.get("wait_seconds", 30)
    if request["action"] == "admin":
        return manage(Admin(client), request)
    if request["action"] == "wait":
        id = Ticket(*request["ticket"]) if "ticket" in request else options["id"]
        return describe(client.wait(request["queue"], id, timeout=timeout))
    if request["action"] == "signal":
        client.signal(request["queue"], options["id"], request["signal"], request.get("payload"))
        return None
    job = NewJob(request["queue"], request.get("type"), request.get("payload"), **options)
    if request["action"] == "enqueue":
        return client.enqueue(job)
    if request["action"] == "submit":
        return client.submit(job)
    if request["action"] == "enqueue_then_wait":
        return describe(client.wait(job.queue, client.enqueue(job), timeout=timeout))
    return describe(client.enqueue_and_wait(job, timeout=timeout))


if __name__ == "__main__":
    try:
        print(json.dumps(produce(json.loads(sys.argv[1])), default=str))
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {error}")
