// Tells the code inside a step's function from the code that runs beside it, as under Promise.all.

import { AsyncLocalStorage } from "node:async_hooks";
import { PermanentError } from "../errors.js";
import { outsideBranches } from "../origin.js";

interface Scope {
  owner: object;
  name: string;
}

const storage = new AsyncLocalStorage<Scope>();
// A timer or a socket that a step has made carries the step's scope for longer than the step runs.
const open = new Set<Scope>();

export async function runInStep(owner: object, name: string, work: () => unknown): Promise<unknown> {
  const scope = { owner, name };
  open.add(scope);
  try {
    return await storage.run(scope, outsideBranches, work);
  } finally {
    open.delete(scope);
    // Before Node 24, an enabled storage slows every promise in the process.
    if (open.size === 0) storage.disable();
  }
}

/** A stored step's function is not called again, so a replay would miss whatever it had asked for. */
export function checkOutsideStep(owner: object, method: string): void {
  const scope = storage.getStore();
  if (scope?.owner !== owner || !open.has(scope)) return;
  throw new PermanentError(`${method} cannot be called inside a step. Move it out of the step "${scope.name}"`);
}
