import type { JobState as AcklineState } from "../admin/records.js";
import { inGroups } from "./backend.js";
import { QueueBase } from "./base.js";
import { holderOf } from "./deduplication.js";
import { readNotes } from "./entry.js";
import { UnsupportedError } from "./errors.js";
import { Job } from "./job.js";
import { linesOf, range, type Summary, stateOf } from "./records.js";
import type { JobState, JobType, QueueOptions } from "./types.js";

const ALL: JobType[] = [
  "active",
  "completed",
  "delayed",
  "failed",
  "paused",
  "prioritized",
  "waiting",
  "waiting-children",
];

/** @internal Jobs with a priority count as `waiting`. While the queue is paused, those are all `paused`. */
export function toAcklineStates(type: JobType, isPaused: boolean): AcklineState[] {
  switch (type) {
    case "wait":
    case "waiting":
    case "paused":
      return isPaused === (type === "paused") ? ["waiting", "held", "suspended"] : [];
    case "active":
      return ["running"];
    case "delayed":
      return ["scheduled", "retrying"];
    case "completed":
      return ["succeeded"];
    case "failed":
      return ["dead"];
    case "prioritized":
    case "waiting-children":
      return [];
    default:
      throw new UnsupportedError(`The job type "${type}"`);
  }
}

/** The methods of a `Queue` that only read. */
export class QueueGetters<Found extends Job = Job> extends QueueBase<QueueOptions> {
  async getJob(id: string): Promise<Found | undefined> {
    return (await Job.fromId(this, id)) as Found | undefined;
  }

  async getJobState(id: string): Promise<JobState | "unknown"> {
    return stateOf(await this.backend.job(id));
  }

  /** `start` and `end` apply to each type. The newest come first, unless `asc` is set. */
  async getJobs(types?: JobType[] | JobType, start = 0, end = -1, asc = false): Promise<Found[]> {
    const { paused } = await this.backend.queue();
    const listed = new Map<string, Summary>();
    for (const type of expand([types ?? []].flat())) {
      const some = await this.#list(toAcklineStates(type, paused), asc, start < 0 || end < 0 ? undefined : end + 1);
      for (const summary of range(some, start, end)) listed.set(summary.entry_id, summary);
    }
    const records = await inGroups([...listed.values()], ({ id, entry_id }) => this.backend.job(id, entry_id));
    return records.flatMap((record) => (record ? [Job.fromRecord(this, record) as Found] : []));
  }

  getWaiting(start = 0, end = -1): Promise<Found[]> {
    return this.getJobs("waiting", start, end, true);
  }

  getActive(start = 0, end = -1): Promise<Found[]> {
    return this.getJobs("active", start, end, true);
  }

  getDelayed(start = 0, end = -1): Promise<Found[]> {
    return this.getJobs("delayed", start, end, true);
  }

  getCompleted(start = 0, end = -1): Promise<Found[]> {
    return this.getJobs("completed", start, end);
  }

  getFailed(start = 0, end = -1): Promise<Found[]> {
    return this.getJobs("failed", start, end);
  }

  /** Counting `completed` jobs goes through them all, so name the types that you need. */
  async getJobCounts(...types: JobType[]): Promise<Record<string, number>> {
    const { paused, counts } = await this.backend.queue();
    const result: Record<string, number> = {};
    for (const type of expand(types)) {
      let count = 0;
      for (const state of toAcklineStates(type, paused)) {
        if (state === "succeeded") for await (const _ of this.backend.list(state)) count++;
        else count += counts[state as keyof typeof counts];
      }
      result[type] = count;
    }
    return result;
  }

  async getJobCountByTypes(...types: JobType[]): Promise<number> {
    return Object.values(await this.getJobCounts(...types)).reduce((sum, count) => sum + count, 0);
  }

  /** How many jobs are waiting or delayed. */
  count(): Promise<number> {
    return this.getJobCountByTypes("waiting", "delayed");
  }

  getWaitingCount(): Promise<number> {
    return this.getJobCountByTypes("waiting");
  }

  getActiveCount(): Promise<number> {
    return this.getJobCountByTypes("active");
  }

  getDelayedCount(): Promise<number> {
    return this.getJobCountByTypes("delayed");
  }

  getCompletedCount(): Promise<number> {
    return this.getJobCountByTypes("completed");
  }

  getFailedCount(): Promise<number> {
    return this.getJobCountByTypes("failed");
  }

  /** A running job's lines take up to a heartbeat to arrive. */
  async getJobLogs(id: string, start = 0, end = -1, asc = true): Promise<{ logs: string[]; count: number }> {
    const record = await this.backend.job(id);
    const lines = record ? linesOf(record, "info").slice(-(readNotes(record.meta)?.opts.keepLogs ?? 0)) : [];
    return { logs: range(asc ? lines : lines.reverse(), start, end), count: lines.length };
  }

  getDeduplicationJobId(id: string): Promise<string | null> {
    return holderOf(this.backend, id);
  }

  async getGlobalConcurrency(): Promise<number | null> {
    return (await this.backend.queue()).limits.limit ?? null;
  }

  /** Each has the queue's `name`, and the worker's name in Ackline as its `id`. */
  async getWorkers(): Promise<Record<string, string>[]> {
    const { items } = await this.backend.request<{ items: { name: string }[] }>("GET", ["workers"]);
    return items.map(({ name }) => ({ id: name, name: this.name }));
  }

  async getWorkersCount(): Promise<number> {
    return (await this.getWorkers()).length;
  }

  async isPaused(): Promise<boolean> {
    return (await this.backend.queue()).paused;
  }

  /** Ackline lists finished jobs from the newest, and others from the next to run. It stops early where it can. */
  async #list(states: AcklineState[], asc: boolean, needed = Number.POSITIVE_INFINITY): Promise<Summary[]> {
    const isReversed = asc === (states[0] === "succeeded" || states[0] === "dead");
    const all: Summary[] = [];
    for (const state of states) {
      let count = 0;
      for await (const summary of this.backend.list(state)) {
        all.push(summary);
        if (!isReversed && ++count >= needed) break;
      }
    }
    if (states[0] === "scheduled") all.sort((a, b) => Date.parse(a.due_at ?? "") - Date.parse(b.due_at ?? ""));
    return isReversed ? all.reverse() : all;
  }
}

function expand(types: JobType[]): JobType[] {
  if (types.length === 0) return ALL;
  return [...new Set<JobType>(types.includes("waiting") ? [...types, "paused"] : types)];
}
