// Tells whether some of a workflow's code waits for something other than its operations.

import { markRaceBranch } from "./branch.js";
import { Waiters } from "./waiters.js";

/**
 * The main line is a branch, and so is each unsettled member of a `Promise.all` or its like. A branch at rest awaits
 * one thing: an operation, other branches, or something outside the workflow. Only the first two can be seen, so the
 * code is busy if there are more branches than such waits.
 */
export class Branches {
  readonly #onChange: () => void;
  readonly #members = new Set<object>();
  /** The losers of races that have ended with no operation open. Most are timeouts, which may never settle. */
  readonly #dormant = new Set<object>();
  #waits = 0;
  #operations = 0;

  constructor(onChange: () => void) {
    this.#onChange = onChange;
  }

  get isBusy(): boolean {
    return 1 + this.#members.size - this.#dormant.size > this.#waits;
  }

  /** Returns the promise that the workflow gets for an operation. */
  operation<Value>(promise: Promise<Value>): Promise<Value> {
    this.#operations++;
    return this.#watch(promise, () => this.#operations--);
  }

  /** Calls `combine`, which is `Promise.all` or its like, with each of the values as a branch. */
  join(values: unknown[], kind: string, combine: (members: unknown[]) => Promise<unknown>): Promise<unknown> {
    const isRace = kind === "race" || kind === "any";
    const members = values.map((value) => this.#toMember(value, isRace));
    if (kind === "race") members.forEach(markRaceBranch);
    return this.#watch(combine(members.map((member) => member())), () => {
      if (!isRace || this.#operations > 0) return;
      for (const member of members) if (this.#members.has(member)) this.#dormant.add(member);
    });
  }

  /** For when a branch other than the main line has come to an operation by itself, since that may be a loser. */
  wakeLosers(): void {
    this.#dormant.clear();
  }

  /** Nothing else here may wait for the value, since V8's async stack ends at a promise with two reactions. */
  #toMember(value: unknown, canLose: boolean): () => Promise<unknown> {
    const member = async () => {
      const waiters = this.#newWaiters();
      this.#members.add(member);
      // The loser of a race is often awaited again, or put in the next race. The wait below must not count as that.
      if (canLose) void Promise.resolve().then(() => waiters.watch(value));
      try {
        return await value;
      } finally {
        this.#members.delete(member);
        this.#dormant.delete(member);
        waiters.release();
      }
    };
    return member;
  }

  #watch<Value>(promise: Promise<Value>, onSettled: () => void): Promise<Value> {
    const waiters = this.#newWaiters();
    const watched = (async () => {
      try {
        return await promise;
      } finally {
        onSettled();
        waiters.release();
      }
    })();
    waiters.watch(watched);
    this.#onChange();
    return watched;
  }

  #newWaiters(): Waiters {
    return new Waiters((difference) => {
      this.#waits += difference;
      this.#onChange();
    });
  }
}
