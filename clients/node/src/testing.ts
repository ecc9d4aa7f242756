import { resolve } from "node:path";
import { types } from "node:util";
import type { App } from "./app.js";
import { checkCount, checkKnown } from "./checks.js";
import { captureContext } from "./context.js";
import { toFields } from "./fields.js";
import { Execution, type RunOptions } from "./kit/execution.js";
import { type EnqueuedJob, toJob } from "./kit/jobs.js";
import { Queues, type Task } from "./kit/queues.js";
import type { RunResult } from "./kit/results.js";
import { type Host, type Progress, Runner } from "./kit/runner.js";
import { type SentSignal, Signals } from "./kit/signals.js";
import { RECORD, type Recorder } from "./outbox.js";
import type { RedisClient } from "./redis.js";
import type { AnyJobs, JobTypes, OutputOf, PayloadOf, TypeOf } from "./types.js";

export type { EnqueuedJob, RunOptions, RunResult, SentSignal };

export interface TestKitOptions {
  /** The workers' `max_output`, in bytes. The default is 1 MiB. */
  maxOutput?: number;
  /**
   * Crashes each workflow's worker once, at this one of the points before and after a run opens its journal or
   * writes to it.
   * They count from 1.
   */
  crashAt?: number;
}

const MAX_RUNS = 10_000;

/** Records jobs and runs handlers, without Redis or a worker. Workflows need the `ackline` binary. */
export class TestKit<Jobs extends JobTypes<Jobs> = AnyJobs> {
  /** Give it to `new Queue` in place of a Redis client. Waiting for a job drains the kit. */
  readonly redis: RedisClient = {
    sendCommand: (args: [string, string, ...unknown[]]) => this.#command(...args),
    [RECORD]: (queue, fields) => void this.#queues.enqueue(toJob(queue, fields)),
  } as Recorder;

  readonly #app: App<Jobs> | undefined;
  readonly #maxOutput: number;
  readonly #crashAt: number | undefined;
  readonly #newContext = captureContext();
  readonly #queues = new Queues();
  readonly #running = new Set<Task>();
  readonly #signals = new Signals();

  /** Without an app, the kit only records. */
  constructor(app?: App<Jobs>, options: TestKitOptions = {}) {
    checkKnown(options, ["maxOutput", "crashAt"]);
    this.#app = app;
    this.#maxOutput = checkCount(options.maxOutput ?? 2 ** 20, "maxOutput");
    this.#crashAt = options.crashAt === undefined ? undefined : checkCount(options.crashAt, "crashAt");
  }

  /** The jobs that have not run yet, oldest first. */
  get enqueued(): EnqueuedJob[] {
    return this.#queues.waiting.map(({ job }) => job);
  }

  /** The signals that no job has received yet, oldest first. */
  get signals(): SentSignal[] {
    return this.#signals.list;
  }

  /**
   * Runs a handler once. Its follow-ups are returned, and not enqueued.
   * A workflow is resumed after each sleep and each call. The result is then that of its last run.
   */
  async run<Type extends TypeOf<Jobs>>(
    type: Type,
    payload: PayloadOf<Jobs, Type>,
    options: RunOptions = {},
  ): Promise<RunResult<OutputOf<Jobs, Type>>> {
    checkKnown(options, ["attempt", "maxAttempts", "key", "meta", "checkpoint", "finishedBatch", "signal"]);
    const { maxAttempts, key, meta } = options;
    const raw = this.#app?.declarationOf(type)?.raw && types.isUint8Array(payload);
    const job = toJob("test", toFields(type, payload, { maxAttempts, key, meta, raw }));
    const execution = new Execution(this.#host(), job, options);
    const { runs, state, error } = await execution.advance().finally(() => execution.runner.close());
    const last = runs.filter(({ id }) => id === job.id).at(-1) as RunResult<OutputOf<Jobs, Type>>;
    // A suspended workflow can end without another run.
    return last.state === state ? last : Object.assign(last, { state, error: error ?? undefined });
  }

  /**
   * Runs all jobs, their children and their follow-ups to their ends, one at a time, by priority and without delays.
   * Returns every run. A job that waits for a signal with no timeout stays suspended, until a drain after the signal
   * has been sent.
   */
  async drain(): Promise<RunResult[]> {
    const runs: RunResult[] = [];
    const budget = { left: MAX_RUNS };
    for (let task = this.#queues.next(); task; task = this.#queues.next()) await this.#finish(task, runs, budget);
    return runs;
  }

  /** Cancels a job that has not started, is suspended or is held. Returns the runs of a workflow's clean-up. */
  async cancel(queue: string, id: string): Promise<RunResult[]> {
    const task = this.#queues.remove(queue, id);
    if (!task) throw new Error(`The queue ${queue} has no job ${id} that is waiting, suspended or held`);
    const runs: RunResult[] = [];
    const runner = task.execution?.runner;
    if (runner?.isWorkflow) await this.#finish(task, runs, { left: MAX_RUNS }, () => runner.command({ op: "cancel" }));
    else this.#queues.settle(task, { state: "cancelled", end: { attempts: 0 }, runs });
    return runs;
  }

  /**
   * Checks the app against a journal that `ackline job export` has written, and rejects if the handler takes another
   * path. No step and no child runs.
   */
  async replay(path: string): Promise<void> {
    const runner = new Runner(this.#host());
    const { error } = await runner.command({ op: "replay", path: resolve(path) }).finally(() => runner.close());
    if (error) throw new Error(`The replay of ${path} has failed: ${error}`);
  }

  /** Drops the workflows that have not ended. Each has a process, which otherwise lasts as long as Node does. */
  close(): void {
    const tasks = [...this.#running, ...this.#queues.removeStarted()];
    for (const { execution } of tasks) execution?.runner.close();
  }

  /** Takes a job through its retries and snoozes, and adds its runs to the list. */
  async #finish(
    task: Task,
    runs: RunResult[],
    budget: { left: number },
    begin?: () => Promise<Progress>,
  ): Promise<void> {
    task.execution ??= new Execution(this.#host(), task.job, { finishedBatch: this.#queues.totals(task.job) });
    const { execution } = task;
    let progress: Progress | undefined;
    this.#running.add(task);
    try {
      while (!progress || progress.state === "retrying" || progress.state === "snoozed") {
        if (budget.left-- === 0) throw new Error(`The jobs have not ended after ${MAX_RUNS} runs`);
        progress = await (begin && !progress ? begin() : execution.advance());
        for (const run of progress.runs) runs.push(run);
      }
    } catch (error) {
      execution.runner.close();
      throw error;
    } finally {
      this.#running.delete(task);
    }
    this.#queues.settle(task, progress);
  }

  async #command(command: string, key: string, ...rest: unknown[]): Promise<unknown> {
    const local = key.slice(key.indexOf("{"));
    if (command === "xadd") return this.#append(local.slice(1, -1), rest);
    if (command === "del") return this.#queues.deleteOutcome(local);
    // The errors are worded as Redis's refusals are, since a wait outlasts any other error.
    await this.drain().catch((cause: Error) => {
      throw new Error(`ERR ${cause.message}`, { cause });
    });
    const outcome = this.#queues.outcome(local);
    if (command === "get") return outcome;
    return outcome ? [["0-1", ["result", outcome]]] : [];
  }

  #append(queue: string, args: unknown[]): string {
    const fields = args.flatMap((name, i): [string, unknown][] => (i % 2 ? [[String(name), args[i + 1]]] : []));
    const job = toJob(queue, fields);
    if (!job.meta["ackline.signal"]) return this.#queues.enqueue(job).entryId;
    this.#signals.add(queue, Object.fromEntries(fields) as Record<string, string>);
    for (const { execution } of [...this.#running, ...this.#queues.suspended]) execution?.runner.deliverSignals();
    return job.id;
  }

  #host(): Host {
    const app = this.#app;
    if (!app) throw new Error("The kit needs an app to run jobs");
    return {
      dispatch: app.dispatch,
      hello: { ...app.hello(), max_output: this.#maxOutput, crash_at: this.#crashAt },
      maxOutput: this.#maxOutput,
      signals: this.#signals,
      declarationOf: (type) => app.declarationOf(type),
      newContext: this.#newContext,
      onChildEnded: (child, outcome, followUps) => this.#queues.endChild(child, outcome, followUps),
    };
  }
}
