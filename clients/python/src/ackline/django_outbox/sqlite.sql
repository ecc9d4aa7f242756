CREATE TABLE ackline_outbox (
    queue TEXT NOT NULL CONSTRAINT ackline_outbox_queue_is_text CHECK (typeof(queue) = 'text'),
    type TEXT,
    payload TEXT,
    payload_bytes BLOB,
    fields TEXT,
    seq INTEGER PRIMARY KEY,
    nonce INTEGER NOT NULL DEFAULT (abs(random() >> 11)),
    relayed INTEGER NOT NULL DEFAULT 0,
    created_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%f', 'now')),
    CONSTRAINT ackline_outbox_row_is_at_most_64_mib CHECK (
        coalesce(length(CAST(type AS BLOB)), 0) + coalesce(length(CAST(payload AS BLOB)), 0)
        + coalesce(length(CAST(payload_bytes AS BLOB)), 0) + coalesce(length(CAST(fields AS BLOB)), 0) <= 67108864
    )
);

CREATE INDEX ackline_outbox_queue ON ackline_outbox (queue, seq);
