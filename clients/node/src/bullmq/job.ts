import { checkSpan } from "../checks.js";
import { fromStored } from "../outcome.js";
import type { QueueBase } from "./base.js";
import { release, removeJob } from "./deduplication.js";
import { type Notes, readNotes } from "./entry.js";
import { UnsupportedError } from "./errors.js";
import { checkOptions, checkPriority, deduplicationOf } from "./options.js";
import { fromAcklinePriority, toAcklinePriority } from "./priority.js";
import type { QueueEvents } from "./queue-events.js";
import { failedReasonOf, type JobRecord, lastProgress, linesOf, POSTPONED, stateOf } from "./records.js";
import type { Any, FinishedStatus, JobProgress, JobState, JobsOptions } from "./types.js";
import { refuseMembers } from "./unsupported.js";
import { waitForJob } from "./waiting.js";

/** @internal What a job can do while its processor runs. */
export interface ActiveRun {
  progress(value: JobProgress): void;
  /** Returns how many lines the log now has. */
  log(line: string): number;
  /** The job runs again at this time, whatever its processor goes on to do. */
  postpone(until: number): void;
  discard(): void;
}

export class Job<Data = Any, Result = Any, Name extends string = string> {
  id?: string;
  name: Name;
  data: Data;
  opts: JobsOptions;
  timestamp: number;
  delay: number;
  priority: number;
  progress: JobProgress = 0;
  returnvalue = null as Result;
  stacktrace: string[] = [];
  failedReason!: string;
  attemptsMade = 0;
  attemptsStarted = 0;
  stalledCounter = 0;
  processedOn?: number;
  finishedOn?: number;
  deduplicationId?: string;
  repeatJobKey?: string;
  token?: string;

  readonly #queue: QueueBase;
  #entryId: string | undefined;
  #run: ActiveRun | undefined;

  /** It adds nothing. Use `queue.add` for that. */
  constructor(queue: QueueBase, name: Name, data: Data, opts: JobsOptions = {}, id?: string) {
    const { backoff } = opts;
    this.#queue = queue;
    this.id = id;
    this.name = name;
    this.data = data;
    this.opts = { attempts: 0, ...opts };
    if (typeof backoff === "number") this.opts.backoff = { type: "fixed", delay: backoff };
    this.timestamp = opts.timestamp || Date.now();
    this.delay = opts.delay || 0;
    this.priority = opts.priority || 0;
    this.deduplicationId = deduplicationOf(opts)?.id;
  }

  static create<Data = Any, Result = Any, Name extends string = string>(
    queue: { add(name: Name, data: Data, opts?: JobsOptions): Promise<Job<Data, Result, Name>> },
    name: Name,
    data: Data,
    opts?: JobsOptions,
  ): Promise<Job<Data, Result, Name>> {
    return queue.add(name, data, opts);
  }

  static async fromId<Data = Any, Result = Any, Name extends string = string>(
    queue: QueueBase,
    id: string,
  ): Promise<Job<Data, Result, Name> | undefined> {
    const record = await queue.backend.job(id);
    return record && Job.fromRecord(queue, record);
  }

  /** @internal */
  static fromNotes(queue: QueueBase, type: string | null, data: unknown, notes: Notes | undefined): Job<Any, Any, Any> {
    const job = new Job(queue, notes?.name ?? type ?? "", data, notes?.opts);
    job.repeatJobKey = notes?.scheduler;
    job.attemptsMade = notes?.attemptsMade ?? 0;
    return job;
  }

  /** @internal */
  static fromRecord(queue: QueueBase, record: JobRecord): Job<Any, Any, Any> {
    const { outcome, payload, payload_base64 } = record;
    const job = Job.fromNotes(queue, record.type, payload, readNotes(record.meta)).identify(record.id, record.entry_id);
    const state = stateOf(record);
    job.recall(record);
    if (state === "active") job.attemptsStarted++;
    const setback = record.history.at(-1);
    if (state !== "delayed") job.delay = 0;
    else if (setback && record.due_at) job.delay = Date.parse(record.due_at) - Date.parse(setback.at);
    if (!outcome) job.#notePriority(record.priority);
    if (payload === undefined && (outcome?.state === "succeeded" || payload_base64 !== undefined)) {
      const read = () => JSON.parse(Buffer.from(payload_base64 ?? "", "base64").toString());
      readLazily(job, "data", payload_base64 === undefined ? () => noLongerKept(record.id) : read);
    }
    if (!outcome) return job;
    job.finishedOn = Date.parse(outcome.finished_at);
    job.processedOn = job.finishedOn - (outcome.duration_ms ?? 0);
    if (state === "failed") job.failedReason = failedReasonOf(outcome);
    else if (outcome.output_truncated) readLazily(job, "returnvalue", () => fromStored(outcome).output);
    else job.returnvalue = fromStored(outcome).output;
    return job;
  }

  /** @internal */
  identify(id: string, entryId: string | undefined): this {
    this.id = id;
    this.#entryId = entryId;
    if (entryId && !this.opts.timestamp) this.timestamp = Number.parseInt(entryId, 10);
    return this;
  }

  /** @internal Takes over what earlier runs have left. */
  recall(record: JobRecord): void {
    this.progress = lastProgress(record) as JobProgress;
    const notes = readNotes(record.meta);
    const failures = linesOf(record, "error");
    const successes = record.state === "succeeded" ? 1 : 0;
    // Ackline's own count starts again when a dead job is retried.
    this.attemptsMade = (notes?.attemptsMade ?? 0) + Math.max(record.attempts, notes ? failures.length + successes : 0);
    this.attemptsStarted = this.attemptsMade + linesOf(record, "debug").filter((line) => line === POSTPONED).length;
    if (record.attempts > successes) this.failedReason = failures.at(-1) as string;
    for (const { kind, error } of record.history) if (kind === "failed") this.addTrace(error);
  }

  /** It may have been changed since the job was added. */
  #notePriority(level: number): void {
    if (level !== toAcklinePriority(this.priority)) this.priority = fromAcklinePriority(level);
  }

  /** @internal */
  addTrace(trace: string): void {
    const limit = this.opts.stackTraceLimit ?? Number.POSITIVE_INFINITY;
    this.stacktrace = limit === 0 ? [] : [...this.stacktrace, trace].slice(-limit);
  }

  /** @internal */
  attach(run: ActiveRun | undefined): void {
    this.#run = run;
  }

  get queueName(): string {
    return this.#queue.name;
  }

  get queueQualifiedName(): string {
    return this.#queue.qualifiedName;
  }

  get prefix(): string {
    return this.#queue.opts.prefix as string;
  }

  toJSON(): Record<string, Any> {
    return { ...this };
  }

  /** At most 4 KiB of JSON. */
  async updateProgress(progress: JobProgress): Promise<void> {
    this.#active("updateProgress").progress(progress);
    this.progress = progress;
    this.#queue.emit("progress", this, progress);
  }

  /** Returns how many lines the log now has. */
  async log(line: string): Promise<number> {
    return this.#active("log").log(line);
  }

  /** The job runs again at that time, and uses no attempt. Throw a `DelayedError` next. */
  async moveToDelayed(timestamp: number, _token?: string): Promise<void> {
    this.#active("moveToDelayed").postpone(timestamp);
    this.delay = Math.max(0, timestamp - Date.now());
  }

  /** The job runs again, and uses no attempt. Throw a `WaitingError` next. */
  async moveToWait(_token?: string): Promise<void> {
    this.#active("moveToWait").postpone(0);
  }

  /** If this attempt fails, there is no other. */
  discard(): void {
    this.#active("discard").discard();
  }

  async getState(): Promise<JobState | "unknown"> {
    return stateOf(await this.#read());
  }

  async isCompleted(): Promise<boolean> {
    return (await this.getState()) === "completed";
  }

  async isFailed(): Promise<boolean> {
    return (await this.getState()) === "failed";
  }

  async isDelayed(): Promise<boolean> {
    return (await this.getState()) === "delayed";
  }

  async isActive(): Promise<boolean> {
    return (await this.getState()) === "active";
  }

  async isWaiting(): Promise<boolean> {
    return (await this.getState()) === "waiting";
  }

  /** Ackline has no flows. */
  async isWaitingChildren(): Promise<boolean> {
    return false;
  }

  async remove(options: { removeChildren?: boolean } = {}): Promise<void> {
    checkOptions(options, "remove", ["removeChildren"]);
    const record = await this.#read();
    if (record && (await removeJob(this.#queue.backend, record)) === "running") {
      throw new Error(`Job ${this.id} could not be removed because it is locked by another worker`);
    }
    this.#queue.emit("removed", this);
  }

  /** Runs a failed job again. It keeps its `attemptsMade`, and so gets at least one more. */
  async retry(state: FinishedStatus = "failed", options: object = {}): Promise<void> {
    if (state !== "failed") throw new UnsupportedError(`Job.retry("${state}")`);
    checkOptions(options, "retry", []);
    const { entry_id } = await this.#readIn("failed");
    type Affected = { count: number; skipped: { reason: string }[] };
    const result = await this.#queue.backend.request<Affected>("POST", ["dead", "retry"], {}, { ids: [entry_id] });
    if (result.count === 0) throw new Error(`Job ${this.id} was not retried: ${result.skipped[0]?.reason}`);
    Object.assign(this, { failedReason: null, finishedOn: null, processedOn: null });
  }

  async promote(): Promise<void> {
    const { entry_id } = await this.#readIn("delayed");
    await this.#queue.backend.request("POST", ["jobs", entry_id, "run-now"]);
    this.delay = 0;
  }

  async changePriority(options: { priority?: number }): Promise<void> {
    checkOptions(options, "changePriority", ["priority"]);
    const { priority = 0 } = options;
    checkPriority(priority);
    const path = ["jobs", (await this.#readIn()).entry_id, "priority"];
    await this.#queue.backend.request("PUT", path, {}, { priority: toAcklinePriority(priority) });
    this.priority = priority;
  }

  async removeDeduplicationKey(): Promise<boolean> {
    if (!this.deduplicationId || !this.#entryId) return false;
    return release(this.#queue.backend, this.deduplicationId, this.#entryId);
  }

  /** Resolves with what the processor has returned, and rejects if the job fails, is removed, or takes `ttl` ms. */
  async waitUntilFinished(_queueEvents: QueueEvents, ttl?: number): Promise<Result> {
    const entryId = this.#entryId ?? (await this.#readIn()).entry_id;
    const stopping = new AbortController();
    let timer: NodeJS.Timeout | undefined;
    try {
      return (await new Promise<unknown>((resolve, reject) => {
        const late = `Job wait ${this.name} timed out before finishing, no finish notification arrived after ${ttl}ms`;
        const timeOut = () => reject(new Error(`${late} (id=${this.id})`));
        if (ttl) timer = setTimeout(timeOut, Math.min(checkSpan(ttl, "ttl"), 2 ** 31 - 1));
        waitForJob(this.#queue.backend, this.id as string, entryId, stopping.signal).then(resolve, reject);
      })) as Result;
    } finally {
      clearTimeout(timer);
      stopping.abort();
    }
  }

  #active(method: string): ActiveRun {
    if (this.#run) return this.#run;
    throw new UnsupportedError(`Job.${method} outside the job's running processor`);
  }

  #read(): Promise<JobRecord | undefined> {
    return this.#queue.backend.job(this.id, this.#entryId);
  }

  async #readIn(state?: JobState): Promise<JobRecord> {
    const record = await this.#read();
    if (!record) throw new Error(`Missing key for job ${this.id}`);
    if (state && stateOf(record) !== state) throw new Error(`Job ${this.id} is not in the ${state} state`);
    return record;
  }
}

/** For a member that may throw. It is not enumerable, so that the job can still be listed and logged. */
function readLazily(job: Job, name: "data" | "returnvalue", get: () => unknown): void {
  Object.defineProperty(job, name, { get, enumerable: false });
}

function noLongerKept(id: string): never {
  throw new Error(`The data of the completed job ${id} is no longer kept, since its queue has reached max_history`);
}

refuseMembers(
  Job.prototype,
  "Job",
  `updateData changeDelay clearLogs extendLock moveToCompleted moveToFailed moveToWaitingChildren asJSON asJSONSandbox
  getChildrenValues getFailedChildrenValues getIgnoredChildrenFailures getDependencies getDependenciesCount
  removeChildDependency removeUnprocessedChildren addJob`,
);
refuseMembers(Job, "Job", "createBulk fromJSON optsFromJSON optsAsJSON addJobLog");
