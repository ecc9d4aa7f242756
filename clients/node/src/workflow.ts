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

/** Retries for one step, which use none of the job's attempts. Durations are in milliseconds. */
export interface StepOptions {
  /** How often the step's function may be called before its error reaches the handler. */
  maxAttempts?: number;
  /** The delay before the first retry. It needs `maxAttempts`. */
  backoff?: number;
  /** The longest delay before a retry. It needs `maxAttempts`. */
  maxBackoff?: number;
}

/** What `first` waits for. Each has a name of its own. */
export interface Candidates<
  Signal extends string = string,
  Sleep extends string = string,
  Children = Record<string, ChildJob>,
> {
  signals?: readonly Signal[];
  /** The milliseconds of each sleep. */
  sleeps?: Readonly<Record<Sleep, number>>;
  jobs?: Children;
}

/** What `first` resolves to. The value is a signal's payload, a child's output, or `null` for a sleep. */
export type Winner<Jobs, Signal extends string, Sleep extends string, Children> =
  | { [Name in Signal]: { name: Name; value: unknown } }[Signal]
  | { [Name in Sleep]: { name: Name; value: null } }[Sleep]
  | {
      [Name in keyof Children]: {
        name: Name;
        value: Children[Name] extends { type: infer Type extends keyof Jobs } ? OutputOf<Jobs, Type> : unknown;
      };
    }[keyof Children];

/**
 * The durable operations of a job. One that has to wait suspends the job, and its promise never settles. The handler
 * later runs again from the top, and the operations that have finished resolve to what was stored.
 *
 * Durations are in milliseconds.
 */
export interface Workflow<Jobs extends JobTypes<Jobs> = AnyJobs> {
  /**
   * Calls `work` unless its result is stored already, and stores the result, which is at most 1 MiB of JSON.
   * A result that JSON cannot carry unchanged makes the job dead. A step that is cut off before it is stored runs again.
   * What `work` throws is stored if the handler goes on from it. If the handler fails with it, the step runs again.
   */
  step<Value>(name: string, work: () => Value, options?: StepOptions): Promise<StepResult<Awaited<Value>>>;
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
  /**
   * Waits for whichever comes first. The other children are cancelled, and the other signals stay for later waits.
   * Rejects with a `ChildFailedError` if a child ends first and has not succeeded.
   */
  first<
    Signal extends string = never,
    Sleep extends string = never,
    const Children extends Record<string, ChildJob<Jobs>> = Record<never, never>,
  >(name: string, candidates: Candidates<Signal, Sleep, Children>): Promise<Winner<Jobs, Signal, Sleep, Children>>;
  /** Marks a change to the code. It is `false` for a workflow that had passed this point before the change. */
  patched(name: string): Promise<boolean>;
  /**
   * Starts the job afresh under its id, with this payload and an empty journal. It never resolves.
   * Rejects with a `PermanentError` if follow-ups have been added, since they would be lost.
   */
  continueAsNew(payload: unknown, options?: Pick<JobOptions, "raw">): Promise<never>;
  /** Has `cleanUp` called if the workflow is cancelled from here on, the latest first. It may use these operations. */
  onCancel(cleanUp: () => unknown): void;
}
