import { checkDelay, checkKnown } from "./checks.js";
import { hasOutput, type Outcome } from "./outcome.js";

/** Throw it from a handler to make the job dead, with no retry. */
export class PermanentError extends Error {
  override name = "PermanentError";
}

/** A job that a workflow called did not succeed, or its output was not stored. Uncaught, it makes the job dead. */
export class ChildFailedError extends PermanentError {
  override name = "ChildFailedError";

  /** @param outcomes Those of all the call's jobs, in order. */
  constructor(
    call: string,
    readonly outcomes: readonly Outcome[],
  ) {
    const failed = outcomes.filter((outcome) => !hasOutput(outcome));
    const count = outcomes.length > 1 ? ` for ${failed.length} of ${outcomes.length} jobs` : "";
    super(`The call "${call}" failed${count}${failed[0] ? `. ${explain(failed[0])}` : ""}`);
  }
}

function explain({ id, state, error, outputError }: Outcome): string {
  if (state === "succeeded") return `The output of job ${id} was not stored: ${outputError}`;
  return `Job ${id} is ${state}${error ? `: ${error}` : ""}`;
}

/** Throw it from a handler to fail this attempt, and retry in `retryIn` milliseconds instead of after the backoff. */
export class RetryError extends Error {
  override name = "RetryError";
  readonly retryIn: number;

  constructor(message: string, options: { retryIn: number; cause?: unknown }) {
    checkKnown(options, ["retryIn", "cause"]);
    super(message, options);
    this.retryIn = checkDelay(options.retryIn, "retryIn");
  }
}

/**
 * Throw it from a handler to run the job again in `delay` milliseconds, without spending an attempt.
 * With `throttle`, the whole queue is held meanwhile.
 */
export class Snooze extends Error {
  override name = "Snooze";
  readonly delay: number;
  readonly throttle: boolean;

  constructor(delay: number, options: { reason?: string; throttle?: boolean } = {}) {
    checkKnown(options, ["reason", "throttle"]);
    super(options.reason);
    this.delay = checkDelay(delay, "delay");
    this.throttle = Boolean(options.throttle);
  }
}

/**
 * Throw it from a handler to disable the job's key, which holds its jobs until it is resumed.
 * A job without a key is dead.
 */
export class DisableKeyError extends Error {
  override name = "DisableKeyError";
}

export type CancelReason = "timeout" | "cancelled" | "shutdown" | "lost";

/** The `reason` of a job's aborted signal. */
export class CancelledError extends Error {
  override name = "CancelledError";

  constructor(readonly reason: CancelReason) {
    super(`The job was told to stop (${reason})`);
  }
}

/** No outcome came in time. The job itself is not affected. */
export class WaitTimeoutError extends Error {
  override name = "WaitTimeoutError";

  /** @param id The job's id, or `undefined` if Redis has not confirmed that the job was added. */
  constructor(
    readonly id: string | undefined,
    timeout: number,
    options?: { cause?: unknown },
  ) {
    const what = id === undefined ? "Redis to add the job" : `the outcome of job ${id}`;
    super(`Timed out after ${timeout} ms waiting for ${what}`, options);
  }
}

/** A job's outcome has been overwritten, or cannot be told from that of another job with its id. */
export class UnknownOutcomeError extends Error {
  override name = "UnknownOutcomeError";

  constructor(
    readonly id: string,
    reason: string,
    options?: { cause?: unknown },
  ) {
    super(`The outcome of job ${id} is unknown: ${reason}`, options);
  }
}

/** `enqueueMany` failed on its way. Each job's index in the list is in exactly one of the three members. */
export class EnqueueManyError extends Error {
  override name = "EnqueueManyError";

  /**
   * @param added The ids of the jobs that Redis has, by their indexes.
   * @param maybeAdded The jobs for which no answer came. It is safe to send those that have an `id` again.
   * @param notAdded The jobs that Redis refused, or that were never sent.
   */
  constructor(
    readonly added: ReadonlyMap<number, string>,
    readonly maybeAdded: readonly number[],
    readonly notAdded: readonly number[],
    options: { cause: unknown },
  ) {
    const counts = [
      `Added: ${toRanges([...added.keys()])}.`,
      `Maybe added: ${toRanges(maybeAdded)}.`,
      `Not added: ${toRanges(notAdded)}.`,
    ];
    const why = options.cause instanceof Error ? options.cause.message : String(options.cause);
    super(`Adding the jobs failed (${why}). ${counts.join(" ")}`, options);
  }
}

/** Such as `4 (indexes 0-2, 7)`. */
function toRanges(indexes: readonly number[]): string {
  if (indexes.length === 0) return "none";
  const firsts = indexes.filter((index, at) => indexes[at - 1] !== index - 1);
  const lasts = indexes.filter((index, at) => indexes[at + 1] !== index + 1);
  const ranges = firsts.map((first, at) => (first === lasts[at] ? first : `${first}-${lasts[at]}`));
  if (ranges.length > 10) ranges.splice(10, ranges.length, "…");
  return `${indexes.length} (${indexes.length === 1 ? "index" : "indexes"} ${ranges.join(", ")})`;
}
