import { randomUUID } from "node:crypto";
import type { App } from "./app.js";
import { checkKnown } from "./checks.js";
import { CancelledError } from "./errors.js";
import { RESERVED, toFields } from "./fields.js";
import type { FinishedBatch, LogLevel } from "./job.js";
import { parse, stringify } from "./json.js";
import type { FollowUp, RunMessage } from "./messages.js";
import type { RedisClient } from "./redis.js";
import { type Dispatch, Run } from "./run.js";
import type { AnyJobs, JobTypes, OutputOf, PayloadOf, TypeOf } from "./types.js";

export interface EnqueuedJob {
  id: string;
  queue: string;
  type: string | null;
  payload: unknown;
  meta: Record<string, string>;
  /** The options as Redis would get them, such as `{ delay: "1500ms" }`. */
  fields: Record<string, string>;
}

/** What one run of a handler did. */
export interface RunResult<Output = unknown> {
  id: string;
  type: string | null;
  state: "succeeded" | "retrying" | "snoozed" | "dead";
  output?: Output;
  /** The error's message, or the reason for a snooze. */
  error?: string;
  /** The milliseconds of a `Snooze` or a `RetryError`. */
  delay?: number;
  throttle: boolean;
  checkpoint: unknown;
  progress: unknown[];
  logs: { level: LogLevel; message: string }[];
  followUps: EnqueuedJob[];
}

export interface RunOptions {
  attempt?: number;
  maxAttempts?: number;
  key?: string;
  meta?: Record<string, string>;
  checkpoint?: unknown;
  finishedBatch?: FinishedBatch;
  /** Cancels the job. Abort it with a `CancelledError` to choose the reason. */
  signal?: AbortSignal;
}

interface Ending {
  op: "done" | "fail" | "snooze";
  output?: unknown;
  output_base64?: string;
  follow_ups?: FollowUp[];
  error?: { message: string };
  permanent?: boolean;
  retry_in?: string;
  delay?: string;
  reason?: string;
  throttle?: boolean;
}

// The worker's defaults.
const MAX_ATTEMPTS = 15;
const TIMEOUT = "300000ms";

const MAX_RUNS = 10_000;

/** Records jobs and runs handlers, without Redis or a worker. */
export class TestKit<Jobs extends JobTypes<Jobs> = AnyJobs> {
  /** Give it to `new Queue` in place of a Redis client. Waiting for a job drains the kit. */
  readonly redis: RedisClient = { sendCommand: (args: [string, string, ...unknown[]]) => this.#command(...args) };

  readonly #dispatch: Dispatch | undefined;
  readonly #waiting: EnqueuedJob[] = [];
  readonly #ended: { job: EnqueuedJob; state: string }[] = [];
  /** By key without its prefix. */
  readonly #outcomes = new Map<string, string>();

  /** Without an app, the kit only records. */
  constructor(app?: App<Jobs>) {
    this.#dispatch = app?.dispatch;
  }

  /** The jobs that have not run yet, oldest first. */
  get enqueued(): EnqueuedJob[] {
    return [...this.#waiting];
  }

  /** Runs a handler once. Its follow-ups are returned, and not enqueued. */
  async run<Type extends TypeOf<Jobs>>(
    type: Type,
    payload: PayloadOf<Jobs, Type>,
    options: RunOptions = {},
  ): Promise<RunResult<OutputOf<Jobs, Type>>> {
    checkKnown(options, ["attempt", "maxAttempts", "key", "meta", "checkpoint", "finishedBatch", "signal"]);
    const { maxAttempts, key, meta } = options;
    const job = toJob("test", toFields(type, payload, { maxAttempts, key, meta }));
    return (await this.#perform(job, options)) as RunResult<OutputOf<Jobs, Type>>;
  }

  /** Runs all jobs and their follow-ups to their ends, one at a time and without delays. Returns every run. */
  async drain(): Promise<RunResult[]> {
    const runs: RunResult[] = [];
    for (let job = this.#next(); job; job = this.#next()) {
      const options = { attempt: 1, checkpoint: null as unknown, finishedBatch: this.#totals(job) };
      for (;;) {
        if (runs.length === MAX_RUNS) throw new Error(`The jobs have not ended after ${MAX_RUNS} runs`);
        const result = await this.#perform(job, options);
        runs.push(result);
        if (result.state === "succeeded" || result.state === "dead") {
          this.#end(job, result, options.attempt);
          break;
        }
        options.checkpoint = result.state === "snoozed" ? result.checkpoint : null;
        if (result.state === "retrying") options.attempt++;
      }
    }
    return runs;
  }

  async #command(command: string, key: string, ...rest: unknown[]): Promise<unknown> {
    const local = key.slice(key.indexOf("{"));
    if (command === "xadd") {
      const fields = rest.flatMap((name, i): [string, unknown][] => (i % 2 ? [[String(name), rest[i + 1]]] : []));
      const job = toJob(local.slice(1, -1), fields);
      this.#waiting.push(job);
      return job.id;
    }
    if (command === "del") return this.#outcomes.delete(local);
    await this.drain().catch((cause: Error) => {
      // Worded as Redis's refusals are, since a wait outlasts any other error.
      throw new Error(`ERR ${cause.message}`, { cause });
    });
    const outcome = this.#outcomes.get(local);
    if (command === "get") return outcome;
    return outcome ? [["0-1", ["result", outcome]]] : [];
  }

  #next(): EnqueuedJob | undefined {
    const held = ({ queue, fields: { after_batch } }: EnqueuedJob) =>
      after_batch && this.#waiting.some((job) => job.queue === queue && job.fields.batch === after_batch);
    const index = this.#waiting.findIndex((job) => !held(job));
    return index === -1 ? undefined : this.#waiting.splice(index, 1)[0];
  }

  #totals({ queue, fields: { after_batch: name } }: EnqueuedJob): FinishedBatch | undefined {
    if (name === undefined) return undefined;
    const members = this.#ended.filter(({ job }) => job.queue === queue && job.fields.batch === name);
    const dead = members.filter(({ state }) => state === "dead").length;
    return { name, succeeded: members.length - dead, dead, cancelled: 0, expired: 0 };
  }

  #end(job: EnqueuedJob, { state, output, error, followUps }: RunResult, attempts: number): void {
    const { id, type, queue, fields } = job;
    const value = Buffer.isBuffer(output) ? { output_base64: output.toString("base64") } : { output };
    const stored = { id, state, type, key: fields.key, ...value, error, attempts, finished_at: new Date() };
    const outcome = stringify(stored, "The outcome");
    this.#outcomes.set(`{${queue}}:result:${id}`, outcome);
    if (fields.reply_to) this.#outcomes.set(`{${queue}}:reply:${fields.reply_to}`, outcome);
    this.#ended.push({ job, state });
    this.#waiting.push(...followUps);
  }

  async #perform(job: EnqueuedJob, options: RunOptions): Promise<RunResult> {
    if (!this.#dispatch) throw new Error("The kit needs an app to run jobs");
    const message = toMessage(job, options);
    const seen: Pick<RunResult, "checkpoint" | "progress" | "logs"> = {
      checkpoint: message.checkpoint,
      progress: [],
      logs: [],
    };
    const run = new Run(message, {
      send(line) {
        const { op, value, level, message } = parse(line) as { op: string; value: unknown } & RunResult["logs"][0];
        if (op === "progress") seen.progress.push(value);
        else seen.logs.push({ level, message });
      },
      async request(_op, _run, value) {
        seen.checkpoint = parse(value);
      },
    });

    const { signal } = options;
    const cancel = () => run.cancel(signal?.reason instanceof CancelledError ? signal.reason.reason : "cancelled");
    if (signal?.aborted) cancel();
    signal?.addEventListener("abort", cancel);
    const ending = parse(await run.perform(this.#dispatch)) as Ending;
    signal?.removeEventListener("abort", cancel);

    const failure = ending.permanent || message.attempt >= message.max_attempts ? "dead" : "retrying";
    const delay = ending.delay ?? ending.retry_in;
    return {
      id: job.id,
      type: job.type,
      state: ({ done: "succeeded", snooze: "snoozed", fail: failure } as const)[ending.op],
      output: ending.output_base64 === undefined ? ending.output : Buffer.from(ending.output_base64, "base64"),
      error: ending.error?.message ?? ending.reason,
      delay: delay === undefined ? undefined : Number.parseInt(delay, 10),
      throttle: ending.throttle ?? false,
      followUps: (ending.follow_ups ?? []).map(({ queue, fields }) => toJob(queue, Object.entries(fields))),
      ...seen,
    };
  }
}

function toJob(queue: string, entries: [string, unknown][]): EnqueuedJob {
  const job: EnqueuedJob = { id: randomUUID(), queue, type: null, payload: null, meta: {}, fields: {} };
  for (const [name, value] of entries) {
    if (name === "payload") job.payload = typeof value === "string" ? parse(value) : value;
    else if (name === "id" || name === "type") job[name] = String(value);
    else (RESERVED.has(name) ? job.fields : job.meta)[name] = String(value);
  }
  return job;
}

function toMessage({ id, type, queue, payload, meta, fields }: EnqueuedJob, options: RunOptions): RunMessage {
  return {
    op: "run",
    run: 1,
    id,
    type,
    queue,
    attempt: options.attempt ?? 1,
    max_attempts: Number(fields.max_attempts ?? MAX_ATTEMPTS),
    key: fields.key ?? null,
    idempotency_key: `${queue}:${id}`,
    meta: { ...meta },
    batch: fields.batch ?? null,
    finished_batch: options.finishedBatch ?? null,
    traceparent: fields.traceparent ?? null,
    tracestate: fields.tracestate ?? null,
    timeout_ms: Number.parseInt(fields.timeout ?? TIMEOUT, 10),
    checkpoint: options.checkpoint ?? null,
    // A copy, since a handler may change its payload before it fails.
    ...(Buffer.isBuffer(payload)
      ? { payload_base64: payload.toString("base64") }
      : { payload: structuredClone(payload) }),
  };
}
