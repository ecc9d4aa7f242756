CREATE TABLE ackline_outbox (
    queue text COLLATE "C" NOT NULL,
    type text,
    payload text,
    payload_bytes bytea,
    fields text,
    seq bigint GENERATED ALWAYS AS IDENTITY,
    nonce bigint NOT NULL DEFAULT floor(random() * 9e15),
    relayed smallint NOT NULL DEFAULT 0,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (queue, seq),
    CONSTRAINT ackline_outbox_row_is_at_most_64_mib CHECK (
        coalesce(octet_length(type), 0)::bigint + coalesce(octet_length(payload), 0)
        + coalesce(octet_length(payload_bytes), 0) + coalesce(octet_length(fields), 0) <= 67108864
    ),
    -- This is how JSON arrives that a driver has sent as bytes.
    CONSTRAINT ackline_outbox_bytes_go_in_payload_bytes CHECK (left(payload, 4) NOT IN (E'\\x7b', E'\\x5b', E'\\x22'))
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = false);

-- It runs when the transaction commits. A row with fields then gets a new number, so that the jobs of a key
-- are in the order of their commits. Under SERIALIZABLE, that would make unrelated transactions fail.
-- It has its owner's rights, so that a producer needs only INSERT.
CREATE OR REPLACE FUNCTION ackline_outbox_commit() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    IF NEW.fields IS NOT NULL AND current_setting('transaction_isolation') <> 'serializable' THEN
        EXECUTE 'UPDATE ' || TG_RELID::regclass::text
            || ' SET seq = DEFAULT WHERE queue = $1 AND seq = $2' USING NEW.queue, NEW.seq;
    END IF;
    PERFORM pg_notify('ackline_outbox', left(NEW.queue, 200));
    RETURN NULL;
END
$$;

CREATE CONSTRAINT TRIGGER ackline_outbox_commit AFTER INSERT ON ackline_outbox
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION ackline_outbox_commit();

REVOKE ALL ON FUNCTION ackline_outbox_commit() FROM PUBLIC;
