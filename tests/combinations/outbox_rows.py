"""Adds entries as rows of SQLite, through a real relay."""

import json
import sqlite3
import subprocess

from processes import BINARY, end, now, require, spawn
from producing import msgpack, on_the_wire

# A row stays unmarked until its receipt has been read. The relay sends it again meanwhile.
HOLD_BACK = """
PRAGMA journal_mode = WAL;
CREATE TABLE unseen (nonce INTEGER);
CREATE TRIGGER hold_back BEFORE UPDATE ON ackline_outbox
WHEN OLD.nonce IN unseen BEGIN SELECT RAISE(IGNORE); END;
"""
# With a time that is still to come, no wait is taken off a delay.
INSERT = """
INSERT INTO ackline_outbox (queue, type, payload_bytes, fields, created_at)
VALUES (?, ?, ?, ?, datetime('now', '+1 hour')) RETURNING seq, nonce
"""


class Outbox:
    def __init__(self, stage):
        self.stage, self.relay = stage, None

    def start(self):
        path = self.stage.folder / "outbox.db"
        command = [BINARY, "outbox", "--redis", self.stage.site.url]
        database = ["--database", f"sqlite://{path}"]
        subprocess.run(
            [*command, "install", *database], check=True, capture_output=True
        )
        self.database = sqlite3.connect(path)
        self.database.executescript(HOLD_BACK)
        command += ["run", *database, "--poll-interval", "10ms"]
        self.relay = spawn(command, path.with_suffix(".log"))

    def add(self, entry):
        if self.relay is None:
            self.start()
        stage, fields = self.stage, on_the_wire(entry)
        is_packed = "encoding" in fields
        payload = (
            msgpack(entry.payload) if is_packed else json.dumps(entry.payload).encode()
        )
        row = (stage.queue, fields.pop("type", None), payload, json.dumps(fields))
        with self.database:
            [(seq, nonce)] = self.database.execute(INSERT, row)
            self.database.execute("INSERT INTO unseen VALUES (?)", [nonce])

        def receipt():
            return stage.redis.hget(f"{stage.stream}:receipts", f"{seq}:{nonce}")

        require("the relay", receipt)
        entry.entry_id, entry.answered = receipt(), now()
        stage.history.entries.append(entry)
        with self.database:
            self.database.execute("DELETE FROM unseen")

    def close(self):
        if self.relay is not None:
            end(self.relay)
            self.database.close()
