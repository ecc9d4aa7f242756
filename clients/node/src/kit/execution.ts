import type { Declaration } from "../declaration.js";
import type { FinishedBatch } from "../job.js";
import { isJson, parse } from "../json.js";
import type { RunMessage } from "../messages.js";
import { type EnqueuedJob, toBytes, toFollowUpOf } from "./jobs.js";
import { type RunResult, stateAfter, toResult, toStoredEnd } from "./results.js";
import { type Host, type Progress, Runner } from "./runner.js";

export interface RunOptions {
  attempt?: number;
  maxAttempts?: number;
  key?: string;
  meta?: Record<string, string>;
  checkpoint?: unknown;
  finishedBatch?: FinishedBatch;
  /** Aborts the job's signal. Abort it with a `CancelledError` to choose the reason. */
  signal?: AbortSignal;
}

// The worker's defaults.
const MAX_ATTEMPTS = 15;
const TIMEOUT = "300000ms";
const NO_LIMIT = 100 * 365 * 86_400_000;

/** @internal One job from its first run to its end. The kit runs it by itself until it turns out to be a workflow. */
export class Execution {
  readonly runner: Runner;

  readonly #host: Host;
  readonly #job: EnqueuedJob;
  readonly #options: RunOptions;
  readonly #entryId = `${Date.now()}-0`;
  #attempt: number;
  #checkpoint: unknown;

  constructor(host: Host, job: EnqueuedJob, options: RunOptions) {
    this.runner = new Runner(host, options.signal);
    this.#host = host;
    this.#job = job;
    this.#options = options;
    this.#attempt = options.attempt ?? 1;
    this.#checkpoint = options.checkpoint ?? null;
  }

  /** Goes on until the job has ended, is to be retried, has snoozed, or waits for the test. */
  async advance(): Promise<Progress> {
    if (this.runner.isWorkflow) return this.runner.command({ op: "resume" });

    const message = this.#toMessage(this.#host.declarationOf(this.#job.type));
    const performed = await this.runner.start(message, toFollowUpOf(this.#job));
    if ("runs" in performed) return performed;

    const state = stateAfter(performed);
    const result: RunResult = toResult(performed, { state }, this.#host.maxOutput);
    const end = toStoredEnd(result, performed, this.#attempt);
    this.#checkpoint = state === "retrying" ? null : result.checkpoint;
    if (state === "retrying") this.#attempt++;
    return { runs: [result], state, end };
  }

  #toMessage(declaration: Declaration | undefined): RunMessage {
    const { id, type, queue, meta, fields } = this.#job;
    const settings = { max_attempts: MAX_ATTEMPTS, timeout: TIMEOUT, ...declaration?.options, ...fields };
    const payload = toBytes(this.#job.payload);
    return {
      op: "run",
      run: 0,
      id,
      entry_id: this.#entryId,
      type,
      queue,
      attempt: this.#attempt,
      max_attempts: Number(settings.max_attempts),
      key: fields.key ?? null,
      idempotency_key: `${queue}:${id}`,
      meta: { ...meta },
      batch: fields.batch ?? null,
      finished_batch: this.#options.finishedBatch ?? null,
      traceparent: fields.traceparent ?? null,
      tracestate: fields.tracestate ?? null,
      timeout_ms: settings.timeout === "none" ? NO_LIMIT : Number.parseInt(settings.timeout, 10),
      checkpoint: this.#checkpoint,
      ...(declaration?.raw || !isJson(payload)
        ? { payload_base64: payload.toString("base64") }
        : { payload: parse(payload.toString()) }),
    };
  }
}
