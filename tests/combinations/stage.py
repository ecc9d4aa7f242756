"""One scenario's queue and workers, with the means to act on them and to record it."""

import contextlib
import secrets
import threading

from fleet import Fleet
from history import Call, History, Snapshot
from outbox_rows import Outbox
from processes import now
from sites import Api


class Stage:
    def __init__(self, scenario, site, folder):
        self.site, self.folder = site, folder
        self.queue = f"q{secrets.token_hex(5)}"
        self.stream = f"ackline:{{{self.queue}}}"
        self.redis = site.node_of(self.queue)
        self.api = Api(site, self.queue)
        self.history = History(scenario)
        self.fleet = Fleet(folder, site, self.queue, self.history)
        self.outbox = Outbox(self)
        self.full = False
        # None stands for the queue itself.
        self.paused = set()
        self.threads, self.bulk = [], []

    def report(self, promise, text):
        self.history.findings.append((promise, text))

    def resolve(self, target):
        """Gives the entry id for a token. Without one, the token serves as an unknown id."""
        known = {entry.token: entry.entry_id for entry in self.history.entries}
        return known.get(target) or target

    def call(self, do, method, path, body=None, api=None, **about):
        call = Call(do, now(), **about)
        self.history.calls.append(call)
        status, call.body = (api or self.api).request(method, path, body)
        call.answered, call.status = now(), status
        if not (call.ok or status in (404, 409) or (status == 503 and self.full)):
            self.report("calls_are_answered", f"{call}: {call.body}")
        return call

    def call_aside(self, *arguments, **about):
        def work():
            api = Api(self.site, self.queue)
            # A call that is cut off stays in the history as unanswered.
            with contextlib.closing(api), contextlib.suppress(OSError):
                self.call(*arguments, api=api, **about)

        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        self.threads.append(thread)
        return thread

    def snapshot(self):
        sent = now()
        running = {job["id"] for job in self.api.jobs("running")}
        self.history.snapshots.append(Snapshot(sent, now(), running))
