import type { JobOptions } from "./fields.js";
import type { AnyJobs, JobTypes, PayloadOf, TypeOf } from "./types.js";
import type { Workflow } from "./workflow.js";

export type LogLevel = "debug" | "info" | "warn" | "error";

/** How the members of a batch ended. */
export interface FinishedBatch {
  name: string;
  succeeded: number;
  dead: number;
  cancelled: number;
  expired: number;
}

/** A handler's second argument. */
export interface Job<Jobs extends JobTypes<Jobs> = AnyJobs> {
  readonly id: string;
  readonly type: string | null;
  readonly queue: string;
  /** Counts from 1. */
  readonly attempt: number;
  readonly maxAttempts: number;
  readonly key: string | null;
  /** The same in every run of this job. Pass it to services that drop repeated requests. */
  readonly idempotencyKey: string;
  readonly meta: Readonly<Record<string, string>>;
  readonly batch: string | null;
  /** The totals, if this job is a batch's callback. */
  readonly finishedBatch: FinishedBatch | null;
  readonly traceparent: string | null;
  readonly tracestate: string | null;
  /** When the job was first added, by Redis's clock. */
  readonly enqueuedAt: Date;
  /** When the job times out. */
  readonly deadline: Date;
  /** Aborts when the job should stop. Its `reason` is then a `CancelledError`. */
  readonly signal: AbortSignal;
  /** What the job last saved, or `null`. It outlasts timeouts, crashes and snoozes. Throwing any other error clears it. */
  readonly checkpoint: unknown;
  /** Durable steps, sleeps, calls of other jobs and waits for signals. */
  readonly workflow: Workflow<Jobs>;

  /** Resolves once the value, at most 1 MiB of JSON, is in Redis. `null` deletes the checkpoint. */
  saveCheckpoint(value: unknown): Promise<void>;
  /** Reports at most 4 KiB of JSON, which `ackline job show` prints. */
  progress(value: unknown): void;
  /** Writes to the job's log, and to the worker's. The default level is `info`. */
  log(message: string, level?: LogLevel): void;
  /** Adds a job in the step that records this one's success. The default queue is this job's. */
  followUp<Type extends TypeOf<Jobs>>(
    type: Type,
    payload: PayloadOf<Jobs, Type>,
    options?: JobOptions & { queue?: string },
  ): void;
}
