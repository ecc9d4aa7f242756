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
# Runs that take no time would never be seen to overlap.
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
        while not self.stopped.wait(WORK):
            if not self.payload.get("gate") or is_open(token):
                break
        else:
            return self.reason
        if self.payload.get("workflow") and not self.await_signal():
            return "suspend"
        if "child" in self.payload and not self.call_child():
            return "suspend"
        plan = self.payload.get("plan", [])
        done = setbacks(self.job["idempotency_key"]) if plan else 0
        return plan[done] if done < len(plan) else "done"

    def ask(self, op, **members):
        send(op=op, run=self.job["run"], request=1, **members)
        return self.replies.get()

    def prepare(self):
        reply = self.ask("step", name="prepare")
        if reply.get("status") == "run":
            reply = self.ask("save_step", step=reply["step"], value=None)
            self.notes["stepped"] = reply.get("status") == "ready"
        return reply.get("status") == "ready"

    def await_signal(self):
        reply = self.ask("wait_for_signal", name="go") if self.prepare() else {}
        if reply.get("status") == "ready":
            self.notes["signal"] = reply["value"]["payload"]["token"]
        return "signal" in self.notes

    def call_child(self):
        jobs = [self.offspring("child")]
        reply = self.ask("call", name="child", jobs=jobs) if self.prepare() else {}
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
        if ending != "done":
            error = {"message": f"secret of <{token}>"}
            return ENDINGS.get(ending, ENDINGS["fail"]) | {"error": error}
        message = {"op": "done", "output": f"<{token}>"}
        if "follow_up" in self.payload:
            message["follow_ups"] = [self.offspring("follow_up")]
        return message


def is_open(token):
    return os.path.exists(f"gate-{token}") or os.path.exists("gate-all")


def setbacks(job):
    """Counts them in the file, because earlier runs may have been in other processes."""
    with open("runs") as file:
        events = [json.loads(line) for line in file if line.endswith("\n")]
    return sum(e.get("job") == job and e["ending"] in ENDINGS for e in events)


def main():
    connection.connect(os.environ["ACKLINE_SOCKET"])
    send(op="hello", protocol=1, slots=16)
    record("ready")
    runs = {}
    for line in connection.makefile():
        message = json.loads(line)
        if message["op"] == "run":
            run = runs[message["run"]] = Run(message)
            record("start", run=run.name, token=run.payload["token"], given=message)
            run.start()
        elif message["op"] == "cancel":
            runs[message["run"]].reason = message["reason"]
            runs[message["run"]].stopped.set()
        elif message["op"] == "reply":
            runs[message["run"]].replies.put(message)


main()
