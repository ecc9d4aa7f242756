// What an `Admin` returns. The HTTP API's OpenAPI document describes each member.

import type { LogLevel } from "../job.js";
import { fromStored, type Outcome, type StoredOutcome } from "../outcome.js";

export type JobState = keyof Counts | Outcome["state"];

/** A queue's jobs by their state. */
export interface Counts {
  waiting: number;
  running: number;
  scheduled: number;
  retrying: number;
  held: number;
  suspended: number;
  dead: number;
}

interface JobBase {
  id: string;
  entryId: string | null;
  state: JobState;
  type: string | null;
  key: string | null;
  attempts: number;
  enqueuedAt: Date | null;
  dueAt: Date | null;
  worker: string | null;
}

/** A job in a list. */
export interface JobSummary extends JobBase {
  tags: string[];
  /** The first 200 bytes of its payload, if that is kept. */
  payloadPreview: string | null;
  finishedAt: Date | null;
  /** Its last error. */
  error: string | null;
}

/** A job as it stands. */
export interface JobInfo extends JobBase {
  /** A job that has ended has one only if it is dead, or with `keep_payloads`. */
  priority: number | null;
  progress: unknown;
  /** A job that has ended has it only if it is dead, or with `keep_payloads`. */
  payload?: unknown;
  meta: Record<string, string>;
  /** The runs that did not finish it. */
  history: { attempt: number; kind: "failed" | "timed_out" | "snoozed" | "crashed"; error: string; at: Date }[];
  log: { attempt: number; level: LogLevel; message: string; at: Date }[];
  outcome: Outcome | null;
}

export interface QueueInfo {
  name: string;
  counts: Counts;
  limits: { limit?: number; perKey?: number; rate?: { count: number; periodMs: number }; [other: string]: unknown };
  paused: boolean;
  throttledMs: number;
  breakerOpen: boolean;
  oldestWaitingMs: number;
  workers: number;
}

export interface KeyInfo {
  key: string;
  active: number;
  held: number;
  paused: boolean;
  /** Why it is disabled. */
  disabled: string | null;
  throttledMs: number;
  breakerOpen: boolean;
}

export interface ScheduleInfo {
  name: string;
  queue: string;
  type: string | null;
  cron: string | null;
  timezone: string | null;
  everyMs: number | null;
  noOverlap: boolean;
  nextRuns: Date[];
  paused: boolean;
  /** It comes from the config file of a running process. */
  declared: boolean;
}

/** These hold the application's own names and values. */
const VERBATIM = new Set(["payload", "progress", "meta", "options", "record", "job", "totals"]);

/** @internal Gives the API's members the names and types that are usual in JavaScript. */
export function toRecord<Result>(json: unknown): Result {
  if (Array.isArray(json)) return json.map(toRecord) as Result;
  if (typeof json !== "object" || json === null) return json as Result;
  return Object.fromEntries(Object.entries(json).map(toMember)) as Result;
}

function toMember([name, value]: [string, unknown]): [string, unknown] {
  const own = name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
  if (value === null || VERBATIM.has(name)) return [own, value];
  if (name === "payload_base64") return ["payload", Buffer.from(value as string, "base64")];
  if (name === "outcome") return [own, fromStored(value as StoredOutcome)];
  if (name === "next_runs") return [own, (value as string[]).map((time) => new Date(time))];
  if (name === "counts") return [own, toCounts(value as Counts)];
  return [own, /(^|_)at$/.test(name) ? new Date(value as string) : toRecord(value)];
}

function toCounts({ waiting, running, scheduled, retrying, held, suspended, dead }: Counts): Counts {
  return { waiting, running, scheduled, retrying, held, suspended, dead };
}
