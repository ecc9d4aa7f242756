"""A pool program that does what a job's payload says, and appends what it does to the file `runs`.

A start is recorded after the job has arrived, and an end before the worker is told. So a recorded
run lies within the time for which its worker held the job.
"""

import json
import os
import queue
import socket
import sys
import threading
import time

WORKER = int(sys.argv[1])
# Runs that take no time would never be seen to overlap. Only quick ones are read ahead.
WORK = 0.01
ENDINGS = {
    "fail": {"op": "fail"},
    "fail_for_long": {"op": "fail", "retry_in": "1h"},
    "die": {"op": "fail", "permanent": True},
    "disable": {"op": "fail", "disable_key": True},
    "snooze": {"op": "snooze", "delay": "30ms"},
    "throttle": {"op": "snooze", "delay": "50ms", "throttle": True},
}

log = os.open("runs", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
connection = socket.socket(socket.AF_UNIX)
lock = threading.Lock()


def record(event, **members):
    line = {"event": event, "worker": WORKER, "at": time.time() * 1000, **members}
    os.write(log, json.dumps(line).encode() + b"\n")


def send(**message):
    with lock:
        connection.sendall(json.dumps(message).encode() + b"\n")


class Run(threading.Thread):
    def __init__(self, job):
        super().__init__(daemon=True)
        self.job, self.payload = job, job["payload"]
        self.name = f"{os.getpid()}.{job['run']}"
        self.replies, self.stopped = queue.SimpleQueue(), threading.Event()
        self.reason, self.notes = None, {}

    def run(self):
        ending = self.work()
        job = self.job["idempotency_key"]
        record("end", run=self.name, job=job, ending=ending, **self.notes)
        send(run=self.job["run"], **self.message(ending))

    def work(self):
        token = self.payload["token"]
        pause = 0 if "quick" in self.payload else WORK
        while not self.stopped.wait(pause):
            if not self.payload.get("gate") or is_open(token):
                break
            pause = WORK
        else:
            return self.reason
        if self.payload.keys() & {"workflow", "child"} and not self.follow_workflow():
            return self.clean_up() if self.job.get("cancelled") else "suspend"
        if self.job.get("cancelled"):
            return self.clean_up()
        plan = self.payload.get("plan", [])
        done = setbacks(self.job["idempotency_key"]) if plan else 0
        return plan[done] if done < len(plan) else "done"

    def ask(self, op, **members):
        send(op=op, run=self.job["run"], request=1, **members)
        return self.replies.get()

    def step(self, name, fails=0, **options):
        """Gives the last status. The function fails so many times in the job's life."""
        reply = self.ask("step", name=name, **options)
        while reply.get("status") == "run":
            job = self.job["idempotency_key"]
            record("step", job=job, name=name, token=self.payload["token"])
            error = (
                {"message": "declined"} if fails and uses(job, name) <= fails else None
            )
            reply = self.ask(
                "fail_step" if error else "save_step", step=reply["step"], value=error
            )
            if reply.get("status") == "ready":
                self.notes.setdefault("stored", []).append(name)
        return reply.get("status")

    def follow_workflow(self):
        """Gives whether it has come to its end."""
        payload = self.payload
        if "clean_up" in payload:
            send(op="on_cancel", run=self.job["run"])
        if self.step("prepare") != "ready":
            return False
        if "restart" in payload:
            rest = {name: value for name, value in payload.items() if name != "restart"}
            self.ask("continue_as_new", job={"fields": {"payload": json.dumps(rest)}})
            return False
        if "catch" in payload:
            status = self.step("ship", fails=1)
            then = {"ready": "track", "failed": "refund"}.get(status)
            if not then or self.step(then) != "ready":
                return False
        if (
            "retry" in payload
            and self.step("mail", 1, max_attempts=9, backoff="20ms") != "ready"
        ):
            return False
        return self.call_child() if "child" in payload else self.await_signal()

    def clean_up(self):
        is_ready = self.ask("clean_up").get("status") == "ready"
        return "cleaned" if is_ready and self.step("undo") == "ready" else "suspend"

    def await_signal(self):
        if "first" in self.payload:
            reply = self.ask(
                "first", name="go", of=[{"name": "go"}, {"name": "late", "delay": "1h"}]
            )
        else:
            reply = self.ask("wait_for_signal", name="go")
        if reply.get("status") == "ready":
            self.notes["signal"] = reply["value"]["payload"]["token"]
        return "signal" in self.notes

    def call_child(self):
        reply = self.ask("call", name="child", jobs=[self.offspring("child")])
        if reply.get("status") == "ready":
            [self.notes["child"]] = reply["value"]
        return "child" in self.notes

    def offspring(self, kind):
        token = f"{self.payload['token']}_{kind}"
        fields = self.payload[kind] | {"reply_to": token}
        if "delay" in fields:
            fields["delay"] = f"{fields['delay']}ms"
        return {"fields": fields | {"payload": json.dumps({"token": token})}}

    def message(self, ending):
        token = self.payload["token"]
        if ending == "suspend":
            return {"op": "suspend"}
        if ending == "cleaned":
            return {"op": "done"}
        if ending != "done":
            error = {"message": f"secret of <{token}>"}
            return ENDINGS.get(ending, ENDINGS["fail"]) | {"error": error}
        message = {"op": "done", "output": f"<{token}>"}
        if "follow_up" in self.payload:
            message["follow_ups"] = [self.offspring("follow_up")]
        return message


def is_open(token):
    return os.path.exists(f"gate-{token}") or os.path.exists("gate-all")


def events_of(job):
    """Reads them from the file, because earlier runs may have been in other processes."""
    with open("runs") as file:
        events = [json.loads(line) for line in file if line.endswith("\n")]
    return [event for event in events if event.get("job") == job]


def setbacks(job):
    return sum(event.get("ending") in ENDINGS for event in events_of(job))


def uses(job, name):
    return sum(event.get("name") == name for event in events_of(job))


def main():
    connection.connect(os.environ["ACKLINE_SOCKET"])
    send(op="hello", protocol=1, slots=16, options={"other": {"final_run": True}})
    record("ready")
    runs = {}
    for line in connection.makefile():
        message = json.loads(line)
        if "ended" in message:
            record("final", token=message["payload"]["token"], **message["ended"])
            send(op="done", run=message["run"])
        elif message["op"] == "run":
            run = runs[message["run"]] = Run(message)
            record("start", run=run.name, token=run.payload["token"], given=message)
            run.start()
        elif message["op"] == "cancel" and message["run"] in runs:
            runs[message["run"]].reason = message["reason"]
            runs[message["run"]].stopped.set()
        elif message["op"] == "reply":
            runs[message["run"]].replies.put(message)


main()
