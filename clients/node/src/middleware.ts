import { PermanentError } from "./errors.js";
import type { Job } from "./job.js";
import type { Dispatch } from "./run.js";
import type { AnyJobs, JobTypes } from "./types.js";

/**
 * Runs around each handler, which it calls with `await next()`. It can throw to end the run another way.
 * The job's output is always the handler's, and an error that the middleware catches still fails the job.
 */
export type Middleware<Jobs extends JobTypes<Jobs> = AnyJobs> = (
  payload: unknown,
  job: Job<Jobs>,
  next: () => Promise<unknown>,
) => unknown;

/** @internal No slip in a middleware, such as a missing `await` or `return`, may pass for the job's success. */
export function around(middleware: Middleware, inner: Dispatch): Dispatch {
  return async (payload, job) => {
    let running: Promise<unknown> | undefined;
    let hasEnded = false;
    let isOpen = true;
    async function call(): Promise<unknown> {
      try {
        return await inner(payload, job);
      } finally {
        hasEnded = true;
      }
    }
    function next(): Promise<unknown> {
      if (running) throw new PermanentError("A middleware has called next() twice");
      if (!isOpen) return Promise.resolve();
      running = call();
      return running;
    }
    try {
      await middleware(payload, job, next);
      isOpen = false;
    } catch (thrown) {
      isOpen = false;
      // A retry must not start beside a handler that is still running.
      if (!hasEnded) await running?.catch(() => {});
      throw thrown;
    }
    if (!running) throw new PermanentError("A middleware has ended without calling next(), so the job has not run");
    return await running;
  };
}
