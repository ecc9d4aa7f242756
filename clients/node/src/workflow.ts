import type { JobOptions } from "./fields.js";
import type { AnyJobs, JobTypes, OutputOf, PayloadOf, TypeOf } from "./types.js";

/** The default queue is the parent's. */
export type ChildOptions = Omit<JobOptions, "id" | "dedupTtl" | "afterBatch" | "debounce" | "maxWait" | "replace"> & {
  queue?: string;
};

/** One job for `call` or `callAll`. */
export type ChildJob<Jobs extends JobTypes<Jobs> = AnyJobs> = {
  [Type in TypeOf<Jobs>]: { type: Type; payload: PayloadOf<Jobs, Type> } & ChildOptions;
}[TypeOf<Jobs>];

/** What a step resolves to. That is what its function returned, or `null` if that returned nothing. */
export type StepResult<Value> = unknown extends Value ? Value : Value extends undefined ? null : Value;

/**
 * The durable operations of a job. One that has to wait suspends the job, and its promise never settles. The handler
 * later runs again from the top, and the operations that have finished resolve to what was stored.
 *
 * Durations are in milliseconds.
 */
export interface Workflow<Jobs extends JobTypes<Jobs> = AnyJobs> {
  /**
   * Calls `work` unless its result is stored already, and stores the result, which is at most 1 MiB of JSON.
   * A result that JSON cannot carry unchanged makes the job dead. A step that throws, or is cut off before it is stored, runs again.
   */
  step<Value>(name: string, work: () => Value): Promise<StepResult<Awaited<Value>>>;
  /** Waits without taking a slot. */
  sleep(name: string, duration: number): Promise<null>;
  /** Adds a job once, and resolves to its output. Rejects with a `ChildFailedError` if it does not succeed. */
  call<Type extends TypeOf<Jobs>>(
    name: string,
    job: { type: Type; payload: PayloadOf<Jobs, Type> } & ChildOptions,
  ): Promise<OutputOf<Jobs, Type>>;
  /**
   * Adds jobs once, and resolves to their outputs in the same order.
   * If any does not succeed, it rejects with a `ChildFailedError` once all have ended.
   */
  callAll<const Children extends readonly ChildJob<Jobs>[]>(
    name: string,
    jobs: Children,
  ): Promise<{ -readonly [Index in keyof Children]: OutputOf<Jobs, Children[Index]["type"]> }>;
  /** Waits for the next signal of this name, which may have come already. `Payload` is not checked. */
  waitForSignal<Payload = unknown>(name: string, options?: { timeout?: undefined }): Promise<{ payload: Payload }>;
  /** Resolves to `null` if no signal has come within the timeout. */
  waitForSignal<Payload = unknown>(name: string, options: { timeout?: number }): Promise<{ payload: Payload } | null>;
}
