import type { LogLevel } from "../job.js";
import { guardOutput } from "../outcome.js";
import { type EnqueuedJob, fromFollowUp, toBytes } from "./jobs.js";
import type { Performed } from "./perform.js";

/** What one run of a handler did. */
export interface RunResult<Output = unknown> {
  id: string;
  type: string | null;
  /** A job is `held` once it has disabled its key. */
  state: "succeeded" | "retrying" | "snoozed" | "suspended" | "held" | "dead" | "cancelled" | "expired";
  /** Reading it throws an `OutputUnavailableError` if the worker would not have stored it. */
  output?: Output;
  outputTruncated: boolean;
  outputError: string | null;
  /** The error's message, or the reason for a snooze. */
  error?: string;
  errorClass?: string;
  errorTrace?: string;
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

/** @internal What becomes of a job that is not a workflow. */
export function stateAfter({ ending, message }: Performed): RunResult["state"] {
  if (ending.op === "done") return "succeeded";
  if (ending.op === "snooze") return "snoozed";
  if (ending.disable_key) return message.key === null ? "dead" : "held";
  return ending.permanent || message.attempt >= message.max_attempts ? "dead" : "retrying";
}

/** @internal */
export function toResult(
  { message, ending, ...kept }: Performed,
  { state, error, waiting_for = [] }: { state: RunResult["state"]; error?: string | null; waiting_for?: string[] },
  maxOutput: number,
): RunResult {
  const done = state === "succeeded" ? ending : undefined;
  const output = done?.output_base64 === undefined ? done?.output : Buffer.from(done.output_base64, "base64");
  const isTooLarge = done && toBytes(output).length > maxOutput;
  const outputError = done?.output_error ?? (isTooLarge ? `it is larger than max_output (${maxOutput} bytes)` : null);
  const delay = ending.delay ?? ending.retry_in;
  return guardOutput({
    id: message.id,
    type: message.type,
    state,
    output,
    outputTruncated: outputError !== null,
    outputError,
    error: ending.error?.message ?? ending.reason ?? error ?? undefined,
    errorClass: ending.error?.class,
    errorTrace: ending.error?.trace,
    delay: delay === undefined ? undefined : Number.parseInt(delay, 10),
    throttle: ending.throttle ?? false,
    followUps: (done?.follow_ups ?? []).map(fromFollowUp),
    awaitedSignals: waiting_for,
    ...kept,
  });
}

/** @internal The members of an outcome that say how the job has ended. */
export function toStoredEnd(result: RunResult, { ending }: Performed, attempts: number): object {
  const { class: name, message, trace } = ending.error ?? {};
  const end = { error: result.error, error_class: name, error_message: message, error_trace: trace, attempts };
  if (result.outputTruncated) return { ...end, output_truncated: true, output_error: result.outputError };
  const { output } = result;
  return Buffer.isBuffer(output) ? { ...end, output_base64: output.toString("base64") } : { ...end, output };
}
