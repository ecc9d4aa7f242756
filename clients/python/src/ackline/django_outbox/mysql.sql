CREATE TABLE ackline_outbox (
    queue VARBINARY(255) NOT NULL,
    type LONGTEXT,
    payload LONGTEXT,
    payload_bytes LONGBLOB,
    fields LONGTEXT,
    seq BIGINT NOT NULL AUTO_INCREMENT,
    nonce BIGINT NOT NULL DEFAULT (FLOOR(RAND() * 9e15)),
    relayed SMALLINT NOT NULL DEFAULT 0,
    created_at DATETIME(3) NOT NULL DEFAULT (UTC_TIMESTAMP(3)),
    PRIMARY KEY (queue, seq),
    KEY ackline_outbox_seq (seq),
    CONSTRAINT ackline_outbox_row_is_at_most_64_mib CHECK (
        COALESCE(LENGTH(type), 0) + COALESCE(LENGTH(payload), 0)
        + COALESCE(LENGTH(payload_bytes), 0) + COALESCE(LENGTH(fields), 0) <= 67108864
    )
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;
