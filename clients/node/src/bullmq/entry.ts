// How a job of BullMQ is written as one of Ackline, and read back.

import { checkDelay } from "../checks.js";
import { type Fields, toFields } from "../fields.js";
import { withTrace } from "../telemetry/index.js";
import { toKeep } from "./options.js";
import { toAcklinePriority } from "./priority.js";
import type { JobsOptions } from "./types.js";

/** What BullMQ keeps for good is kept this long. */
export const TEN_YEARS = 3650 * 86_400_000;

const MAX_BYTES = 8 * 2 ** 20;
const NOTES = "bullmq";

/** What a job carries beside its data, in one field of metadata. */
export interface Notes {
  opts: JobsOptions;
  /** Its name, if that is no valid type. */
  name?: string;
  /** The id of the job scheduler that has added it. */
  scheduler?: string;
  /** The attempts that it had made before it was moved out of BullMQ. */
  attemptsMade?: number;
  /** Its producer may be about to wait for it. */
  awaited?: boolean;
}

export function toJson(data: unknown): string {
  return JSON.stringify(data === undefined ? {} : data) ?? "{}";
}

export function toEntry(name: string, json: string, notes: Notes, { traces = false } = {}): Fields {
  const { jobId, attempts, priority, delay, timestamp, sizeLimit, removeOnComplete } = notes.opts;
  const payload = Buffer.from(json);
  const limit = Math.min(sizeLimit || MAX_BYTES, MAX_BYTES);
  if (payload.length > limit) throw new RangeError(`The size of job ${name} exceeds the limit ${limit} bytes`);
  const isType = typeof name === "string" && /^[^\p{Cc}\p{Cs}]+$/u.test(name) && Buffer.byteLength(name) <= 256;
  const text = JSON.stringify(isType ? notes : { ...notes, name });
  if (text.length > 2 ** 16) throw new RangeError(`The name and options of a job exceed the limit ${2 ** 16} bytes`);
  const isRemoved = toKeep(removeOnComplete, "removeOnComplete")?.count === 0;
  const options = {
    id: jobId ? String(jobId) : undefined,
    // An id is taken for as long as its job is kept. Removing the job frees it.
    dedupTtl: jobId ? (isRemoved ? 0 : TEN_YEARS) : undefined,
    maxAttempts: Math.max(1, (attempts || 1) - (notes.attemptsMade ?? 0)),
    priority: toAcklinePriority(priority || 0),
    delay: delay && !timestamp ? delay : undefined,
    runAt: delay && timestamp ? new Date(timestamp + checkDelay(delay, "delay")) : undefined,
    meta: { [NOTES]: text },
    raw: true,
  };
  return toFields(isType ? name : null, payload, traces ? withTrace(options) : options);
}

/** It returns `undefined` for a job that something else has added. */
export function readNotes(meta: Record<string, string> | undefined): Notes | undefined {
  try {
    const notes = JSON.parse(meta?.[NOTES] ?? "");
    return typeof notes.opts === "object" && notes.opts !== null ? notes : undefined;
  } catch {
    return undefined;
  }
}
