import type { FollowUp } from "../fields.js";
import { parse } from "../json.js";
import type { Reply } from "../messages.js";
import { serialize } from "../serialize.js";
import { type EnqueuedJob, fromFollowUp, type SentSignal } from "./jobs.js";

/** The members of a request. Each op has only some of them. */
export interface Request {
  name: string;
  step: string;
  value: unknown;
  jobs: FollowUp[];
  timeout?: string;
}

export interface Child {
  readonly journal: Journal;
  /** As JSON, once the child has ended. */
  readonly outcome?: string;
}

// The worker has this limit too. Without it, an endless loop of skipped sleeps would hang the test.
const MAX_OPERATIONS = 10_000;

/** Answers one job's durable operations from memory, as the worker does from Redis. */
export class Journal {
  /** Why the job has to be dead. */
  refusal: string | undefined;

  readonly #job: EnqueuedJob;
  readonly #signals: SentSignal[];
  readonly #add: (child: EnqueuedJob) => Child;
  /** As JSON, so that a handler cannot change what a later run gets. */
  readonly #values = new Map<string, string>();
  readonly #children = new Map<string, Child[]>();
  readonly #uses = new Map<string, number>();
  #awaitedCalls: Child[][] = [];
  #awaitedSignals: string[] = [];

  /** It removes from `signals` those that the job receives. */
  constructor(job: EnqueuedJob, signals: SentSignal[], add: (child: EnqueuedJob) => Child) {
    this.#job = job;
    this.#signals = signals;
    this.#add = add;
  }

  get awaitedSignals(): string[] {
    const running = this.#awaitedCalls.flat().filter((child) => !hasEnded(child));
    return [...this.#awaitedSignals, ...running.flatMap(({ journal }) => journal.awaitedSignals)];
  }

  get canResume(): boolean {
    return (
      this.#awaitedCalls.some((children) => children.every(hasEnded)) ||
      this.#awaitedSignals.some((name) => this.#findSignal(name) !== -1)
    );
  }

  /** Prepares for a run, which starts at the top of the handler. */
  rewind(): void {
    this.#uses.clear();
    this.#awaitedCalls = [];
    this.#awaitedSignals = [];
  }

  answer(op: string, request: Request): Reply {
    if (op === "save_step") return this.#store(request.step, request.value);
    const name = `${op} ${request.name}`;
    const use = this.#uses.get(name) ?? 0;
    this.#uses.set(name, use + 1);
    const key = `${use} ${name}`;

    const stored = this.#values.get(key);
    if (stored !== undefined) return ready(stored);
    if (this.#values.size >= MAX_OPERATIONS) {
      return this.#refuse(`The workflow has not ended after ${MAX_OPERATIONS} operations`);
    }
    if (op === "step") return { status: "run", step: key };
    if (op === "sleep") return this.#store(key, null);
    return op === "call" ? this.#call(key, request) : this.#wait(key, request);
  }

  #call(key: string, { jobs }: Request): Reply {
    if (jobs.some(({ fields }) => "id" in fields || "after_batch" in fields)) {
      return this.#refuse("A child cannot have an id or afterBatch");
    }
    const children = this.#children.get(key) ?? jobs.map((job) => this.#add(fromFollowUp(job)));
    this.#children.set(key, children);
    if (children.every(hasEnded)) return this.#store(key, parse(`[${children.map(({ outcome }) => outcome)}]`));
    this.#awaitedCalls.push(children);
    return { status: "suspended" };
  }

  #wait(key: string, { name, timeout }: Request): Reply {
    const index = this.#findSignal(name);
    if (index !== -1) return this.#store(key, { payload: this.#signals.splice(index, 1)[0]?.payload });
    if (timeout !== undefined) return this.#store(key, null);
    this.#awaitedSignals.push(name);
    return { status: "suspended" };
  }

  #findSignal(name: string): number {
    const { id, queue } = this.#job;
    return this.#signals.findIndex((signal) => signal.queue === queue && signal.jobId === id && signal.name === name);
  }

  #store(key: string, value: unknown): Reply {
    const json = serialize(value, "value", Number.POSITIVE_INFINITY);
    this.#values.set(key, json);
    return ready(json);
  }

  #refuse(reason: string): Reply {
    this.refusal ??= reason;
    return { status: "suspended" };
  }
}

function ready(json: string): Reply {
  return { status: "ready", value: parse(json) };
}

function hasEnded({ outcome }: Child): boolean {
  return outcome !== undefined;
}
