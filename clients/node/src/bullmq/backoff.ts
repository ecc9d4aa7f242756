import { checkDelay } from "../checks.js";
import type { Job } from "./job.js";
import type { BackoffOptions, BackoffStrategy } from "./types.js";

/** A delay that has doubled many times is cut to this. */
const LONGEST = 50 * 365 * 86_400_000;

/** The delay after the attempt that has just failed, or `undefined` if a custom strategy gives up. */
export async function retryDelay(job: Job, error: Error, custom?: BackoffStrategy): Promise<number | undefined> {
  if (!job.opts.backoff) return 0;
  const { type, delay = 0, jitter = 0 } = job.opts.backoff as BackoffOptions;
  const attempt = job.attemptsMade + 1;
  if (type === "fixed" || type === "exponential") {
    const whole = type === "fixed" || delay === 0 ? delay : Math.min(delay * 2 ** (attempt - 1), LONGEST);
    return Math.round(whole * (1 - jitter * Math.random()));
  }
  if (!custom) throw new Error(`Unknown backoff strategy ${type}. Give the worker a settings.backoffStrategy`);
  const chosen = await custom(attempt, type, error, job);
  return chosen === -1 ? undefined : checkDelay(chosen ?? 0, "What a backoffStrategy returns");
}
