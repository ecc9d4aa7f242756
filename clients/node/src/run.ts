import { Activity } from "./durable/activity.js";
import { toWorkflow } from "./durable/operations.js";
import { Session } from "./durable/session.js";
import { checkOutsideStep } from "./durable/step-scope.js";
import { CancelledError, type CancelReason, PermanentError, RetryError, Snooze } from "./errors.js";
import { checkShape, type FollowUp, type JobOptions, toFollowUp } from "./fields.js";
import type { Job, LogLevel } from "./job.js";
import { type Channel, fit, type RunMessage, returned, threw } from "./messages.js";
import type { Origin } from "./origin.js";
import type { Reply } from "./requests.js";
import { checkSize, serialize } from "./serialize.js";
import { withTrace } from "./telemetry/index.js";
import type { Workflow } from "./workflow.js";

export type Dispatch = (payload: unknown, job: Job) => unknown;

/** How a handler has ended. */
export type Result = { output: unknown } | { thrown: unknown };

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
  readonly #origin: Origin;
  readonly #received = Date.now();
  readonly #firstTurn: number;
  // Made on first use, since a controller costs more than all the rest of a short job.
  #controller: AbortController | undefined;
  #result: Result | undefined;
  #followUps: FollowUp[] | undefined;
  #activity: Activity | undefined;
  #session: Session | undefined;
  #workflow: Workflow | undefined;
  /** It is set while the handler runs. */
  #end: ((line: string) => void) | undefined;

  constructor(message: RunMessage, channel: Channel, origin: Origin, firstTurn: number) {
    this.#message = message;
    this.#channel = channel;
    this.#origin = origin;
    this.#firstTurn = firstTurn;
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

  get enqueuedAt(): Date {
    const { entry_id } = this.#message;
    if (entry_id === undefined) throw new Error("The worker is older than this package, and does not tell enqueuedAt");
    return new Date(Number.parseInt(entry_id, 10));
  }

  /** It is `undefined` while the handler runs, and if it has suspended. */
  get result(): Result | undefined {
    return this.#result;
  }

  /** What has ended the run, if an error tracker should hear of it. */
  get failure(): { thrown: unknown } | undefined {
    const stop: CancelledError | undefined = this.#controller?.signal.reason;
    const result = this.#result ?? (stop && { thrown: stop });
    if (!result || "output" in result) return undefined;
    if (stop) return stop.reason === "timeout" ? result : undefined;
    const { thrown } = result;
    const isPlanned = thrown instanceof Snooze || (thrown instanceof RetryError && this.attempt < this.maxAttempts);
    return isPlanned ? undefined : result;
  }

  get deadline(): Date {
    return new Date(this.#received + this.#message.timeout_ms);
  }

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  get workflow(): Workflow {
    this.#workflow ??= toWorkflow(this.#openSession(), this.queue, () => this.#followUps !== undefined);
    return this.#workflow;
  }

  async saveCheckpoint(value: unknown): Promise<void> {
    const json = checkSize(serialize(value, "checkpoint"), "The checkpoint", 1024);
    const activity = this.#watchActivity();
    const { error } = await new Promise<Reply>((resolve) => {
      const request = this.#channel.requests.add((reply) => {
        activity.checkpointAnswered();
        resolve(reply);
      });
      activity.checkpointSent();
      this.#channel.send(`{"op":"checkpoint","run":${this.#message.run},"request":${request},"value":${json}}`);
    });
    if (error) throw new Error(`The checkpoint failed: ${error}`);
    this.checkpoint = value ?? null;
  }

  progress(value: unknown): void {
    // It is only for display, so no value has to arrive as it was.
    const json = JSON.stringify(value, (_, part) => (typeof part === "bigint" ? String(part) : part)) ?? "null";
    this.#channel.send(`{"op":"progress","run":${this.#message.run},"value":${checkSize(json, "The progress", 4)}}`);
  }

  log(message: string, level: LogLevel = "info"): void {
    if (!LEVELS.includes(level)) throw new TypeError(`The level must be one of: ${LEVELS.join(", ")}`);
    this.#channel.send(JSON.stringify({ op: "log", run: this.#message.run, level, message: fit(message) }));
  }

  followUp(type: string, payload: unknown, options: JobOptions & { queue?: string } = {}): void {
    if (this.#session?.isCleaningUp) {
      throw new PermanentError("A cancelled job adds no follow-ups. Use workflow.call in onCancel");
    }
    if (!this.#end) throw new Error("followUp was called after the handler had ended. Is an await missing?");
    if (this.#session) checkOutsideStep(this.#session, "followUp");
    const followUp = toFollowUp(type, payload, withTrace(checkShape(options)), this.queue);
    this.#followUps ??= [];
    this.#followUps.push(followUp);
  }

  cancel(reason: CancelReason): void {
    this.#controller ??= new AbortController();
    this.#controller.abort(new CancelledError(reason));
  }

  /**
   * Calls the handler, and then `end` with the line that ends the run. If the job suspends, this never settles.
   * `currentBranch` knows this method by its name.
   */
  async callAcklineHandler(dispatch: Dispatch, end: (line: string) => void): Promise<void> {
    const { run, payload, payload_base64 } = this.#message;
    this.#end = end;
    if (this.#message.cancelled) this.#openSession();
    let line: string;
    let hasSucceeded = true;
    try {
      const input = typeof payload_base64 === "string" ? Buffer.from(payload_base64, "base64") : payload;
      const output = await dispatch(input, this);
      this.#result = { output };
      line = returned(run, output, this.#followUps);
    } catch (thrown) {
      this.#result = { thrown };
      line = threw(run, thrown);
      hasSucceeded = false;
    }
    this.#end = undefined;
    if (this.#session) this.#session.handlerEnded(line, hasSucceeded);
    else end(line);
  }

  #watchActivity(): Activity {
    this.#activity ??= new Activity(this.#firstTurn);
    return this.#activity;
  }

  #openSession(): Session {
    this.#session ??= new Session(this.#message, this.#channel, this.#origin, this.#watchActivity(), this.#end);
    return this.#session;
  }
}
