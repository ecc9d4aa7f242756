import { CancelledError } from "../errors.js";
import type { FollowUp } from "../fields.js";
import type { FinishedBatch, LogLevel } from "../job.js";
import { parse } from "../json.js";
import type { RunMessage } from "../messages.js";
import { type Dispatch, Run } from "../run.js";
import { type EnqueuedJob, toJob } from "./jobs.js";
import type { Journal, Request } from "./journal.js";

/** What one run of a handler did. */
export interface RunResult<Output = unknown> {
  id: string;
  type: string | null;
  /** A job is `held` once it has disabled its key. */
  state: "succeeded" | "retrying" | "snoozed" | "suspended" | "held" | "dead";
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

interface Ending {
  op: "done" | "fail" | "snooze" | "suspend";
  output?: unknown;
  output_base64?: string;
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

/** Plays the worker for one run. */
export async function perform(
  dispatch: Dispatch,
  job: EnqueuedJob,
  journal: Journal,
  options: RunOptions,
): Promise<RunResult> {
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
  const line = await new Promise<string>((end) => run.perform(dispatch, end));
  signal?.removeEventListener("abort", cancel);

  const { refusal } = journal;
  const ending = (refusal ? { op: "fail", permanent: true, error: { message: refusal } } : parse(line)) as Ending;
  const failure = stateAfterFailure(ending, message);
  const delay = ending.delay ?? ending.retry_in;
  return {
    id: job.id,
    type: job.type,
    state: ({ done: "succeeded", snooze: "snoozed", suspend: "suspended", fail: failure } as const)[ending.op],
    output: ending.output_base64 === undefined ? ending.output : Buffer.from(ending.output_base64, "base64"),
    error: ending.error?.message ?? ending.reason,
    delay: delay === undefined ? undefined : Number.parseInt(delay, 10),
    throttle: ending.throttle ?? false,
    followUps: (ending.follow_ups ?? []).map(({ queue, fields }) => toJob(queue, Object.entries(fields))),
    awaitedSignals: ending.op === "suspend" ? journal.awaitedSignals : [],
    ...seen,
  };
}

function stateAfterFailure(ending: Ending, { key, attempt, max_attempts }: RunMessage): RunResult["state"] {
  if (ending.disable_key) return key === null ? "dead" : "held";
  return ending.permanent || attempt >= max_attempts ? "dead" : "retrying";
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
