import { randomUUID } from "node:crypto";
import { addInChunks, type Entry } from "./bulk.js";
import { checkFunction, checkKnown, checkPrefix, checkQueue } from "./checks.js";
import {
  checkEach,
  checkShape,
  type Fields,
  type JobOptions,
  type SignalOptions,
  toFields,
  toSignalFields,
} from "./fields.js";
import {
  insert,
  insertSync,
  isOutboxTicket,
  type OutboxTicket,
  type PostgresClient,
  RECORD,
  type Recorder,
  refusePool,
  replyStreamOf,
  type SqlRunner,
  withTicket,
} from "./outbox.js";
import { fromStored, type Outcome, toOutcome } from "./outcome.js";
import { type RedisClient, type Send, sender } from "./redis.js";
import { withTrace } from "./telemetry/index.js";
import { Memory, search, type Target, type Ticket } from "./tickets.js";
import type { AnyJobs, JobTypes, OutputOf, PayloadOf, TypeOf } from "./types.js";
import { variable } from "./variables.js";
import { type WaitOptions, waitFor } from "./wait.js";

export interface QueueOptions {
  /** The workers' `prefix` setting. The default is the variable `ACKLINE_PREFIX`, or else `ackline`. */
  prefix?: string;
  /** Options for every job that this `Queue` adds. A job's own options override them. */
  defaults?: Omit<JobOptions, (typeof NO_DEFAULT)[number]>;
}

/** These make sense only for one job. */
const NO_DEFAULT = ["id", "replyTo", "afterBatch", "runAt", "debounce", "maxWait", "replace", "raw"] as const;

/** Gets each job before it is added, and returns the job to add in its place. */
export type EnqueueMiddleware<Jobs extends JobTypes<Jobs> = AnyJobs> = (job: NewJob<Jobs>) => NewJob<Jobs>;

/** One job for `enqueueMany`. */
export type NewJob<Jobs extends JobTypes<Jobs> = AnyJobs> = {
  [Type in TypeOf<Jobs>]: { type: Type; payload: PayloadOf<Jobs, Type> } & JobOptions;
}[TypeOf<Jobs>];

/** Adds jobs to one queue, and waits for their outcomes. It opens no connection, so there is nothing to close. */
export class Queue<Jobs extends JobTypes<Jobs> = AnyJobs> {
  readonly name: string;
  readonly #stream: string;
  readonly #sender: Send | undefined;
  readonly #record: Recorder[typeof RECORD];
  readonly #defaults: JobOptions;
  readonly #middleware: EnqueueMiddleware[] = [];
  readonly #memory = new Memory();

  /** With `null` in place of a Redis client, it can only add jobs through the outbox. */
  constructor(name: string, redis: RedisClient | null, options: QueueOptions = {}) {
    checkKnown(options, ["prefix", "defaults"]);
    const prefix = checkPrefix(options.prefix ?? variable("ACKLINE_PREFIX") ?? "ackline");
    this.#defaults = checkDefaults(options.defaults ?? {});
    this.name = checkQueue(name);
    this.#stream = `${prefix}:{${name}}`;
    this.#sender = redis === null ? undefined : sender(redis);
    this.#record = (redis as Recorder | null)?.[RECORD];
  }

  /** Adds a middleware for the jobs that this `Queue` adds. They are called in the order in which they were added. */
  use(middleware: EnqueueMiddleware<Jobs>): this {
    this.#middleware.push(checkFunction(middleware, "The middleware") as unknown as EnqueueMiddleware);
    return this;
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
    return (await this.#add(this.#toEntry(type, payload, options))).id;
  }

  /** The same as `enqueue`, but it returns a ticket with which any `Queue` of this name can wait for exactly this job. */
  async submit<Type extends TypeOf<Jobs>>(
    type: Type,
    payload: PayloadOf<Jobs, Type>,
    options: JobOptions = {},
  ): Promise<Ticket> {
    return { ...((await this.#add(this.#toEntry(type, payload, options))).ticket as Ticket) };
  }

  /**
   * Writes a job to the outbox, in the connection's transaction, so that it exists only if that commits.
   * It needs no Redis. The ticket has the job's id, and `wait` takes it after the commit.
   */
  async enqueueIn<Type extends TypeOf<Jobs>>(
    connection: PostgresClient | SqlRunner,
    type: Type,
    payload: PayloadOf<Jobs, Type>,
    options: JobOptions = {},
  ): Promise<OutboxTicket> {
    refusePool(connection);
    const { fields, ticket } = withTicket(this.#toEntry(type, payload, options).fields);
    if (this.#record) this.#record(this.name, fields);
    else await insert(connection, this.name, fields);
    return ticket;
  }

  /** The same as `enqueueIn`, for a transaction that cannot await, as in better-sqlite3. It throws if it fails. */
  enqueueInSync<Type extends TypeOf<Jobs>>(
    connection: SqlRunner,
    type: Type,
    payload: PayloadOf<Jobs, Type>,
    options: JobOptions = {},
  ): OutboxTicket {
    refusePool(connection);
    const { fields, ticket } = withTicket(this.#toEntry(type, payload, options).fields);
    if (this.#record) this.#record(this.name, fields);
    else insertSync(connection, this.name, fields);
    return ticket;
  }

  /**
   * Adds any number of jobs, and returns their ids. If one is not valid, none is sent.
   * If Redis fails meanwhile, an `EnqueueManyError` says which were added.
   */
  async enqueueMany(jobs: Iterable<NewJob<Jobs>>): Promise<string[]> {
    // Without a client, the jobs would be reported as perhaps added.
    this.#redis();
    const entries = checkEach(jobs, ({ type, payload, ...options }) => this.#toEntry(type, payload, options));
    return addInChunks(entries, async (entry) => (await this.#add(entry)).id);
  }

  /** Adds a job, and returns its outcome, whether it succeeded or not. */
  async enqueueAndWait<Type extends TypeOf<Jobs>>(
    type: Type,
    payload: PayloadOf<Jobs, Type>,
    options: Omit<JobOptions, "replyTo"> & { wait?: WaitOptions } = {},
  ): Promise<Outcome<OutputOf<Jobs, Type>>> {
    const { wait = {}, ...job }: JobOptions & { wait?: WaitOptions } = options;
    if (job.replyTo !== undefined) throw new TypeError("enqueueAndWait chooses replyTo itself");
    const send = this.#redis();
    const replyTo = randomUUID();
    const replies = `${this.#stream}:reply:${replyTo}`;
    const entry = this.#toEntry(type, payload, { ...job, replyTo });
    let target: Target | undefined;

    const outcome = await waitFor(
      wait,
      async () => {
        target = await this.#add(entry);
        return target.id;
      },
      () => firstReply(send, replies),
    );
    if (target) target.answered = true;
    // The stream expires by itself, so a failure to free it early does no harm.
    send("del", replies).catch(() => {});
    return toOutcome(outcome);
  }

  /** Returns the outcome of the job with this id or ticket, once it has one. Outcomes are kept for `result_ttl`. */
  async wait<Type extends TypeOf<Jobs> = TypeOf<Jobs>>(
    job: string | Ticket | OutboxTicket,
    options: WaitOptions = {},
  ): Promise<Outcome<OutputOf<Jobs, Type>>> {
    const send = this.#redis();
    if (isOutboxTicket(job)) {
      const replyTo = replyStreamOf(job);
      if (replyTo === null) return this.wait<Type>(job.id, options);
      // The stream is left to expire, since others can wait with the same ticket.
      const read = () => firstReply(send, `${this.#stream}:reply:${replyTo}`);
      return toOutcome(await waitFor(options, () => job.id, read));
    }
    const target = this.#memory.target(job);
    const read = () => search(send, this.#stream, target);
    return fromStored(await waitFor(options, () => target.id, read));
  }

  /** Sends a signal to a workflow on this queue. One that comes before the job's `waitForSignal` is kept. */
  async signal(jobId: string, name: string, payload?: unknown, options: SignalOptions = {}): Promise<void> {
    await this.#append(toSignalFields(jobId, name, payload, options));
  }

  #redis(): Send {
    if (this.#sender) return this.#sender;
    throw new TypeError("This Queue has no Redis client, so it can only add jobs through the outbox");
  }

  #toEntry(type: string, payload: unknown, given: JobOptions): Entry {
    const options = withTrace(withDefaults(checkShape(given), this.#defaults));
    if (this.#middleware.length === 0) return toEntry(type, payload, options);
    let job: NewJob = { ...options, type, payload, meta: { ...options.meta } };
    for (const middleware of this.#middleware) {
      job = middleware(job);
      if (job?.type === undefined) throw new TypeError("A Queue's middleware must return the job, and cannot be async");
    }
    const { type: newType, payload: newPayload, ...newOptions } = job;
    return toEntry(newType, newPayload, newOptions);
  }

  async #add({ fields, job, hasDedupTtl }: Entry): Promise<Target> {
    const entryId = await this.#append(fields);
    return this.#memory.add({ ...job, id: job.id ?? entryId, entryId }, hasDedupTtl);
  }

  async #append(fields: Fields): Promise<string> {
    try {
      return String(await this.#redis()("xadd", this.#stream, "*", ...fields.flat()));
    } catch (error) {
      // The `TimeoutError` of node-redis has neither a message nor a name.
      if (error instanceof Error) error.message ||= `The Redis client gave up with a ${error.constructor.name}`;
      throw error;
    }
  }
}

async function firstReply(send: Send, replies: string): Promise<string | undefined> {
  const entries = (await send("xrange", replies, "-", "+", "COUNT", "1")) as [unknown, unknown[]][];
  const reply = entries[0]?.[1].map(String);
  return reply?.find((_, index) => index % 2 === 1 && reply[index - 1] === "result");
}

function checkDefaults(defaults: JobOptions): JobOptions {
  const single = NO_DEFAULT.find((name) => defaults[name] !== undefined);
  if (single) throw new TypeError(`${single} is for one job, and cannot be a default`);
  toFields(null, null, { ...defaults, id: "any" });
  return { ...defaults };
}

function withDefaults(options: JobOptions, defaults: JobOptions): JobOptions {
  if (Object.keys(defaults).length === 0) return options;
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  const merged: JobOptions = { ...defaults, ...Object.fromEntries(given) };
  if (options.id === undefined) merged.dedupTtl = options.dedupTtl;
  if (options.meta && defaults.meta) merged.meta = { ...defaults.meta, ...options.meta };
  return merged;
}

function toEntry(type: string | null, payload: unknown, options: JobOptions): Entry {
  const fields = toFields(type, payload, options);
  const { id, key = null, debounce, replace = false } = options;
  const job = { id, type, key, replaces: replace || debounce !== undefined };
  return { fields, job, hasDedupTtl: options.dedupTtl !== undefined };
}
