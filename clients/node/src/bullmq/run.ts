// One call of a processor, and what it means for the job.

import { AsyncLocalStorage } from "node:async_hooks";
import { checkDelay, checkSpanOrZero } from "../checks.js";
import { fit, fitsInLine, toError } from "../messages.js";
import { checkSize } from "../serialize.js";
import { traceRun } from "../telemetry/index.js";
import { isError, toText } from "../trace.js";
import type { Backend } from "./backend.js";
import { retryDelay } from "./backoff.js";
import { type Notes, readNotes } from "./entry.js";
import { DelayedError, isA, RateLimitError, UnrecoverableError, UnsupportedError, WaitingError } from "./errors.js";
import { type ActiveRun, Job } from "./job.js";
import { toKeep } from "./options.js";
import { linesOf, POSTPONED, PROGRESS } from "./records.js";
import type { Delivery } from "./slot.js";
import type { JobProgress, Processor } from "./types.js";
import type { Worker } from "./worker.js";

/** How a run has ended. `json` is the return value as it is stored. */
export type Ending = { value: unknown; json: string } | { error: Error } | { postponed: true };

/** Without `rateLimit`, a `RateLimitError` holds the queue for this long. */
const DEFAULT_HOLD = 1000;

const current = new AsyncLocalStorage<Run>();

/** Ackline holds a queue when a job is snoozed. So this only notes for how long, until the processor throws. */
export function holdQueue(backend: Backend, milliseconds: number, method: string): void {
  const run = current.getStore();
  if (run?.stream !== backend.stream) throw new UnsupportedError(`${method} outside a processor of that queue`);
  run.holdUntil = Date.now() + checkSpanOrZero(milliseconds, "The rate limit's time");
}

export class Run implements ActiveRun {
  readonly job: Job;
  readonly notes: Notes | undefined;
  readonly entryId: string;
  readonly stream: string;
  readonly controller = new AbortController();
  holdUntil: number | undefined;

  readonly #worker: Worker;
  readonly #delivery: Delivery;
  /** Why the processor is not called. */
  #fault: Error | undefined;
  #progress: string | undefined;
  #lines = 0;
  #postponedUntil: number | undefined;
  #isDiscarded = false;

  constructor(worker: Worker, delivery: Delivery) {
    const { message, signal } = delivery;
    this.#worker = worker;
    this.#delivery = delivery;
    this.stream = worker.backend.stream;
    this.entryId = message.entry_id as string;
    this.notes = readNotes(message.meta);
    const job = Job.fromNotes(worker, message.type, this.#readData(), this.notes).identify(message.id, this.entryId);
    job.attemptsMade += message.attempt - 1;
    job.stalledCounter = message.crashes ?? 0;
    job.attemptsStarted = job.attemptsMade + job.stalledCounter + 1;
    job.delay = 0;
    job.token = `${worker.id}:${message.run}`;
    if (!this.notes) job.opts.attempts = message.max_attempts;
    this.job = job;
    if (message.ended) {
      const { cause, error } = message.ended;
      this.#fault = new UnrecoverableError(cause === "cut_off" ? "job stalled more than allowable limit" : error);
    }
    signal.addEventListener("abort", () => this.controller.abort(signal.reason));
  }

  progress(value: JobProgress): void {
    this.#progress = checkSize(JSON.stringify(value) ?? "null", "The progress", 4);
    this.#delivery.send(`{"op":"progress","run":${this.#delivery.message.run},"value":${this.#progress}}`);
  }

  log(line: string): number {
    this.#write("info", line);
    return Math.min(++this.#lines, this.job.opts.keepLogs || Number.POSITIVE_INFINITY);
  }

  postpone(until: number): void {
    checkDelay(until - Date.now(), "The time until the job runs again");
    this.#postponedUntil = until;
  }

  discard(): void {
    this.#isDiscarded = true;
  }

  /** Calls the processor, and tells the worker how it has ended. It never rejects. */
  async perform(processor: Processor): Promise<Ending> {
    const { message, signal } = this.#delivery;
    if (this.#fault) return this.#fail(this.#fault);
    if (message.redelivered) await this.#recall();
    // Another worker has the job by now, or it has been cancelled.
    if (signal.aborted) return this.#fail(new Error(`The job was told to stop (${signal.reason})`));
    return new Promise((resolve) => {
      traceRun(message, async (finish) => {
        const ending = await current.run(this, () => this.#call(processor));
        finish("error" in ending && !signal.aborted ? { thrown: ending.error } : undefined);
        resolve(ending);
      });
    });
  }

  async #call(processor: Processor): Promise<Ending> {
    const { job } = this;
    let ending: { value: unknown; json: string } | { thrown: unknown };
    job.processedOn = Date.now();
    job.attach(this);
    try {
      this.#worker.emit("active", job, "waiting");
      const value = await processor(job, job.token, this.controller.signal);
      ending = { value, json: JSON.stringify(value) ?? "null" };
    } catch (thrown) {
      ending = { thrown };
    }
    job.attach(undefined);
    if (this.#progress !== undefined) this.#write("debug", PROGRESS + this.#progress);
    if (this.#postponedUntil !== undefined) return this.#snooze(this.#postponedUntil, false);
    if ("value" in ending) {
      const { run } = this.#delivery.message;
      this.#markIfRemoved("removeOnComplete");
      if (fitsInLine(ending.json)) this.#delivery.send(`{"op":"done","run":${run},"output":${ending.json}}`);
      else this.#send({ op: "done", output_error: "The output is larger than 64 MiB" });
      return ending;
    }
    const { thrown } = ending;
    if (isA(thrown, RateLimitError)) return this.#snooze(this.holdUntil ?? Date.now() + DEFAULT_HOLD, true);
    if (isA(thrown, DelayedError) || isA(thrown, WaitingError)) {
      return this.#fail(
        new UnrecoverableError(`A ${(thrown as Error).name} was thrown, but the job had not been moved`),
      );
    }
    if (isError(thrown)) return this.#fail(thrown);
    // Some libraries reject with a plain object.
    const message = (thrown as { message?: unknown } | undefined)?.message;
    return this.#fail(new Error(typeof message === "string" ? message : toText(thrown), { cause: thrown }));
  }

  #snooze(until: number, throttle: boolean): Ending {
    this.#write("debug", POSTPONED);
    this.#send({ op: "snooze", delay: `${Math.max(0, Math.ceil(until - Date.now()))}ms`, throttle });
    return { postponed: true };
  }

  async #fail(error: Error): Promise<Ending> {
    const parts = toError(error);
    // A run that the worker has told to stop uses no attempt.
    this.#write(this.#delivery.signal.aborted ? "warn" : "error", parts.message);
    this.#markIfRemoved("removeOnFail");
    this.#send({ op: "fail", error: parts, ...(await this.#nextAttempt(error)) });
    return { error };
  }

  async #nextAttempt(error: Error): Promise<object> {
    const { job } = this;
    if (this.#isDiscarded || isA(error, UnrecoverableError)) return { permanent: true };
    // The worker decides for a job that something else has added, and for one that it has told to stop.
    if (!this.notes || this.#delivery.signal.aborted) return {};
    if (job.attemptsMade + 1 >= (job.opts.attempts || 1)) return { permanent: true };
    try {
      const delay = await retryDelay(job, error, this.#worker.opts.settings?.backoffStrategy);
      if (delay === undefined) return { permanent: true };
      job.delay = delay;
      return { retry_in: `${delay}ms`, again: true };
    } catch (fault) {
      // The job keeps its attempts, with Ackline's own backoff.
      this.#worker.emit("error", fault);
      return {};
    }
  }

  async #recall(): Promise<void> {
    try {
      const record = await this.#worker.backend.job(this.entryId, this.entryId);
      if (!record) return;
      this.job.recall(record);
      this.job.attemptsStarted += this.job.stalledCounter + 1;
      this.#lines = linesOf(record, "info").length;
    } catch (error) {
      this.#worker.emit("error", error);
    }
  }

  #markIfRemoved(option: "removeOnComplete" | "removeOnFail"): void {
    const isLeftToWorker = (this.job.opts[option] ?? undefined) === undefined;
    if (isLeftToWorker && toKeep(this.#worker.opts[option], option)?.count === 0) this.#write("debug", option);
  }

  #readData(): unknown {
    try {
      const bytes = Buffer.from(this.#delivery.message.payload_base64 ?? "", "base64");
      return JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes as Uint8Array));
    } catch {
      this.#fault = new UnrecoverableError("The job's data is not JSON");
      return undefined;
    }
  }

  #write(level: string, line: unknown): void {
    this.#send({ op: "log", level, quiet: true, message: fit(line) });
  }

  #send(message: object): void {
    this.#delivery.send(JSON.stringify({ ...message, run: this.#delivery.message.run }));
  }
}
