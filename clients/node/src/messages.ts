// The messages of docs/pool.md.

import { inspect, types } from "node:util";
import { type CancelReason, DisableKeyError, PermanentError, RetryError, Snooze } from "./errors.js";
import type { FollowUp } from "./fields.js";
import type { FinishedBatch } from "./job.js";
import { stringify } from "./json.js";

export interface RunMessage {
  op: "run";
  run: number;
  id: string;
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
  payload?: unknown;
  payload_base64?: string;
}

export interface Reply {
  error?: string | null;
  status?: "ready" | "run" | "suspended";
  value?: unknown;
  step?: unknown;
}

export type WorkerMessage =
  | RunMessage
  | { op: "cancel"; run: number; reason: CancelReason }
  | ({ op: "reply"; request: number } & Reply);

/** A run's way to the worker, or to the test kit. */
export interface Channel {
  send(line: string): void;
  /** `members` is the inside of a JSON object. It rejects if the reply has an error. */
  request(op: string, run: number, members: string): Promise<Reply>;
}

// It leaves room for the members that are added to a request.
const MAX_LINE = 64 * 2 ** 20 - 128;
const MAX_TEXT = 2 ** 20;

export function fitsInLine(json: string): boolean {
  // A character takes at most three bytes, so short lines need no measuring.
  return json.length * 3 < MAX_LINE || Buffer.byteLength(json) < MAX_LINE;
}

/** Cuts text to fit in a line, and replaces lone surrogates, which have no form in UTF-8. */
export function fit(text: unknown): string {
  return Buffer.from((typeof text === "string" ? text : inspect(text)).slice(0, MAX_TEXT)).toString();
}

/** The line for a handler that returned. */
export function returned(run: number, output: unknown, followUps: FollowUp[] | undefined): string {
  try {
    const member =
      output instanceof Uint8Array
        ? `"output_base64":"${Buffer.from(output).toString("base64")}"`
        : `"output":${stringify(output, "The output")}`;
    const line = `{"op":"done","run":${run},${member}${followUps ? `,"follow_ups":${JSON.stringify(followUps)}` : ""}}`;
    if (fitsInLine(line)) return line;
    throw new RangeError("The output and follow-ups are larger than 64 MiB");
  } catch (error) {
    // A retry would repeat the job's effects, and then fail in the same way.
    return threw(run, new PermanentError((error as Error).message));
  }
}

/** The line for a handler that threw. */
export function threw(run: number, thrown: unknown): string {
  if (thrown instanceof Snooze) {
    const reason = thrown.message ? fit(thrown.message) : undefined;
    return JSON.stringify({ op: "snooze", run, delay: `${thrown.delay}ms`, reason, throttle: thrown.throttle });
  }
  if (thrown instanceof DisableKeyError) {
    return JSON.stringify({ op: "fail", run, disable_key: true, error: { ...describe(thrown), trace: undefined } });
  }
  return JSON.stringify({
    op: "fail",
    run,
    error: describe(thrown),
    permanent: thrown instanceof PermanentError,
    retry_in: thrown instanceof RetryError ? `${thrown.retryIn}ms` : undefined,
  });
}

function describe(thrown: unknown): { class?: string; message: string; trace?: string } {
  if (!isError(thrown)) return { message: fit(thrown) };
  // Not `inspect`, which would also store the error's properties. Those of HTTP clients hold the request's secrets.
  const chain = new Set<Error>();
  for (let error: unknown = thrown; isError(error) && !chain.has(error); error = error.cause) chain.add(error);
  return {
    class: fit(thrown.name === "Error" ? thrown.constructor.name : thrown.name),
    message: fit(thrown.message),
    trace: fit(Array.from(chain, (error) => error.stack).join("\nCaused by: ")),
  };
}

function isError(value: unknown): value is Error {
  return value instanceof Error || types.isNativeError(value);
}
