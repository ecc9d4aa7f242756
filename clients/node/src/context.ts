import { AsyncResource } from "node:async_hooks";

/** Calls a function, with what every `AsyncLocalStorage` holds in this context. */
export type Context = <Result>(work: () => Result) => Result;

/**
 * Remembers the current async context, and returns a function that makes a new copy of it. What one job changes in its
 * copy, as with `enterWith`, reaches neither the original nor another job.
 */
export function captureContext(): () => Context {
  const original = new AsyncResource("AcklineApp");
  return () => {
    const copy = original.runInAsyncScope(() => new AsyncResource("AcklineJob"));
    return (work) => copy.runInAsyncScope(work);
  };
}
