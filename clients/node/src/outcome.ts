import { parse } from "./json.js";

/** How a job ended. Check `state` before you read `output`. */
export type Outcome<Output = unknown> = {
  id: string;
  /** What the job's `XADD` returned. */
  entryId: string | null;
  type: string | null;
  key: string | null;
  tags: string[];
  error: string | null;
  /** The parts of `error`, if a handler has thrown it. */
  errorClass: string | null;
  errorMessage: string | null;
  errorTrace: string | null;
  attempts: number;
  worker: string | null;
  durationMs: number | null;
  finishedAt: Date;
  /** The output was not stored, so reading `output` throws an `OutputUnavailableError`. */
  outputTruncated: boolean;
  /** Why the output was not stored. */
  outputError: string | null;
  /** An http handler's reply held a credential, which the worker has taken out of the output. */
  outputRedacted: boolean;
} & ({ state: "succeeded"; output: Output } | { state: "dead" | "cancelled" | "expired"; output: unknown });

/** A job has done its work, but its output was not stored. */
export class OutputUnavailableError extends Error {
  override name = "OutputUnavailableError";

  constructor(
    readonly id: string,
    reason: string,
  ) {
    super(`The output of job ${id} was not stored: ${reason}`);
  }
}

/** @internal */
export interface StoredOutcome extends Pick<Outcome, "id" | "state" | "attempts"> {
  entry_id?: string;
  first_entry_id?: string;
  type?: string;
  key?: string;
  tags?: string[];
  output?: unknown;
  output_base64?: string;
  output_truncated?: boolean;
  output_dropped?: boolean;
  output_redacted?: boolean;
  output_error?: string;
  error?: string | null;
  error_class?: string;
  error_message?: string;
  error_trace?: string;
  worker?: string | null;
  duration_ms?: number | null;
  finished_at: string;
}

/** @internal */
export function toOutcome<Output>(json: string): Outcome<Output> {
  return fromStored(parse(json) as StoredOutcome);
}

/** @internal */
export function hasOutput({ state, outputTruncated }: Outcome): boolean {
  return state === "succeeded" && !outputTruncated;
}

/** @internal */
export function fromStored<Output>(stored: StoredOutcome): Outcome<Output> {
  const { output = null, output_base64 } = stored;
  return guardOutput({
    id: stored.id,
    entryId: stored.entry_id ?? null,
    state: stored.state,
    type: stored.type ?? null,
    key: stored.key ?? null,
    tags: stored.tags ?? [],
    output: (typeof output_base64 === "string" ? Buffer.from(output_base64, "base64") : output) as Output,
    outputTruncated: stored.output_truncated ?? false,
    outputError: whyNotStored(stored),
    outputRedacted: stored.output_redacted ?? false,
    error: stored.error ?? null,
    errorClass: stored.error_class ?? null,
    errorMessage: stored.error_message ?? null,
    errorTrace: stored.error_trace ?? null,
    attempts: stored.attempts,
    worker: stored.worker ?? null,
    durationMs: stored.duration_ms ?? null,
    finishedAt: new Date(stored.finished_at),
  });
}

/** @internal Makes `output` throw if it was not stored. It is then not enumerable, so the whole can still be logged. */
export function guardOutput<Result extends { id: string; outputError: string | null }>(result: Result): Result {
  const { id, outputError } = result;
  if (outputError === null) return result;
  return Object.defineProperty(result, "output", {
    enumerable: false,
    get() {
      throw new OutputUnavailableError(id, outputError);
    },
  });
}

function whyNotStored({ output_truncated, output_dropped, output_error }: StoredOutcome): string | null {
  if (!output_truncated) return null;
  return output_error ?? (output_dropped ? "Redis was full" : "it was larger than max_output");
}
