import { checkFlag, checkKnown, checkName, checkSpan, checkText } from "../checks.js";
import { type RedisSource, toEnvironment } from "../connect/environment.js";
import { toApiJob, toFields } from "../fields.js";
import { parse } from "../json.js";
import type { NewJob } from "../queue.js";
import { Api, remoteEndpoint } from "./api.js";
import { privateEndpoint } from "./private-api.js";
import type { Counts, JobInfo, JobState, JobSummary, KeyInfo, QueueInfo, ScheduleInfo } from "./records.js";
import { toRecord } from "./records.js";

export interface AdminOptions {
  /** The workers' `prefix` setting. The default is the variable `ACKLINE_PREFIX`, or else `ackline`. */
  prefix?: string;
}

export interface JobFilter {
  type?: string;
  key?: string;
}

export interface JobSearch extends JobFilter {
  /** A text in the payload, the id, the tags or an error, in any letter case. */
  search?: string;
  tag?: string;
  /** Only jobs that were added, failed or ended since then. */
  since?: Date;
  /** Only jobs that were added by then. */
  until?: Date;
}

/** With a `key`, the call is about that key alone, and not the whole queue. */
export interface KeyOption {
  key?: string;
}

/** `null` removes a limit. A key has only `perKey`, `rate` and `burst`. */
export interface Limits {
  limit?: number | null;
  perKey?: number | null;
  /** Such as `10/s`. */
  rate?: string | null;
  burst?: number | null;
}

/** It has either `cron` or `every`, which is in milliseconds. */
export interface ScheduleOptions {
  cron?: string;
  timezone?: string;
  every?: number;
  /** Skip a run while the previous job is unfinished. */
  noOverlap?: boolean;
}

/** Looks at jobs, queues, keys and schedules, and acts on them. A refusal is an `AdminError`. */
export class Admin {
  #api: Api;

  /** It starts the `ackline` binary when it is first used. Without `redis`, it reads the worker's variables. */
  constructor(redis?: RedisSource, options: AdminOptions = {}) {
    checkKnown(options, ["prefix"]);
    this.#api = new Api(privateEndpoint(toEnvironment(redis, options.prefix)), parse);
  }

  /** One that calls the HTTP API of `ackline serve`, and needs neither Redis nor the binary. */
  static fromUrl(url: string, token: string): Admin {
    const admin = new Admin();
    admin.#api = new Api(remoteEndpoint(url, token), parse);
    return admin;
  }

  /** Stops the binary, which otherwise ends with this process. A later call starts it again. */
  close(): Promise<void> {
    return this.#api.endpoint.close();
  }

  /** A job in any state, or `null` if there is none with that id. */
  async job(queue: string, id: string): Promise<JobInfo | null> {
    return toRecord((await this.#api.find([queue, "jobs", id])) ?? null);
  }

  /** Goes through the jobs that match every filter, a page at a time. Without a state, it looks in all of them. */
  jobs(queue: string, filter?: JobSearch): AsyncGenerator<JobSummary>;
  jobs(queue: string, state: JobState | "finished" | "all", filter?: JobSearch): AsyncGenerator<JobSummary>;
  jobs(queue: string, state: string | JobSearch = "all", filter?: JobSearch): AsyncGenerator<JobSummary> {
    if (typeof state === "object" && filter === undefined) return this.jobs(queue, "all", state);
    return this.#pages([queue, "jobs"], {
      state: checkName(state, "state"),
      ...toQuery(filter === undefined ? {} : filter),
    });
  }

  /** Cancels an unfinished job. One that is running is `stopping`, and can still succeed. */
  async cancel(queue: string, id: string): Promise<"cancelled" | "stopping"> {
    return (await this.#api.request<{ result: "cancelled" | "stopping" }>("POST", [queue, "jobs", id, "cancel"]))
      .result;
  }

  /** Runs a dead job again with fresh attempts, or a scheduled or retrying one now. */
  async retry(queue: string, id: string): Promise<void> {
    await this.#api.request("POST", [queue, "jobs", id, "retry"]);
  }

  /** Retries all the dead jobs that match, and returns how many were retried. */
  async retryDead(queue: string, filter: JobFilter = {}): Promise<number> {
    const body = { all: true, ...checkFilter(filter, ["type", "key"]) };
    return (await this.#api.request<{ count: number }>("POST", [queue, "dead", "retry"], {}, body)).count;
  }

  /** Deletes a job that is not running, with its outcome. */
  async delete(queue: string, id: string): Promise<void> {
    await this.#api.request("DELETE", [queue, "jobs", id]);
  }

  async setPriority(queue: string, id: string, priority: number): Promise<void> {
    await this.#api.request("PUT", [queue, "jobs", id, "priority"], {}, { priority });
  }

  /** The queues that a worker or `serve` has seen. */
  async queues(): Promise<QueueInfo[]> {
    return toRecord((await this.#api.request<{ items: unknown[] }>("GET", [])).items);
  }

  async queue(queue: string): Promise<QueueInfo> {
    return toRecord(await this.#api.request("GET", [queue]));
  }

  async counts(queue: string): Promise<Counts> {
    return (await this.queue(queue)).counts;
  }

  async pause(queue: string, options: KeyOption = {}): Promise<void> {
    await this.#api.request("POST", [...pathOf(queue, options), "pause"]);
  }

  /** Ends a pause, and whatever else holds the jobs. */
  async resume(queue: string, options: KeyOption = {}): Promise<void> {
    await this.#api.request("POST", [...pathOf(queue, options), "resume"]);
  }

  /** Starts no more jobs of one type. The queue's other jobs go on. */
  async pauseType(queue: string, type: string): Promise<void> {
    await this.#api.request("POST", [queue, "types", checkName(type, "type"), "pause"]);
  }

  /** Ends the pause of a type, and puts its jobs at the end of the queue. */
  async resumeType(queue: string, type: string): Promise<void> {
    await this.#api.request("POST", [queue, "types", checkName(type, "type"), "resume"]);
  }

  /** Cancels the unfinished jobs, apart from those that are running, and returns how many. */
  async clear(queue: string, options: KeyOption = {}): Promise<number> {
    const path = [...pathOf(queue, options), "clear"];
    return (await this.#api.request<{ cancelled: number }>("POST", path, { confirm: options.key ?? queue })).cancelled;
  }

  /** Overrides the limits of the config file. */
  async setLimits(queue: string, limits: Limits, options: KeyOption = {}): Promise<void> {
    checkKnown(limits, ["limit", "perKey", "rate", "burst"]);
    for (const [name, value] of Object.entries(limits)) {
      // JSON would turn it into null, which removes the limit.
      if (typeof value === "number" && !Number.isFinite(value)) throw new RangeError(`${name} must be finite, or null`);
    }
    const { perKey, ...others } = limits;
    await this.#api.request("PATCH", [...pathOf(queue, options), "limits"], {}, { ...others, per_key: perKey });
  }

  /** Goes back to the limits of the config file. */
  async resetLimits(queue: string, options: KeyOption = {}): Promise<void> {
    await this.#api.request("DELETE", [...pathOf(queue, options), "limits"]);
  }

  async key(queue: string, key: string): Promise<KeyInfo> {
    return toRecord(await this.#api.request("GET", [queue, "keys", key]));
  }

  /** Goes through the busiest keys, and those that are paused, disabled or overridden. */
  keys(queue: string): AsyncGenerator<KeyInfo> {
    return this.#pages([queue, "keys"]);
  }

  schedules(queue: string): AsyncGenerator<ScheduleInfo> {
    return this.#pages([queue, "schedules"]);
  }

  /** Creates or replaces a schedule. */
  async setSchedule(queue: string, name: string, job: NewJob, options: ScheduleOptions): Promise<ScheduleInfo> {
    checkKnown(options, ["cron", "timezone", "every", "noOverlap"]);
    const { type, payload, ...jobOptions } = job;
    const body = {
      cron: options.cron,
      timezone: options.timezone,
      every: options.every === undefined ? undefined : `${checkSpan(options.every, "every")}ms`,
      no_overlap: checkFlag(options.noOverlap ?? false, "noOverlap"),
      job: toApiJob(toFields(type, payload, jobOptions)),
    };
    return toRecord(await this.#api.request("PUT", [queue, "schedules", name], {}, body));
  }

  /** The jobs that it has added stay. */
  async removeSchedule(queue: string, name: string): Promise<void> {
    await this.#api.request("DELETE", [queue, "schedules", name]);
  }

  async pauseSchedule(queue: string, name: string): Promise<void> {
    await this.#api.request("POST", [queue, "schedules", name, "pause"]);
  }

  async resumeSchedule(queue: string, name: string): Promise<void> {
    await this.#api.request("POST", [queue, "schedules", name, "resume"]);
  }

  async *#pages<Item>(path: string[], query?: Record<string, string>): AsyncGenerator<Item> {
    for await (const item of this.#api.pages(path, query)) yield toRecord<Item>(item);
  }
}

/** A member that is there but `undefined` is refused, since a missing tenant must not come to mean every tenant. */
function checkFilter(filter: JobFilter, known: string[]): Record<string, string> {
  checkKnown(filter, known);
  return Object.fromEntries(Object.entries(filter).map(([name, value]) => [name, checkName(value, name)]));
}

function toQuery(filter: JobSearch): Record<string, string> {
  checkKnown(filter, ["type", "key", "search", "tag", "since", "until"]);
  return Object.fromEntries(Object.entries(filter).map(([name, value]) => [name, toParameter(name, value)]));
}

function toParameter(name: string, value: unknown): string {
  if (name === "search") return checkText(value, name);
  if (name !== "since" && name !== "until") return checkName(value, name);
  if (value instanceof Date && !Number.isNaN(value.getTime())) return value.toISOString();
  throw new TypeError(`${name} must be a valid Date`);
}

function pathOf(queue: string, options: KeyOption): string[] {
  const { key } = checkFilter(options, ["key"]);
  return key === undefined ? [queue] : [queue, "keys", key];
}
