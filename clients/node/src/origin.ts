// Tells which run has set the calling code going.

import { AsyncLocalStorage } from "node:async_hooks";
import type { Branches } from "./durable/branches.js";

/** Timers and sockets can keep this for long, so it does not hold the payload. */
export interface Origin {
  readonly id: string;
  readonly type: string | null;
  readonly queue: string;
  hasEnded: boolean;
  /** It is set while a workflow's run is under way, and gives the branches that the calling code belongs to. */
  branches?: () => Branches | undefined;
}

export const origins = new AsyncLocalStorage<Origin>();

/** What `work` starts, such as a pool with timers of its own, is never taken for a branch of the workflow. */
export function outsideBranches<Result>(work: () => Result): Result {
  const origin = origins.getStore();
  return origin ? origins.run(Object.create(origin, { branches: { value: undefined } }), work) : work();
}

export function nameOf({ id, type, queue }: Origin): string {
  return `job ${id} (${type === null ? "" : `type ${type}, `}queue ${queue})`;
}
