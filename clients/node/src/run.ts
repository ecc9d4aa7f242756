import { checkQueue } from "./checks.js";
import { CancelledError, type CancelReason } from "./errors.js";
import { type JobOptions, toFields } from "./fields.js";
import type { Job, LogLevel } from "./job.js";
import { stringify } from "./json.js";
import { type FollowUp, fit, type RunMessage, returned, threw } from "./messages.js";

/** A run's way to the worker, or to the test kit. Values are JSON already. */
export interface Channel {
  send(line: string): void;
  request(op: string, run: number, value: string): Promise<void>;
}

export type Dispatch = (payload: unknown, job: Job) => unknown;

const LEVELS = ["debug", "info", "warn", "error"];

/** One run of one job. */
export class Run implements Job {
  readonly id;
  readonly type;
  readonly queue;
  readonly attempt;
  readonly maxAttempts;
  readonly key;
  readonly idempotencyKey;
  readonly meta;
  readonly batch;
  readonly finishedBatch;
  readonly traceparent;
  readonly tracestate;
  checkpoint: unknown;

  readonly #message: RunMessage;
  readonly #channel: Channel;
  readonly #received = Date.now();
  // Made on first use, since a controller costs more than all the rest of a short job.
  #controller: AbortController | undefined;
  #followUps: FollowUp[] | undefined;
  #ended = false;

  constructor(message: RunMessage, channel: Channel) {
    this.#message = message;
    this.#channel = channel;
    this.id = message.id;
    this.type = message.type;
    this.queue = message.queue;
    this.attempt = message.attempt;
    this.maxAttempts = message.max_attempts;
    this.key = message.key;
    this.idempotencyKey = message.idempotency_key;
    this.meta = message.meta;
    this.batch = message.batch;
    this.finishedBatch = message.finished_batch;
    this.traceparent = message.traceparent;
    this.tracestate = message.tracestate;
    this.checkpoint = message.checkpoint;
  }

  get deadline(): Date {
    return new Date(this.#received + this.#message.timeout_ms);
  }

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  async saveCheckpoint(value: unknown): Promise<void> {
    await this.#channel.request("checkpoint", this.#message.run, bounded(value, "The checkpoint", 1024));
    this.checkpoint = value ?? null;
  }

  progress(value: unknown): void {
    this.#channel.send(`{"op":"progress","run":${this.#message.run},"value":${bounded(value, "The progress", 4)}}`);
  }

  log(message: string, level: LogLevel = "info"): void {
    if (!LEVELS.includes(level)) throw new TypeError(`The level must be one of: ${LEVELS.join(", ")}`);
    this.#channel.send(JSON.stringify({ op: "log", run: this.#message.run, level, message: fit(message) }));
  }

  followUp(type: string, payload: unknown, options: JobOptions & { queue?: string } = {}): void {
    if (this.#ended) throw new Error("followUp was called after the handler had ended. Is an await missing?");
    if (payload instanceof Uint8Array) throw new TypeError("A follow-up's payload must be JSON, not bytes");
    const { queue = this.queue, ...rest } = options;
    const fields = Object.fromEntries(toFields(type, payload, rest)) as Record<string, string>;
    this.#followUps ??= [];
    this.#followUps.push({ queue: checkQueue(queue), fields });
  }

  cancel(reason: CancelReason): void {
    this.#controller ??= new AbortController();
    this.#controller.abort(new CancelledError(reason));
  }

  /** Calls the handler, and returns the line that ends the run. */
  async perform(dispatch: Dispatch): Promise<string> {
    const { run, payload, payload_base64 } = this.#message;
    try {
      const input = typeof payload_base64 === "string" ? Buffer.from(payload_base64, "base64") : payload;
      return returned(run, await dispatch(input, this), this.#followUps);
    } catch (thrown) {
      return threw(run, thrown);
    } finally {
      this.#ended = true;
    }
  }
}

function bounded(value: unknown, what: string, kibibytes: number): string {
  const json = stringify(value, what);
  if (Buffer.byteLength(json) > kibibytes * 1024) throw new RangeError(`${what} is larger than ${kibibytes} KiB`);
  return json;
}
