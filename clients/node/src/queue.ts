import { randomUUID } from "node:crypto";
import { addInChunks, type Entry } from "./bulk.js";
import { checkKnown, checkName, checkQueue } from "./checks.js";
import { checkEach, type JobOptions, type SignalOptions, toFields, toSignalFields } from "./fields.js";
import { type Outcome, toOutcome } from "./outcome.js";
import { type RedisClient, type Send, sender } from "./redis.js";
import type { AnyJobs, JobTypes, OutputOf, PayloadOf, TypeOf } from "./types.js";
import { variable } from "./variables.js";
import { type WaitOptions, waitFor } from "./wait.js";

export interface QueueOptions {
  /** The workers' `prefix` setting. The default is the variable `ACKLINE_PREFIX`, or else `ackline`. */
  prefix?: string;
}

/** One job for `enqueueMany`. */
export type NewJob<Jobs extends JobTypes<Jobs> = AnyJobs> = {
  [Type in TypeOf<Jobs>]: { type: Type; payload: PayloadOf<Jobs, Type> } & JobOptions;
}[TypeOf<Jobs>];

/** Adds jobs to one queue, and waits for their outcomes. It opens no connection, so there is nothing to close. */
export class Queue<Jobs extends JobTypes<Jobs> = AnyJobs> {
  readonly name: string;
  readonly #stream: string;
  readonly #send: Send;

  constructor(name: string, redis: RedisClient, options: QueueOptions = {}) {
    checkKnown(options, ["prefix"]);
    const prefix = checkName(options.prefix ?? variable("ACKLINE_PREFIX") ?? "ackline", "prefix");
    if (/[{}]/.test(prefix)) throw new TypeError("prefix must not have braces");
    this.name = checkQueue(name);
    this.#stream = `${prefix}:{${name}}`;
    this.#send = sender(redis);
  }

  /**
   * Adds a job, and returns its id. A `Uint8Array` is sent as it is, and any other payload as JSON.
   * A payload that would not arrive unchanged is refused with a `TypeError`.
   */
  async enqueue<Type extends TypeOf<Jobs>>(
    type: Type,
    payload: PayloadOf<Jobs, Type>,
    options: JobOptions = {},
  ): Promise<string> {
    return this.#add({ fields: toFields(type, payload, options), id: options.id });
  }

  /**
   * Adds any number of jobs, and returns their ids. If one is not valid, none is sent.
   * If Redis fails meanwhile, an `EnqueueManyError` says which were added.
   */
  async enqueueMany(jobs: Iterable<NewJob<Jobs>>): Promise<string[]> {
    const entries = checkEach(jobs, ({ type, payload, ...options }) => ({
      fields: toFields(type, payload, options),
      id: options.id,
    }));
    return addInChunks(entries, (entry) => this.#add(entry));
  }

  /** Adds a job, and returns its outcome, whether it succeeded or not. */
  async enqueueAndWait<Type extends TypeOf<Jobs>>(
    type: Type,
    payload: PayloadOf<Jobs, Type>,
    options: Omit<JobOptions, "replyTo"> & { wait?: WaitOptions } = {},
  ): Promise<Outcome<OutputOf<Jobs, Type>>> {
    const { wait = {}, ...job }: JobOptions & { wait?: WaitOptions } = options;
    if (job.replyTo !== undefined) throw new TypeError("enqueueAndWait chooses replyTo itself");
    const replyTo = randomUUID();
    const replies = `${this.#stream}:reply:${replyTo}`;
    const fields = toFields(type, payload, { ...job, replyTo });

    const outcome = await waitFor(
      wait,
      () => this.#add({ fields, id: job.id }),
      async () => {
        const entries = (await this.#send("xrange", replies, "-", "+", "COUNT", "1")) as [unknown, unknown[]][];
        const reply = entries[0]?.[1].map(String);
        return reply?.find((_, index) => index % 2 === 1 && reply[index - 1] === "result");
      },
    );
    // The stream expires by itself, so a failure to free it early does no harm.
    this.#send("del", replies).catch(() => {});
    return toOutcome(outcome);
  }

  /** Returns the outcome of the job with this id, once it has one. Outcomes are kept for `result_ttl`. */
  async wait<Type extends TypeOf<Jobs> = TypeOf<Jobs>>(
    id: string,
    options: WaitOptions = {},
  ): Promise<Outcome<OutputOf<Jobs, Type>>> {
    const key = `${this.#stream}:result:${checkName(id, "id")}`;
    const read = async () => (await this.#send("get", key))?.toString();
    return toOutcome(await waitFor(options, () => id, read));
  }

  /** Sends a signal to a workflow on this queue. One that comes before the job's `waitForSignal` is kept. */
  async signal(jobId: string, name: string, payload?: unknown, options: SignalOptions = {}): Promise<void> {
    await this.#add({ fields: toSignalFields(jobId, name, payload, options), id: options.id });
  }

  async #add({ fields, id }: Entry): Promise<string> {
    try {
      const entryId = await this.#send("xadd", this.#stream, "*", ...fields.flat());
      return id ?? String(entryId);
    } catch (error) {
      // The `TimeoutError` of node-redis has neither a message nor a name.
      if (error instanceof Error) error.message ||= `The Redis client gave up with a ${error.constructor.name}`;
      throw error;
    }
  }
}
