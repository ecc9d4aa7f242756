// Jobs as the HTTP API gives them, and what they mean in BullMQ's terms.

import type { JobState as AcklineState } from "../admin/records.js";
import type { StoredOutcome } from "../outcome.js";
import { readNotes } from "./entry.js";
import { toKeep } from "./options.js";
import type { JobState } from "./types.js";

export interface Summary {
  id: string;
  entry_id: string;
  state: AcklineState;
  due_at: string | null;
  finished_at?: string | null;
}

export interface JobRecord extends Summary {
  type: string | null;
  attempts: number;
  priority: number;
  progress: unknown;
  outcome: StoredOutcome | null;
  payload?: unknown;
  payload_base64?: string;
  options: Record<string, string>;
  meta: Record<string, string>;
  history: { kind: string; error: string; at: string }[];
  log: { level: string; message: string }[];
}

// A job's log outlasts its runs and a retry of the dead job, so it also keeps what BullMQ knows and Ackline does not.
// Each failed attempt is a line of the level `error`, and the rest are of the level `debug`.

/** The last progress of a run follows this word. */
export const PROGRESS = "progress ";
/** A run has ended without using an attempt. */
export const POSTPONED = "postponed";

const STATES: Partial<Record<AcklineState, JobState>> = {
  waiting: "waiting",
  held: "waiting",
  suspended: "waiting",
  running: "active",
  scheduled: "delayed",
  retrying: "delayed",
  succeeded: "completed",
  dead: "failed",
};

/**
 * A job that has been cancelled, or is about to be removed, no longer exists. If its worker's option removes it, the worker
 * has written that option's name to the job's log, which is stored together with its end.
 */
export function stateOf(record: JobRecord | undefined): JobState | "unknown" {
  const state = record && STATES[record.state];
  if (!state) return "unknown";
  // Only its outcome is left of a job that has been purged.
  if (state === "failed" && Object.keys(record.options).length === 0 && !hasPayload(record)) return "unknown";
  if (state !== "completed" && state !== "failed") return state;
  const option = state === "completed" ? "removeOnComplete" : "removeOnFail";
  const isMarked = linesOf(record, "debug").includes(option);
  return isMarked || toKeep(readNotes(record.meta)?.opts[option], option)?.count === 0 ? "unknown" : state;
}

function hasPayload({ payload, payload_base64 }: JobRecord): boolean {
  return payload !== undefined || payload_base64 !== undefined;
}

export function lastProgress(record: JobRecord): unknown {
  if (record.progress !== null) return record.progress;
  const line = linesOf(record, "debug")
    .filter((each) => each.startsWith(PROGRESS))
    .at(-1);
  try {
    return line ? JSON.parse(line.slice(PROGRESS.length)) : 0;
  } catch {
    return 0;
  }
}

export function linesOf({ log }: JobRecord, level: "debug" | "info" | "error"): string[] {
  return log.filter((line) => line.level === level).map(({ message }) => message);
}

export function failedReasonOf(outcome: StoredOutcome): string {
  return outcome.error_message ?? outcome.error ?? outcome.state;
}

/** The items from `start` to `end`, both included. Negative ones count from the back, as in Redis. */
export function range<Item>(items: Item[], start: number, end: number): Item[] {
  return items.slice(start, end === -1 ? undefined : end + 1);
}
