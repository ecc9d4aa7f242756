// removeOnComplete and removeOnFail. As in BullMQ, a job that finishes applies its rule to all the queue's jobs in that state.

import { setTimeout as sleep } from "node:timers/promises";
import { type Backend, inGroups } from "./backend.js";
import type { Summary } from "./records.js";
import type { KeepJobs } from "./types.js";

/** Going through the jobs that stay takes at most one part in so many of the time. */
const REST_FACTOR = 10;
/** A job's event waits this long at most for older jobs to be removed. */
const PATIENCE = 250;

export class Retention {
  readonly #backend: Backend;
  readonly #state: "succeeded" | "dead";
  readonly #onError: (error: unknown) => void;
  readonly #closing = new AbortController();
  /** The strictest rule among the jobs that the next sweep is for. */
  #rule: KeepJobs | undefined;
  #sweeps = Promise.resolve();
  #restUntil = 0;

  constructor(backend: Backend, state: "succeeded" | "dead", onError: (error: unknown) => void) {
    this.#backend = backend;
    this.#state = state;
    this.#onError = onError;
  }

  async apply(job: Pick<Summary, "id" | "entry_id">, keep: KeepJobs): Promise<void> {
    if (keep.count === 0) {
      await this.#remove(job);
      return;
    }
    const pending = this.#rule;
    this.#rule = { age: least(keep.age, pending?.age), count: least(keep.count, pending?.count), limit: keep.limit };
    if (this.#rule.limit && pending?.limit) this.#rule.limit += pending.limit;
    if (!pending) this.#sweeps = this.#sweeps.then(() => this.#sweep()).catch(this.#onError);
    await Promise.race([this.#sweeps, sleep(PATIENCE, undefined, { ref: false })]);
  }

  /** Makes the sweep that is due, without its rest. */
  close(): Promise<void> {
    this.#closing.abort();
    return this.#sweeps;
  }

  async #sweep(): Promise<void> {
    const { signal } = this.#closing;
    await sleep(Math.max(0, this.#restUntil - performance.now()), undefined, { signal }).catch(() => {});
    const { age = Number.POSITIVE_INFINITY, count = Number.POSITIVE_INFINITY, limit } = this.#rule as KeepJobs;
    this.#rule = undefined;
    const oldest = Date.now() - age * 1000;
    const began = performance.now();
    let [kept, keptUntil] = [0, began];
    const excess: Summary[] = [];
    for await (const job of this.#backend.list(this.#state)) {
      if (kept < count && Date.parse(job.finished_at ?? "") > oldest) [kept, keptUntil] = [kept + 1, performance.now()];
      else excess.push(job);
    }
    this.#restUntil = performance.now() + (keptUntil - began) * REST_FACTOR;
    await inGroups(excess.reverse().slice(0, limit), (job) => this.#remove(job));
  }

  #remove(job: Pick<Summary, "id" | "entry_id">): Promise<unknown> {
    return this.#state === "dead" ? this.#backend.purge(job) : this.#backend.remove(job);
  }
}

function least(a: number | undefined, b: number | undefined): number | undefined {
  return a === undefined || b === undefined ? (a ?? b) : Math.min(a, b);
}
