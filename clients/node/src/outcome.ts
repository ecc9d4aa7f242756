import { parse } from "./json.js";

/** How a job ended. Check `state` before you read `output`. */
export type Outcome<Output = unknown> = {
  id: string;
  type: string | null;
  key: string | null;
  error: string | null;
  attempts: number;
  worker: string | null;
  durationMs: number | null;
  finishedAt: Date;
  /** The output was cut at `max_output` or dropped, so it does not have its declared type. */
  outputTruncated: boolean;
} & ({ state: "succeeded"; output: Output } | { state: "dead" | "cancelled" | "expired"; output: unknown });

/** @internal */
export interface StoredOutcome extends Pick<Outcome, "id" | "state" | "attempts"> {
  type?: string;
  key?: string;
  output?: unknown;
  output_base64?: string;
  output_truncated?: boolean;
  error?: string | null;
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
  return {
    id: stored.id,
    state: stored.state,
    type: stored.type ?? null,
    key: stored.key ?? null,
    output: (typeof output_base64 === "string" ? Buffer.from(output_base64, "base64") : output) as Output,
    outputTruncated: stored.output_truncated ?? false,
    error: stored.error ?? null,
    attempts: stored.attempts,
    worker: stored.worker ?? null,
    durationMs: stored.duration_ms ?? null,
    finishedAt: new Date(stored.finished_at),
  };
}
