// Writes a job as a row of the table ackline_outbox, through the caller's own connection.

import { randomUUID } from "node:crypto";
import { checkFunction, checkName } from "./checks.js";
import { checkFieldCount, type Fields } from "./fields.js";
import type { RedisClient } from "./redis.js";

/** A client of node-postgres, such as one from `pool.connect()`. */
export interface PostgresClient {
  query(sql: string, values: (string | Buffer)[]): Promise<unknown>;
  /** A `Pool`, which has no transaction, lacks this. */
  escapeLiteral(text: string): string;
}

/** Runs a statement in your transaction, through any client of Postgres, MySQL, MariaDB or SQLite. */
export interface SqlRunner {
  /** How the client marks a statement's values: `$1, $2` or `?, ?`. */
  placeholders: "$1" | "?";
  /** If the client is asynchronous, this must return its promise. */
  run(sql: string, values: (string | Buffer)[]): unknown;
}

/** Names the job of one row of the outbox. It is plain JSON, so you can store it. */
export interface OutboxTicket {
  id: string;
  /**
   * If the id could also be another job's, this is the reply stream that gets the outcome.
   * It is empty if such a job has a `replyTo` of its own.
   */
  replyTo: string | null;
}

/** @internal The test kit's stand-in for Redis has this method, which takes the place of the table. */
export const RECORD = Symbol("record");

/** @internal */
export type Recorder = RedisClient & { [RECORD]?: (queue: string, fields: Fields) => void };

/** @internal Returns the job's ticket, and its fields with those that the ticket relies on. */
export function withTicket(given: Fields): { fields: Fields; ticket: OutboxTicket } {
  const unique = randomUUID();
  const id = given.find(([name]) => name === "id")?.[1] as string | undefined;
  if (id === undefined) {
    return { fields: checkFieldCount([...given, ["id", unique]]), ticket: { id: unique, replyTo: null } };
  }
  if (given.some(([name]) => name === "reply_to")) return { fields: given, ticket: { id, replyTo: "" } };
  return { fields: checkFieldCount([...given, ["reply_to", unique]]), ticket: { id, replyTo: unique } };
}

/** @internal */
export function isOutboxTicket(job: unknown): job is OutboxTicket {
  return typeof job === "object" && job !== null && "replyTo" in job && !("entryId" in job);
}

/** @internal Returns the reply stream that has the job's outcome, or `null` if its id is enough. */
export function replyStreamOf({ id, replyTo }: OutboxTicket): string | null {
  checkName(id, "id");
  if (replyTo === "") throw new TypeError("The job has its own id and replyTo, so read its outcome from that stream");
  return replyTo === null ? null : checkName(replyTo, "replyTo");
}

/** @internal */
export function refusePool(connection: unknown): void {
  if (typeof connection === "object" && connection !== null && "totalCount" in connection && "query" in connection) {
    throw new TypeError(
      "A Pool would write the job outside your transaction. Pass the client from pool.connect() that has run BEGIN",
    );
  }
}

/** @internal Starts the INSERT, and returns what the client does. */
export function insert(connection: PostgresClient | SqlRunner, queue: string, fields: Fields): unknown {
  const runner = toRunner(connection);
  const row = toRow(queue, fields);
  const columns = Object.keys(row);
  const marks = columns.map((_, index) => (runner.placeholders === "?" ? "?" : `$${index + 1}`));
  return runner.run(
    `INSERT INTO ackline_outbox (${columns.join(", ")}) VALUES (${marks.join(", ")})`,
    Object.values(row),
  );
}

/** @internal The same, for a client that has written the row when it returns. */
export function insertSync(connection: SqlRunner, queue: string, fields: Fields): void {
  const refusal = "This connection is asynchronous, so await enqueueIn";
  if (isPostgresClient(connection)) throw new TypeError(refusal);
  const result = insert(connection, queue, fields) as Partial<PromiseLike<unknown>> | null | undefined;
  if (typeof result?.then !== "function") return;
  // Nothing will await it. Any other thenable is left alone, since `then` is what starts a lazy statement.
  if (result instanceof Promise) result.catch(() => {});
  throw new TypeError(refusal);
}

/** Other drivers have a `query` too, with other placeholders or with a callback. */
function isPostgresClient(connection: unknown): connection is PostgresClient {
  const { query, escapeLiteral, getTypeParser } = Object(connection) as Record<string, unknown>;
  // Some versions of the native client have only the second.
  return typeof query === "function" && typeof (escapeLiteral ?? getTypeParser) === "function";
}

function toRunner(connection: PostgresClient | SqlRunner): SqlRunner {
  if (isPostgresClient(connection)) return { placeholders: "$1", run: (sql, values) => connection.query(sql, values) };
  if (connection?.placeholders !== "$1" && connection?.placeholders !== "?") {
    throw new TypeError('Expected a client of node-postgres, or { placeholders: "$1" or "?", run(sql, values) }');
  }
  checkFunction(connection.run, "run");
  return connection;
}

/**
 * Only ASCII is safe in every character set, and Postgres has no place for a NUL in a text.
 * Columns without a value are left out, so that no client has to guess the type of a null.
 */
function toRow(queue: string, fields: Fields): Record<string, string | Buffer> {
  const { payload = "", ...others } = Object.fromEntries(fields);
  const row: Record<string, string | Buffer> = { queue };
  if (typeof others.type === "string" && isPlain(others.type)) {
    row.type = others.type;
    delete others.type;
  }
  const text = typeof payload === "string" ? payload : payload.toString("latin1");
  if (isPlain(text)) row.payload = text;
  else row.payload_bytes = typeof payload === "string" ? Buffer.from(payload) : payload;
  row.fields = JSON.stringify(others).replace(/[\x80-\uffff]/g, toEscape);
  return row;
}

function isPlain(text: string): boolean {
  return !/[\x80-\uffff]/.test(text) && !text.includes("\0");
}

function toEscape(unit: string): string {
  return `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
}
