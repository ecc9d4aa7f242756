"""Adds an entry in one of the ways that a producer can."""

import base64
import json

import redis
from processes import now

DURATIONS = {"delay", "expires_in", "timeout"}
DURATIONS |= {"ackline.debounce", "ackline.max_wait", "ackline.dedup_ttl"}
DURATIONS |= {"ackline.backoff", "ackline.max_backoff"}
FLAWS = {
    "duration": {"delay": "30"},
    "number": {"max_attempts": "many"},
    "reserved": {"_mine": "1"},
}


def on_the_wire(entry):
    fields = {"reply_to": entry.token}
    for name, value in entry.fields.items():
        if name == "run_at":
            value += int(entry.sent)
        fields[name] = f"{value}ms" if name in DURATIONS else str(value)
    return fields


def msgpack(value):
    """Encodes as much of MessagePack as the payloads need."""
    if isinstance(value, dict):
        items = [part for pair in value.items() for part in pair]
        return bytes([0x80 + len(value)]) + b"".join(map(msgpack, items))
    if isinstance(value, list):
        return bytes([0x90 + len(value)]) + b"".join(map(msgpack, value))
    if isinstance(value, str):
        return bytes([0xD9, len(value)]) + value.encode()
    return b"\xc3" if value is True else b"\xce" + value.to_bytes(4, "big")


def xadd(stage, entry, flaw=None):
    fields = on_the_wire(entry) | FLAWS.get(flaw, {})
    encode = msgpack if "encoding" in fields else json.dumps
    fields["payload"] = encode(entry.payload)
    try:
        entry.entry_id = stage.redis.xadd(stage.stream, fields)
    except redis.ResponseError:
        if not stage.full:
            raise
        return
    entry.answered = now()
    stage.history.entries.append(entry)


def as_json(entry):
    job = on_the_wire(entry)
    if "note" in job:
        job["meta"] = {"note": job.pop("note")}
    if "encoding" in job:
        job["payload_base64"] = base64.b64encode(msgpack(entry.payload)).decode()
    else:
        job["payload"] = entry.payload
    return job


def accept(stage, entry, answer):
    entry.duplicate = answer.get("duplicate")
    if entry.duplicate:
        entry.original = answer.get("entry_id")
    else:
        entry.entry_id = answer.get("entry_id" if entry.id else "id")
    stage.history.entries.append(entry)


def post(stage, entry):
    call = stage.call("add", "POST", "/jobs", as_json(entry))
    entry.answered = call.answered
    if call.status == 409:
        stage.history.conflicts_refused.append(entry)
    elif call.ok:
        accept(stage, entry, call.body)


def post_bulk(stage):
    """Sends the entries that steps have gathered, in one request."""
    entries, stage.bulk = stage.bulk, []
    if not entries:
        return
    call = stage.call("add", "POST", "/bulk", {"jobs": list(map(as_json, entries))})
    for index, entry in enumerate(entries):
        entry.answered, entry.bulk_before = call.answered, entries[:index]
    # An error says only how many were added.
    answers = call.body["jobs"] if call.ok else [{}] * call.body.get("added", 0)
    for entry, answer in zip(entries, answers):
        accept(stage, entry, answer)
    if call.status == 409:
        stage.history.conflicts_refused.append(entries[len(answers)])
