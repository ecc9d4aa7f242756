// The messages of docs/pool.md.

import { types } from "node:util";
import { type CancelReason, DisableKeyError, PermanentError, RetryError, Snooze } from "./errors.js";
import type { FollowUp } from "./fields.js";
import type { FinishedBatch } from "./job.js";
import type { Reply, Requests } from "./requests.js";
import { serialize } from "./serialize.js";
import { type Description, describe, toText } from "./trace.js";

export interface RunMessage {
  op: "run";
  run: number;
  id: string;
  entry_id?: string;
  type: string | null;
  queue: string;
  attempt: number;
  max_attempts: number;
  key: string | null;
  idempotency_key: string;
  meta: Record<string, string>;
  batch: string | null;
  finished_batch: FinishedBatch | null;
  traceparent: string | null;
  tracestate: string | null;
  timeout_ms: number;
  checkpoint: unknown;
  cancelled?: boolean;
  crashes?: number;
  redelivered?: boolean;
  ended?: { cause: string; error: string };
  payload?: unknown;
  payload_base64?: string;
}

export type WorkerMessage =
  | RunMessage
  | { op: "cancel"; run: number; reason: CancelReason }
  | { op: "settled"; run: number; state: string }
  | ({ op: "reply" } & Reply);

/** A run's way to the worker, or to the test kit. */
export interface Channel {
  readonly requests: Requests;
  send(line: string): void;
  /** The line goes out with the next one that is sent, or at a flush. */
  sendLater(line: string): void;
  flush(): void;
  /** It also works once the run has ended. */
  logError(message: string): void;
}

// It leaves room for the members that are added to a request.
const MAX_LINE = 64 * 2 ** 20 - 1024;
const MAX_TEXT = 2 ** 20;
// The worker does not store deeper JSON as a value.
const MAX_OUTPUT_DEPTH = 100;

export function fitsInLine(json: string): boolean {
  // A character takes at most three bytes, so short lines need no measuring.
  return json.length * 3 < MAX_LINE || Buffer.byteLength(json) < MAX_LINE;
}

/** Cuts text to fit in a line, and replaces lone surrogates, which have no form in UTF-8. */
export function fit(text: unknown): string {
  return Buffer.from(toText(text).slice(0, MAX_TEXT)).toString();
}

/** The line for a handler that returned. Its work is done, so it succeeds even if its output cannot be stored. */
export function returned(run: number, output: unknown, followUps: FollowUp[] | undefined): string {
  const start = `{"op":"done","run":${run}${followUps ? `,"follow_ups":${JSON.stringify(followUps)}` : ""}`;
  let problem = "The output is larger than 64 MiB";
  try {
    const line = `${start},${toOutputMember(output)}}`;
    if (fitsInLine(line)) return line;
  } catch (error) {
    problem = describe(error).message;
  }
  const line = `${start},"output_error":${JSON.stringify(fit(problem))}}`;
  // A retry would repeat the job's effects, and then fail in the same way.
  return fitsInLine(line) ? line : threw(run, new PermanentError("The follow-ups are larger than 64 MiB"));
}

function toOutputMember(output: unknown): string {
  if (types.isUint8Array(output)) return `"output_base64":"${Buffer.from(output).toString("base64")}"`;
  return `"output":${serialize(output, "output", MAX_OUTPUT_DEPTH)}`;
}

/** The line for a handler that threw. */
export function threw(run: number, thrown: unknown): string {
  if (thrown instanceof Snooze) {
    const reason = thrown.message ? fit(thrown.message) : undefined;
    return JSON.stringify({ op: "snooze", run, delay: `${thrown.delay}ms`, reason, throttle: thrown.throttle });
  }
  if (thrown instanceof DisableKeyError) {
    return JSON.stringify({ op: "fail", run, disable_key: true, error: { ...toError(thrown), trace: undefined } });
  }
  return JSON.stringify({
    op: "fail",
    run,
    error: toError(thrown),
    permanent: thrown instanceof PermanentError,
    retry_in: thrown instanceof RetryError ? `${thrown.retryIn}ms` : undefined,
  });
}

/** A line that ends a run, which now also asks the worker to replace the process. */
export function retiring(line: string): string {
  return `${line.slice(0, -1)},"retire":true}`;
}

export function toError(thrown: unknown): Description {
  const { class: name, message, trace } = describe(thrown);
  return { class: name && fit(name), message: fit(message), trace: trace && fit(trace) };
}
