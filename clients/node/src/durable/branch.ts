// Finds out from V8's async stack which branch of a handler is running.

import { randomUUID } from "node:crypto";

/** The methods of `Run` and `CleanUp` that await the main line. Minifiers leave the names of methods alone. */
const ROOTS = ["callAcklineHandler", "callAcklineCleanUp"];
const RACE_BRANCH = "acklineRaceBranch ";

interface CallSite {
  getFunctionName(): string | null;
  /** It is set for `Promise.all`, `allSettled` and `any`. `Promise.race` leaves no frame. */
  getPromiseIndex(): number | null;
}

/** Gives the async function that awaits a member of `Promise.race` a name that shows its index. */
export function markRaceBranch(member: () => unknown, index: number): void {
  Object.defineProperty(member, "name", { value: RACE_BRANCH + index });
}

/** The indexes that lead to the calling code, such as `2.0`, or `undefined` on the main line. */
export function currentBranch(): string | undefined {
  const path: number[] = [];
  for (const site of callSites()) {
    const index = site.getPromiseIndex();
    const name = site.getFunctionName() ?? "";
    if (index !== null) path.unshift(index);
    else if (name.startsWith(RACE_BRANCH)) path.unshift(Number(name.slice(RACE_BRANCH.length)));
    else if (ROOTS.includes(name)) return path.length > 0 ? path.join(".") : undefined;
  }
  // Nothing awaits this code yet, or several things do. So no other request is known to share its branch.
  return randomUUID();
}

function callSites(): CallSite[] {
  const { prepareStackTrace, stackTraceLimit } = Error;
  const holder: { stack?: unknown } = {};
  try {
    // An assignment would throw under --frozen-intrinsics.
    Reflect.set(Error, "prepareStackTrace", (_: Error, sites: CallSite[]) => sites);
    Reflect.set(Error, "stackTraceLimit", Number.POSITIVE_INFINITY);
    Error.captureStackTrace(holder);
    return Array.isArray(holder.stack) ? holder.stack : [];
  } finally {
    Reflect.set(Error, "prepareStackTrace", prepareStackTrace);
    Reflect.set(Error, "stackTraceLimit", stackTraceLimit);
  }
}
