"""Adds an entry in one of the ways that a producer can."""

import base64
import json

import redis
from processes import now

DURATIONS = {"delay", "expires_in", "timeout"}
DURATIONS |= {"ackline.debounce", "ackline.max_wait", "ackline.dedup_ttl"}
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


def post(stage, entry):
    job = on_the_wire(entry)
    if "note" in job:
        job["meta"] = {"note": job.pop("note")}
    if "encoding" in job:
        job["payload_base64"] = base64.b64encode(msgpack(entry.payload)).decode()
    else:
        job["payload"] = entry.payload
    call = stage.call("add", "POST", "/jobs", job)
    entry.answered = call.answered
    if call.status == 409:
        stage.history.conflicts_refused.append(entry)
    elif call.ok:
        entry.duplicate = call.body["duplicate"]
        if entry.duplicate:
            entry.original = call.body.get("entry_id")
        else:
            entry.entry_id = call.body.get("entry_id") if entry.id else call.body["id"]
        stage.history.entries.append(entry)
