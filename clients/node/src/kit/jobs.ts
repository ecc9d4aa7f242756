import { randomUUID } from "node:crypto";
import { type FollowUp, RESERVED } from "../fields.js";
import { parse } from "../json.js";

export interface EnqueuedJob {
  id: string;
  queue: string;
  type: string | null;
  payload: unknown;
  meta: Record<string, string>;
  /** The options as Redis would get them, such as `{ delay: "1500ms" }`. */
  fields: Record<string, string>;
}

export interface SentSignal {
  queue: string;
  jobId: string;
  name: string;
  payload: unknown;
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
