// Job schedulers and repeatable jobs, as schedules of Ackline.

import { createHash } from "node:crypto";
import { hasStatus } from "../admin/api.js";
import { checkSpan } from "../checks.js";
import { toApiJob } from "../fields.js";
import { type Backend, inGroups } from "./backend.js";
import { type Notes, readNotes, toEntry } from "./entry.js";
import { toAcklineName } from "./names.js";
import { checkOptions } from "./options.js";
import type { JobSchedulerJson, RepeatOptions } from "./types.js";

interface Schedule {
  name: string;
  cron: string | null;
  every_ms: number | null;
  next_runs: string[];
  job?: { type?: string; payload?: unknown; meta?: Record<string, string> };
}

export function checkRepeat(repeat: RepeatOptions): void {
  checkOptions(repeat, "repeat", ["pattern", "tz", "utc", "every", "immediately", "key", "jobId"]);
  if (repeat.pattern && repeat.every) throw new TypeError("Both .pattern and .every options are defined for this job");
  if (!repeat.pattern && !repeat.every) throw new TypeError("Either .pattern or .every options must be defined");
  if (repeat.every && checkSpan(Number(repeat.every), "every") < 1000) {
    throw new RangeError("every must be at least 1000 in ackline/bullmq");
  }
}

/** The key of a repeatable job that has none of its own. */
export function toRepeatKey(name: string, repeat: RepeatOptions, jobId = repeat.jobId): string {
  const parts = [name, jobId || "", repeat.tz || "", String(repeat.pattern || repeat.every)];
  return repeat.key || createHash("sha256").update(JSON.stringify(parts)).digest("hex").slice(0, 32);
}

/** Returns the time of the next run, and whether the schedule is new or has new times. */
export async function putScheduler(
  backend: Backend,
  name: string,
  json: string,
  notes: Required<Pick<Notes, "opts" | "scheduler">>,
) {
  const { pattern, every, tz, utc } = notes.opts.repeat as RepeatOptions;
  const path = ["schedules", toAcklineName(notes.scheduler)];
  const timezone = tz || (utc ? "UTC" : Intl.DateTimeFormat().resolvedOptions().timeZone);
  const timing = pattern ? { cron: pattern, timezone } : { every: `${Math.ceil(Number(every))}ms` };
  const before = await backend.find<Schedule>(path);
  // BullMQ adds a run only once the one before it has started, so runs never pile up.
  const body = { ...timing, no_overlap: true, job: toApiJob(toEntry(name, json, notes)) };
  const after = await backend.request<Schedule>("PUT", path, {}, body);
  const isNew = before?.cron !== after.cron || before.every_ms !== after.every_ms;
  return { next: Date.parse(after.next_runs[0] ?? ""), isNew };
}

export function getScheduler(backend: Backend, id: string): Promise<JobSchedulerJson | undefined> {
  return read(backend, toAcklineName(id));
}

/** The next to run comes first. */
export async function listSchedulers(backend: Backend): Promise<JobSchedulerJson[]> {
  const names: string[] = [];
  for await (const { name } of backend.pages<Schedule>(["schedules"])) names.push(name);
  const all = (await inGroups(names, (name) => read(backend, name))).flatMap((each) => each ?? []);
  return all.sort((a, b) => (a.next ?? 0) - (b.next ?? 0) || a.key.localeCompare(b.key));
}

export async function removeScheduler(backend: Backend, id: string): Promise<boolean> {
  try {
    await backend.request("DELETE", ["schedules", toAcklineName(id)]);
    return true;
  } catch (error) {
    if (hasStatus(error, 404)) return false;
    throw error;
  }
}

async function read(backend: Backend, name: string): Promise<JobSchedulerJson | undefined> {
  const schedule = await backend.find<Schedule>(["schedules", name]);
  if (!schedule) return undefined;
  const { cron, every_ms, next_runs, job = {} } = schedule;
  const notes = readNotes(job.meta);
  const { repeat, ...opts } = notes?.opts ?? {};
  const members = {
    key: notes?.scheduler ?? name,
    name: notes?.name ?? job.type ?? "",
    id: repeat?.jobId,
    pattern: repeat?.pattern ?? cron,
    tz: repeat?.tz,
    every: every_ms,
    next: next_runs[0] && Date.parse(next_runs[0]),
    template: { data: job.payload, opts },
  };
  const given = Object.entries(members).filter(([, value]) => value !== undefined && value !== null);
  return Object.fromEntries(given) as unknown as JobSchedulerJson;
}
