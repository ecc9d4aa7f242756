import type { Context } from "../context.js";
import type { Declaration } from "../declaration.js";
import { CancelledError } from "../errors.js";
import type { FollowUp } from "../fields.js";
import type { FinishedBatch, LogLevel } from "../job.js";
import { isJson, parse } from "../json.js";
import type { RunMessage } from "../messages.js";
import { guardOutput } from "../outcome.js";
import { type Dispatch, Run } from "../run.js";
import { serialize } from "../serialize.js";
import { type EnqueuedJob, fromFollowUp } from "./jobs.js";
import type { Journal, Request } from "./journal.js";

/** What one run of a handler did. */
export interface RunResult<Output = unknown> {
  id: string;
  type: string | null;
  /** A job is `held` once it has disabled its key. */
  state: "succeeded" | "retrying" | "snoozed" | "suspended" | "held" | "dead";
  /** Reading it throws an `OutputUnavailableError` if the worker would not have stored it. */
  output?: Output;
  outputTruncated: boolean;
  outputError: string | null;
  /** The error's message, or the reason for a snooze. */
  error?: string;
  /** The milliseconds of a `Snooze` or a `RetryError`. */
  delay?: number;
  throttle: boolean;
  checkpoint: unknown;
  progress: unknown[];
  logs: { level: LogLevel; message: string }[];
  followUps: EnqueuedJob[];
  /** The names of the signals that a suspended job, or a job that it has called, waits for. */
  awaitedSignals: string[];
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

/** @internal What the kit has in place of a process of the pool. */
export interface Program {
  dispatch: Dispatch;
  declaration: Declaration | undefined;
  context: Context;
  maxOutput: number;
}

interface Ending {
  op: "done" | "fail" | "snooze" | "suspend";
  output?: unknown;
  output_base64?: string;
  output_error?: string;
  follow_ups?: FollowUp[];
  error?: { message: string };
  permanent?: boolean;
  disable_key?: boolean;
  retry_in?: string;
  delay?: string;
  reason?: string;
  throttle?: boolean;
}

// The worker's defaults.
const MAX_ATTEMPTS = 15;
const TIMEOUT = "300000ms";

/** @internal Plays the worker for one run. */
export async function perform(
  { dispatch, declaration, context, maxOutput }: Program,
  job: EnqueuedJob,
  journal: Journal,
  options: RunOptions,
): Promise<RunResult> {
  const message = toMessage(job, declaration, options);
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
    async request(op, _run, members) {
      const request = parse(`{${members}}`) as Request;
      if (op !== "checkpoint") return journal.answer(op, request);
      seen.checkpoint = request.value;
      return {};
    },
  });

  const { signal } = options;
  const cancel = () => run.cancel(signal?.reason instanceof CancelledError ? signal.reason.reason : "cancelled");
  if (signal?.aborted) cancel();
  signal?.addEventListener("abort", cancel);
  journal.rewind();
  const line = await new Promise<string>((end) => context(() => run.perform(dispatch, end)));
  signal?.removeEventListener("abort", cancel);

  const { refusal } = journal;
  const ending = (refusal ? { op: "fail", permanent: true, error: { message: refusal } } : parse(line)) as Ending;
  const failure = stateAfterFailure(ending, message);
  const delay = ending.delay ?? ending.retry_in;
  const output = ending.output_base64 === undefined ? ending.output : Buffer.from(ending.output_base64, "base64");
  const isTooLarge = ending.op === "done" && toBytes(output).length > maxOutput;
  const outputError = ending.output_error ?? (isTooLarge ? `it is larger than max_output (${maxOutput} bytes)` : null);
  return guardOutput({
    id: job.id,
    type: job.type,
    state: ({ done: "succeeded", snooze: "snoozed", suspend: "suspended", fail: failure } as const)[ending.op],
    output,
    outputTruncated: outputError !== null,
    outputError,
    error: ending.error?.message ?? ending.reason,
    delay: delay === undefined ? undefined : Number.parseInt(delay, 10),
    throttle: ending.throttle ?? false,
    followUps: (ending.follow_ups ?? []).map(fromFollowUp),
    awaitedSignals: ending.op === "suspend" ? journal.awaitedSignals : [],
    ...seen,
  });
}

function stateAfterFailure(ending: Ending, { key, attempt, max_attempts }: RunMessage): RunResult["state"] {
  if (ending.disable_key) return key === null ? "dead" : "held";
  return ending.permanent || attempt >= max_attempts ? "dead" : "retrying";
}

function toBytes(value: unknown): Buffer {
  return Buffer.isBuffer(value) ? value : Buffer.from(serialize(value, "value"));
}

function toMessage(job: EnqueuedJob, declaration: Declaration | undefined, options: RunOptions): RunMessage {
  const { id, type, queue, meta, fields } = job;
  const settings = { max_attempts: MAX_ATTEMPTS, timeout: TIMEOUT, ...declaration?.options, ...fields };
  const payload = toBytes(job.payload);
  return {
    op: "run",
    run: 1,
    id,
    type,
    queue,
    attempt: options.attempt ?? 1,
    max_attempts: Number(settings.max_attempts),
    key: fields.key ?? null,
    idempotency_key: `${queue}:${id}`,
    meta: { ...meta },
    batch: fields.batch ?? null,
    finished_batch: options.finishedBatch ?? null,
    traceparent: fields.traceparent ?? null,
    tracestate: fields.tracestate ?? null,
    timeout_ms: Number.parseInt(settings.timeout, 10),
    checkpoint: options.checkpoint ?? null,
    ...(declaration?.raw || !isJson(payload)
      ? { payload_base64: payload.toString("base64") }
      : { payload: parse(payload.toString()) }),
  };
}
