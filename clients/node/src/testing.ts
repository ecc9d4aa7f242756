import { types } from "node:util";
import type { App } from "./app.js";
import { checkCount, checkKnown } from "./checks.js";
import { captureContext } from "./context.js";
import { toFields } from "./fields.js";
import type { FinishedBatch } from "./job.js";
import { type EnqueuedJob, hasOwnId, type SentSignal, toJob } from "./kit/jobs.js";
import { Journal } from "./kit/journal.js";
import { perform, type RunOptions, type RunResult } from "./kit/perform.js";
import type { RedisClient } from "./redis.js";
import { serialize } from "./serialize.js";
import type { AnyJobs, JobTypes, OutputOf, PayloadOf, TypeOf } from "./types.js";

export type { EnqueuedJob, RunOptions, RunResult, SentSignal };

export interface TestKitOptions {
  /** The workers' `max_output`, in bytes. The default is 1 MiB. */
  maxOutput?: number;
}

/** A job, and what lasts from one of its runs to the next. */
interface Task {
  readonly job: EnqueuedJob;
  /** The job at the top of the calls that led to this one, or else the job itself. */
  readonly root: EnqueuedJob;
  readonly journal: Journal;
  readonly entryId: string;
  /** The earliest entry that it stands for. */
  firstEntryId: string;
  /** The batches that wait for it, and the keys that get its outcome. Both include those of the entries it stands for. */
  readonly batches: (string | undefined)[];
  readonly outcomeKeys: string[];
  attempt: number;
  checkpoint: unknown;
  outcome?: string;
}

const MAX_RUNS = 10_000;

/** Records jobs and runs handlers, without Redis or a worker. */
export class TestKit<Jobs extends JobTypes<Jobs> = AnyJobs> {
  /** Give it to `new Queue` in place of a Redis client. Waiting for a job drains the kit. */
  readonly redis: RedisClient = { sendCommand: (args: [string, string, ...unknown[]]) => this.#command(...args) };

  readonly #app: App<Jobs> | undefined;
  readonly #maxOutput: number;
  readonly #newContext = captureContext();
  readonly #waiting: Task[] = [];
  readonly #suspended: Task[] = [];
  readonly #held: Task[] = [];
  readonly #ended: { job: EnqueuedJob; state: string }[] = [];
  readonly #signals: SentSignal[] = [];
  /** By key without its prefix. */
  readonly #outcomes = new Map<string, string>();
  /** The newest job with each id, by its result key, for as long as that id is taken. */
  readonly #holders = new Map<string, Task>();
  /** The result keys whose newest entry was a conflict. A wait for that reads them too. */
  readonly #contested = new Set<string>();
  #entries = 0;

  /** Without an app, the kit only records. */
  constructor(app?: App<Jobs>, options: TestKitOptions = {}) {
    checkKnown(options, ["maxOutput"]);
    this.#app = app;
    this.#maxOutput = checkCount(options.maxOutput ?? 2 ** 20, "maxOutput");
  }

  /** The jobs that have not run yet, oldest first. */
  get enqueued(): EnqueuedJob[] {
    return this.#waiting.map(({ job }) => job);
  }

  /** The signals that no job has received yet, oldest first. */
  get signals(): SentSignal[] {
    return [...this.#signals];
  }

  /**
   * Runs a handler once. Its follow-ups are returned, and not enqueued.
   * If it calls other jobs, they run to their ends and it is resumed. The result is then that of its last run.
   */
  async run<Type extends TypeOf<Jobs>>(
    type: Type,
    payload: PayloadOf<Jobs, Type>,
    options: RunOptions = {},
  ): Promise<RunResult<OutputOf<Jobs, Type>>> {
    checkKnown(options, ["attempt", "maxAttempts", "key", "meta", "checkpoint", "finishedBatch", "signal"]);
    const { maxAttempts, key, meta } = options;
    const raw = this.#app?.declarationOf(type)?.raw && types.isUint8Array(payload);
    const task = this.#toTask(toJob("test", toFields(type, payload, { maxAttempts, key, meta, raw })));
    const childRuns: RunResult[] = [];
    let result = await this.#perform(task, options);
    while (result.state === "suspended") {
      await this.#drain(childRuns, ({ root }) => root === task.job);
      result.awaitedSignals = task.journal.awaitedSignals;
      if (!task.journal.canResume) break;
      result = await this.#perform(task, { ...options, checkpoint: result.checkpoint });
    }
    return result as RunResult<OutputOf<Jobs, Type>>;
  }

  /**
   * Runs all jobs, their children and their follow-ups to their ends, one at a time and without delays. Returns every
   * run. A job that waits for a signal with no timeout stays suspended, until a drain after the signal has been sent.
   */
  async drain(): Promise<RunResult[]> {
    const runs: RunResult[] = [];
    await this.#drain(runs, () => true);
    return runs;
  }

  async #drain(runs: RunResult[], chosen: (task: Task) => boolean): Promise<void> {
    for (let task = this.#next(chosen); task; task = this.#next(chosen)) {
      const finishedBatch = this.#totals(task.job);
      let result: RunResult;
      do {
        if (runs.length === MAX_RUNS) throw new Error(`The jobs have not ended after ${MAX_RUNS} runs`);
        result = await this.#perform(task, { attempt: task.attempt, checkpoint: task.checkpoint, finishedBatch });
        runs.push(result);
        task.checkpoint = result.state === "retrying" ? null : result.checkpoint;
        if (result.state === "retrying") task.attempt++;
      } while (result.state === "retrying" || result.state === "snoozed");
      if (result.state === "suspended") this.#suspended.push(task);
      else if (result.state === "held") this.#held.push(task);
      else this.#end(task, result);
    }
  }

  async #command(command: string, key: string, ...rest: unknown[]): Promise<unknown> {
    const local = key.slice(key.indexOf("{"));
    if (command === "xadd") return this.#append(local.slice(1, -1), rest);
    if (command === "del") return this.#outcomes.delete(local);
    // The errors are worded as Redis's refusals are, since a wait outlasts any other error.
    await this.drain().catch((cause: Error) => {
      throw new Error(`ERR ${cause.message}`, { cause });
    });
    const outcome = this.#outcomes.get(local);
    const tasks = this.#contested.has(local) ? [] : [...this.#suspended, ...this.#held];
    const awaited = tasks.filter((task) => task.outcomeKeys.includes(local));
    const isAwaited = (job: EnqueuedJob) => awaited.some((task) => task.job === job);
    const held = this.#held.find(({ root }) => isAwaited(root))?.job;
    if (!outcome && held) throw new Error(`ERR The job ${held.id} is held, since it has disabled its key`);
    const [signal] = this.#suspended.find(({ job }) => isAwaited(job))?.journal.awaitedSignals ?? [];
    if (!outcome && signal) throw new Error(`ERR The job waits for the signal "${signal}", which has not been sent`);
    if (command === "get") return outcome;
    return outcome ? [["0-1", ["result", outcome]]] : [];
  }

  #append(queue: string, args: unknown[]): string {
    const fields = args.flatMap((name, i): [string, unknown][] => (i % 2 ? [[String(name), args[i + 1]]] : []));
    const job = toJob(queue, fields);
    const { "ackline.signal": name, "ackline.job": jobId } = job.meta;
    if (!name || !jobId) return this.#enqueue(job).entryId;
    this.#signals.push({ queue, jobId, name, payload: job.payload });
    return job.id;
  }

  #enqueue(job: EnqueuedJob, root?: EnqueuedJob): Task {
    const task = this.#toTask(job, root);
    const key = resultKey(job);
    const holder = this.#holders.get(key);
    if (holder && (holder.job.type !== job.type || holder.job.fields.key !== job.fields.key)) {
      this.#refuse(task);
      return task;
    }
    if (job.fields["ackline.debounce"] || job.fields["ackline.replace"]) this.#makeWayFor(task);
    else if (holder) {
      this.#dropDuplicate(task, holder);
      return task;
    }
    this.#contested.delete(key);
    this.#outcomes.delete(key);
    this.#holders.set(key, task);
    this.#waiting.push(task);
    return task;
  }

  #dropDuplicate(task: Task, original: Task): void {
    this.#contested.delete(resultKey(task.job));
    const { outcome } = original;
    if (outcome) for (const key of task.outcomeKeys) this.#outcomes.set(key, outcome);
    original.outcomeKeys.push(...task.outcomeKeys);
    // A callback cannot be waited for by its own batch.
    original.batches.push(...task.batches.filter((batch) => batch !== original.job.fields.after_batch));
  }

  #refuse(task: Task): void {
    const { job, entryId: id } = task;
    const error = `the id ${job.id} is taken by a job of another type or key`;
    this.#contested.add(resultKey(job));
    this.#store(task, outcomeKeys({ ...job, id }), { id, state: "dead", error, attempts: 0 });
  }

  #makeWayFor(task: Task): void {
    const isEarlier = ({ job }: Task) => resultKey(job) === resultKey(task.job);
    const earlier = take(this.#waiting, isEarlier) ?? take(this.#held, isEarlier);
    if (!earlier) return;
    task.firstEntryId = earlier.firstEntryId;
    task.batches.push(...earlier.batches);
    task.outcomeKeys.push(...earlier.outcomeKeys);
  }

  #toTask(job: EnqueuedJob, root = job): Task {
    const journal = new Journal(job, this.#signals, (child) => this.#enqueue(child, root));
    const entryId = hasOwnId(job) ? `${++this.#entries}-0` : job.id;
    const ties = { firstEntryId: entryId, batches: [job.fields.batch], outcomeKeys: outcomeKeys(job) };
    return { job, root, journal, entryId, ...ties, attempt: 1, checkpoint: null };
  }

  #next(chosen: (task: Task) => boolean): Task | undefined {
    const awaitsBatch = ({ queue, fields: { after_batch } }: EnqueuedJob) =>
      after_batch &&
      [...this.#waiting, ...this.#suspended, ...this.#held].some(
        ({ job, batches }) => job.queue === queue && batches.includes(after_batch),
      );
    const awaitsId = (job: EnqueuedJob) => this.#suspended.some((task) => resultKey(task.job) === resultKey(job));
    return (
      take(this.#waiting, (task) => chosen(task) && !awaitsBatch(task.job) && !awaitsId(task.job)) ??
      take(this.#suspended, (task) => chosen(task) && task.journal.canResume)
    );
  }

  #totals({ queue, fields: { after_batch: name } }: EnqueuedJob): FinishedBatch | undefined {
    if (name === undefined) return undefined;
    const members = this.#ended.filter(({ job }) => job.queue === queue && job.fields.batch === name);
    const dead = members.filter(({ state }) => state === "dead").length;
    return { name, succeeded: members.length - dead, dead, cancelled: 0, expired: 0 };
  }

  #end(task: Task, result: RunResult): void {
    const { state, error, followUps } = result;
    const key = resultKey(task.job);
    const isNewest = (this.#holders.get(key) ?? task) === task;
    const keys = task.outcomeKeys.filter((each) => isNewest || each !== key);
    this.#store(task, keys, { state, error, attempts: task.attempt, ...toStoredOutput(result) });
    if (isNewest && (state !== "succeeded" || task.job.fields["ackline.dedup_ttl"] === "0ms"))
      this.#holders.delete(key);
    for (const followUp of followUps) this.#enqueue(followUp);
  }

  #store(task: Task, keys: string[], members: { state: string; [name: string]: unknown }): void {
    const { job, entryId: entry_id, firstEntryId: first_entry_id } = task;
    const named = { id: job.id, entry_id, first_entry_id, type: job.type, key: job.fields.key };
    task.outcome = serialize({ ...named, finished_at: new Date().toISOString(), ...members }, "outcome");
    for (const key of keys) this.#outcomes.set(key, task.outcome);
    this.#ended.push({ job, state: members.state });
  }

  #perform({ job, journal }: Task, options: RunOptions): Promise<RunResult> {
    if (!this.#app) throw new Error("The kit needs an app to run jobs");
    const program = {
      dispatch: this.#app.dispatch,
      declaration: this.#app.declarationOf(job.type),
      context: this.#newContext(),
      maxOutput: this.#maxOutput,
    };
    return perform(program, job, journal, options);
  }
}

function toStoredOutput(result: RunResult): object {
  if (result.outputTruncated) return { output_truncated: true, output_error: result.outputError };
  const { output } = result;
  return Buffer.isBuffer(output) ? { output_base64: output.toString("base64") } : { output };
}

function outcomeKeys(job: EnqueuedJob): string[] {
  const { reply_to } = job.fields;
  return reply_to ? [resultKey(job), `{${job.queue}}:reply:${reply_to}`] : [resultKey(job)];
}

function resultKey({ id, queue }: EnqueuedJob): string {
  return `{${queue}}:result:${id}`;
}

function take(tasks: Task[], matches: (task: Task) => boolean): Task | undefined {
  const index = tasks.findIndex(matches);
  return index === -1 ? undefined : tasks.splice(index, 1)[0];
}
