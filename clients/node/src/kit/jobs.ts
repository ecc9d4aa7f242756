import { randomUUID } from "node:crypto";
import { type FollowUp, RESERVED } from "../fields.js";
import { parse } from "../json.js";
import { serialize } from "../serialize.js";

export interface EnqueuedJob {
  id: string;
  queue: string;
  type: string | null;
  payload: unknown;
  meta: Record<string, string>;
  /** The options as Redis would get them, such as `{ delay: "1500ms" }`. */
  fields: Record<string, string>;
}

const named = new WeakSet<EnqueuedJob>();

/** Whether its producer has chosen its id. */
export function hasOwnId(job: EnqueuedJob): boolean {
  return named.has(job);
}

export function toJob(queue: string, entries: [string, unknown][]): EnqueuedJob {
  const job: EnqueuedJob = { id: randomUUID(), queue, type: null, payload: null, meta: {}, fields: {} };
  for (const [name, value] of entries) {
    if (name === "payload") job.payload = typeof value === "string" ? parse(value) : value;
    else if (name === "id" || name === "type") job[name] = String(value);
    else (RESERVED.has(name) ? job.fields : job.meta)[name] = String(value);
  }
  if (entries.some(([name]) => name === "id")) named.add(job);
  return job;
}

export function fromFollowUp({ queue, fields, payload_base64 }: FollowUp): EnqueuedJob {
  const bytes = payload_base64 === undefined ? {} : { payload: Buffer.from(payload_base64, "base64") };
  return toJob(queue, Object.entries({ ...fields, ...bytes }));
}

/** The job as the engine takes it. */
export function toFollowUpOf({ type, payload, meta, fields }: EnqueuedJob): Omit<FollowUp, "queue"> {
  const all = { ...meta, ...fields, ...(type === null ? {} : { type }) };
  if (Buffer.isBuffer(payload)) return { fields: all, payload_base64: payload.toString("base64") };
  return { fields: { ...all, payload: serialize(payload, "payload") } };
}

export function toBytes(value: unknown): Buffer {
  return Buffer.isBuffer(value) ? value : Buffer.from(serialize(value, "value"));
}
