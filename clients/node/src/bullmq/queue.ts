import { hasStatus } from "../admin/api.js";
import { checkCount, checkSpanOrZero } from "../checks.js";
import { inGroups } from "./backend.js";
import { keyOf, removeJob } from "./deduplication.js";
import { type Notes, readNotes, toEntry, toJson } from "./entry.js";
import { UnsupportedError } from "./errors.js";
import { QueueGetters, toAcklineStates } from "./getters.js";
import { Job } from "./job.js";
import { BASE_OPTIONS, checkJobOptions, checkOptions, checkTemplateOptions } from "./options.js";
import { PriorityWatch } from "./priority.js";
import { Producer } from "./producer.js";
import { type JobRecord, range } from "./records.js";
import { listAll, obliterate, removeListed } from "./removal.js";
import { holdQueue } from "./run.js";
import { checkRepeat, getScheduler, listSchedulers, putScheduler, removeScheduler, toRepeatKey } from "./schedulers.js";
import type * as Types from "./types.js";
import type { Any, JobSchedulerJson, JobsOptions, RepeatOptions } from "./types.js";
import { refuseMembers } from "./unsupported.js";
import { watched } from "./waiting.js";

/** NestJS hands its own options to the queue as well. */
const OF_NESTJS = ["name", "configKey", "processors", "forceDisconnectOnShutdown", "extraOptions"];

export class Queue<Data = Any, Result = Any, Name extends string = string> extends QueueGetters<
  Job<Data, Result, Name>
> {
  jobsOpts: JobsOptions;
  readonly #producer = new Producer(this.backend);
  readonly #priorities = new PriorityWatch(this.name);

  constructor(name: string, opts: Types.QueueOptions = {}) {
    checkOptions(opts, "Queue", [...BASE_OPTIONS, ...OF_NESTJS, "defaultJobOptions", "skipMetasUpdate"], ["streams"]);
    checkJobOptions(opts.defaultJobOptions ?? {});
    super(name, opts, (event) => event === "progress" || event === "ioredis:close");
    this.jobsOpts = opts.defaultJobOptions ?? {};
  }

  get defaultJobOptions(): JobsOptions {
    return { ...this.jobsOpts };
  }

  async add(name: Name, data: Data, opts?: JobsOptions): Promise<Job<Data, Result, Name>> {
    const { repeat, jobId, ...others } = opts ?? {};
    if (!repeat) return this.#prepare(name, data, { opts: this.#withDefaults(opts) })();
    const own = { ...repeat, jobId: jobId ?? repeat.jobId };
    return this.#schedule(toRepeatKey(name, own), own, { name, data, opts: others }, Boolean(repeat.immediately));
  }

  /** If one job is not valid, none is added. */
  async addBulk(jobs: { name: Name; data: Data; opts?: Types.BulkJobOptions }[]): Promise<Job<Data, Result, Name>[]> {
    const prepared = jobs.map(({ name, data, opts }) => this.#prepare(name, data, { opts: this.#withDefaults(opts) }));
    return Promise.all(prepared.map((add) => add()));
  }

  /** Returns the job that it has added at once. If there is none, the result only describes the next run. */
  async upsertJobScheduler(
    id: string,
    repeat: Omit<RepeatOptions, "key">,
    template: { name?: Name; data?: Data; opts?: Types.JobSchedulerTemplateOptions } = {},
  ): Promise<Job<Data, Result, Name>> {
    checkOptions(template, "job scheduler's template", ["name", "data", "opts"]);
    return this.#schedule(id, repeat, template, Boolean(repeat.immediately || repeat.every));
  }

  getJobScheduler(id: string): Promise<JobSchedulerJson<Data> | undefined> {
    return getScheduler(this.backend, id);
  }

  async getJobSchedulers(start = 0, end = -1, asc = false): Promise<JobSchedulerJson<Data>[]> {
    const all = await listSchedulers(this.backend);
    return range(asc ? all : all.reverse(), start, end);
  }

  async getJobSchedulersCount(): Promise<number> {
    return (await listSchedulers(this.backend)).length;
  }

  removeJobScheduler(id: string): Promise<boolean> {
    return removeScheduler(this.backend, id);
  }

  getRepeatableJobs(start?: number, end?: number, asc?: boolean): Promise<Types.RepeatableJob[]> {
    return this.getJobSchedulers(start, end, asc);
  }

  removeRepeatable(name: Name, repeat: RepeatOptions, jobId?: string): Promise<boolean> {
    return removeScheduler(this.backend, toRepeatKey(name, repeat, jobId));
  }

  removeRepeatableByKey(key: string): Promise<boolean> {
    return removeScheduler(this.backend, key);
  }

  async pause(): Promise<void> {
    await this.backend.request("POST", ["pause"]);
    this.emit("paused");
  }

  async resume(): Promise<void> {
    await this.backend.request("POST", ["resume"]);
    this.emit("resumed");
  }

  /** Returns 0 if the job is active, and otherwise 1. */
  async remove(id: string, options: { removeChildren?: boolean } = {}): Promise<number> {
    checkOptions(options, "remove", ["removeChildren"]);
    const record = await this.backend.job(id);
    if (record && (await removeJob(this.backend, record)) === "running") return 0;
    this.emit("removed", id);
    return 1;
  }

  /** Removes the waiting jobs, and with `delayed` those too. */
  async drain(delayed = false): Promise<void> {
    await this.#producer.idle();
    const states = [...toAcklineStates("waiting", false), ...(delayed ? toAcklineStates("delayed", false) : [])];
    await removeListed(this.backend, await listAll(this.backend, states));
  }

  /** Removes up to `limit` jobs of a type that are older than `grace` ms, and returns their ids. 0 is no limit. */
  async clean(grace: number, limit: number, type: Types.JobType = "completed"): Promise<string[]> {
    if (type === "active") throw new UnsupportedError('Queue.clean for the type "active"');
    const latest = Date.now() - checkSpanOrZero(grace, "grace");
    const isPrioritized = type === "prioritized";
    const states = isPrioritized ? toAcklineStates("waiting", false) : toAcklineStates(type, await this.isPaused());
    const listed = await listAll(this.backend, states);
    if (type === "completed" || type === "failed") listed.reverse();
    // Here it matters that BullMQ sets the jobs with a priority apart from the other waiting ones.
    const isOfType = (record: JobRecord) => states[0] !== "waiting" || record.priority < 0 === isPrioritized;
    const isWanted = (record: JobRecord) => timeOf(record) <= latest && isOfType(record);
    const removed = await removeListed(this.backend, listed, isWanted, limit || undefined);
    this.emit("cleaned", removed, type === "waiting" ? "wait" : type);
    return removed;
  }

  async obliterate(options: { force?: boolean; count?: number } = {}): Promise<void> {
    checkOptions(options, "obliterate", ["force"], ["count"]);
    await this.#producer.idle();
    await obliterate(this.backend, Boolean(options.force));
  }

  /** Runs the failed jobs again, or those that had failed by `timestamp`. */
  async retryJobs(options: { state?: Types.FinishedStatus; timestamp?: number; count?: number } = {}): Promise<void> {
    checkOptions(options, "retryJobs", ["state", "timestamp"], ["count"]);
    const { state = "failed", timestamp = Number.POSITIVE_INFINITY } = options;
    if (state !== "failed") throw new UnsupportedError(`Queue.retryJobs for the state "${state}"`);
    const failed = (await listAll(this.backend, ["dead"])).filter(
      (job) => Date.parse(job.finished_at ?? "") <= timestamp,
    );
    const ids = failed.map(({ entry_id }) => entry_id).reverse();
    while (ids.length > 0) await this.backend.request("POST", ["dead", "retry"], {}, { ids: ids.splice(0, 500) });
  }

  async promoteJobs(options: { count?: number } = {}): Promise<void> {
    checkOptions(options, "promoteJobs", [], ["count"]);
    await inGroups(await listAll(this.backend, toAcklineStates("delayed", false)), ({ entry_id }) =>
      this.backend.request("POST", ["jobs", entry_id, "run-now"]).catch((error) => {
        // Its time has come meanwhile.
        if (!hasStatus(error, 404) && !hasStatus(error, 409)) throw error;
      }),
    );
  }

  /** Returns 1 if a job had the id, and otherwise 0. */
  async removeDeduplicationKey(id: string): Promise<number> {
    return Number(await this.backend.send("del", keyOf(this.backend, id)));
  }

  async setGlobalConcurrency(concurrency: number): Promise<void> {
    await this.backend.request("PATCH", ["limits"], {}, { limit: checkCount(concurrency, "concurrency") });
  }

  async removeGlobalConcurrency(): Promise<void> {
    await this.backend.request("PATCH", ["limits"], {}, { limit: null });
  }

  /** Call it in a processor of this queue, and throw a `RateLimitError` next. */
  async rateLimit(milliseconds: number): Promise<void> {
    holdQueue(this.backend, milliseconds, "Queue.rateLimit");
  }

  /** It first finishes adding the jobs that are on their way. */
  override close(): Promise<void> {
    this.closing ??= this.#producer.idle().then(() => this.backend.close());
    return this.closing;
  }

  #withDefaults(opts: JobsOptions | undefined): JobsOptions {
    const merged = { ...this.jobsOpts, ...opts, jobId: opts?.jobId };
    checkJobOptions(merged);
    return merged;
  }

  /** Checks a job, and returns the function that adds it. */
  #prepare(name: Name, data: Data, notes: Notes): () => Promise<Job<Data, Result, Name>> {
    if (this.closing) throw new Error("Connection is closed.");
    const awaited = watched.includes(this.backend.stream) || undefined;
    const fields = toEntry(name, toJson(data), { ...notes, awaited }, { traces: true });
    this.#priorities.note(notes.opts.priority);
    return async () => {
      const { id, entry_id } = await this.#producer.add(fields, notes.opts);
      const job = Job.fromNotes(this, name, data, notes).identify(id, entry_id);
      this.emit("waiting", job);
      return job;
    };
  }

  async #schedule(
    id: string,
    repeat: RepeatOptions,
    { name = id as Name, data = {} as Data, opts }: { name?: Name; data?: Data; opts?: JobsOptions },
    startsNow: boolean,
  ): Promise<Job<Data, Result, Name>> {
    checkRepeat(repeat);
    // A scheduler has times of its own.
    const merged = { ...this.jobsOpts, delay: undefined, ...opts };
    checkTemplateOptions(merged);
    const notes = { opts: { ...merged, repeat }, scheduler: id };
    const { next, isNew } = await putScheduler(this.backend, name, toJson(data), notes);
    if (isNew && startsNow) {
      // Processes that start together may each find the scheduler new.
      const deduplication = { id: `repeat:${id}:${next}` };
      return this.#prepare(name, data, { ...notes, opts: { ...notes.opts, deduplication } })();
    }
    const job = Job.fromNotes(this, name, data, notes).identify(`repeat:${id}:${next}`, undefined);
    job.delay = Math.max(0, next - Date.now());
    return job;
  }
}

/** When a job has finished, or else when it was added. */
function timeOf({ outcome, meta, entry_id }: JobRecord): number {
  return outcome ? Date.parse(outcome.finished_at) : readNotes(meta)?.opts.timestamp || Number.parseInt(entry_id, 10);
}

refuseMembers(
  Queue.prototype,
  "Queue",
  `getPrioritized getPrioritizedCount getCountsPerPriority getWaitingChildren getWaitingChildrenCount getDependencies
  getRanges getMetrics exportPrometheusMetrics getQueueEvents getVersion getMeta isMaxed trimEvents addJobLog
  updateJobProgress setGlobalRateLimit getGlobalRateLimit removeGlobalRateLimit getRateLimitTtl removeRateLimitKey
  getDebounceJobId removeDebounceKey removeDeprecatedPriorityKey removeOrphanedJobs`,
  "repeat jobScheduler metaValues",
);
