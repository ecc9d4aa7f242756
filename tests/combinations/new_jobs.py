"""Makes up the steps that add jobs. A job's payload tells handler.py what to do."""

KEYS = ["k1", "k1", "k2"]
# Nothing waits this out, so a job stays put until a step or the drain moves it.
HOUR = 3_600_000
# What a workflow may do beside its wait.
SAGA = ["catch", "retry", "first", "restart"]


class NewJobs:
    def __init__(self, dice):
        self.uses, self.chance, self.pick = dice.uses, dice.chance, dice.pick
        self.tokens, self.gated, self.dying, self.round = [], [], [], 1

    def id(self):
        return f"{self.pick('alpha', 'alpha', 'alpha', 'beta')}{self.round}"

    def via(self):
        return self.pick("xadd", "xadd", "api")

    def priority(self):
        return self.pick(-100, -1, 0, 1, 1, 100)

    def doomed(self):
        """The token of a recent job that may be dead by now."""
        return self.pick(*(self.dying or self.tokens)[-2:])

    def burst(self):
        """A backlog of mostly plain jobs, which a worker reads ahead if they are quick."""
        size = self.pick(8, 16)
        return [self.add(self.chance(0.7)) | {"via": "bulk"} for _ in range(size)]

    def add(self, is_plain=False):
        token = f"t{len(self.tokens) + 1}"
        self.tokens.append(token)
        fields = {} if is_plain else self.fields()
        if self.uses("priorities", 0.7):
            fields["ackline.priority"] = self.priority()
        if self.uses("tags"):
            fields["ackline.tags"] = f"all,{token}"
        via = "outbox" if self.uses("outbox", 0.4) else self.via()
        step = {"do": "add", "token": token, "via": via, "fields": fields}
        if self.uses("invalid", 0.2):
            step["flaw"] = self.pick("duration", "number", "reserved")
        return step | {"payload": self.payload(fields)}

    def fields(self):
        fields = {}
        if self.uses("ids", 0.7):
            fields["id"] = self.id()
        if self.uses("keys", 0.9):
            # An id mostly keeps its key, or else most entries would be conflicts.
            usual = "id" in fields and self.chance(0.9)
            fields["key"] = "k1" if usual else self.pick(*KEYS)
        elif self.uses("keys") and "id" in fields:
            fields["key"] = "k1"
        if self.uses("types", 0.3):
            fields["type"] = "other"
        if self.uses("batches", 0.6):
            fields |= self.batch_fields(fields)
        elif "id" in fields and self.uses("batches", 0.4):
            fields["id"] = f"after-inner{self.round}"
        if "id" in fields:
            fields |= self.id_fields(may_replace="after_batch" not in fields)
        if self.uses("delays", 0.3):
            fields[self.pick("delay", "run_at")] = self.pick(40, 200, HOUR)
        if self.uses("expiry", 0.4):
            fields["expires_in"] = self.pick(30, 150, 500)
        if self.uses("failures", 0.4):
            fields["max_attempts"] = self.pick(1, 2)
        if self.uses("timeouts", 0.4):
            fields["timeout"] = 200
        if self.uses("backoffs", 0.5):
            fields[self.pick("ackline.backoff", "ackline.max_backoff")] = self.pick(
                0, 30
            )
        if self.uses("at_most_once", 0.5):
            fields["ackline.at_most_once"] = "true"
        if self.uses("final_runs", 0.5):
            fields["ackline.final_run"] = "cancel"
        if self.uses("metadata", 0.5):
            fields["note"] = f"note {len(self.tokens)}"
        if self.uses("metadata", 0.5):
            fields["traceparent"] = f"00-{len(self.tokens):032x}-{1:016x}-01"
            fields["tracestate"] = f"n={len(self.tokens)}"
        if self.uses("metadata", 0.3):
            fields["encoding"] = "msgpack"
        return fields

    def batch_fields(self, fields):
        inner, outer = f"inner{self.round}", f"outer{self.round}"
        batch = self.pick(inner, inner, outer)
        if self.chance(0.7):
            return {"batch": batch}
        callback = {"after_batch": batch}
        # Ids of their own, and nesting in one direction, keep a callback from waiting for itself.
        if "id" in fields:
            callback["id"] = f"after-{batch}"
        if batch == inner and self.chance(0.3):
            callback["batch"] = outer
        return callback

    def id_fields(self, may_replace):
        fields = {}
        if self.uses("replace", 0.5) and may_replace:
            fields["ackline.replace"] = "true"
        elif self.uses("debounce", 0.6) and may_replace:
            fields["ackline.debounce"] = self.pick(20, 150)
            if self.chance(0.3):
                fields["ackline.max_wait"] = 200
        if self.uses("dedup_ttl", 0.6):
            fields["ackline.dedup_ttl"] = self.pick(0, 0, 100)
        return fields

    def payload(self, fields):
        endings = []
        if self.uses("failures"):
            endings += ["fail", "fail", "fail_for_long", "die", "die"]
        if self.uses("snoozes"):
            endings += ["snooze", "throttle"]
        if self.uses("breaker") and "key" in fields:
            endings += ["disable"]
        payload = {"quick": True} if self.uses("read_ahead", 0.9) else {}
        if endings and self.chance(0.55):
            payload["plan"] = [
                self.pick(*endings) for _ in range(self.pick(1, 1, 2, 3))
            ]
            if "die" in payload["plan"]:
                self.dying.append(self.tokens[-1])
        if self.uses("gates", 0.3):
            payload["gate"] = True
            self.gated.append(self.tokens[-1])
        if self.uses("workflows", 0.35):
            payload["workflow"] = True
        elif self.uses("children", 0.35):
            payload["child"] = {"key": fields["key"]} if "key" in fields else {}
            if self.chance(0.5):
                payload["child"]["delay"] = self.pick(200, HOUR)
        if payload.keys() & {"workflow", "child"}:
            payload |= {name: True for name in SAGA if self.uses("sagas", 0.5)}
            if self.uses("clean_ups", 0.7):
                payload["clean_up"] = True
        if self.uses("follow_ups", 0.4):
            inherited = {"key", "batch"} & fields.keys()
            payload["follow_up"] = {name: fields[name] for name in sorted(inherited)}
        return payload
