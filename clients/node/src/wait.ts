import { setTimeout as sleep } from "node:timers/promises";
import { checkKnown, checkSpan } from "./checks.js";
import { UnknownOutcomeError, WaitTimeoutError } from "./errors.js";
import { StreamRefused } from "./tickets.js";

export interface WaitOptions {
  /** How many milliseconds to wait. The default is a minute. */
  timeout?: number;
  /** Ends the wait, but not the job. */
  signal?: AbortSignal;
}

const LONGEST_TIMER = 2 ** 31 - 1;
const REFUSAL = /^(ERR|NOAUTH|NOPERM|WRONGPASS|WRONGTYPE) /;

/**
 * @internal Calls `start` for the job's id, and then `read` until it returns an outcome.
 *
 * A blocking read would stall the user's other commands, or else cost a connection for each wait. So this polls, with
 * pauses that are a small part of the time waited so far.
 */
export async function waitFor<Found>(
  options: WaitOptions,
  start: () => string | Promise<string>,
  read: () => Promise<Found | undefined>,
): Promise<Found> {
  checkKnown(options, ["timeout", "signal"]);
  const { signal } = options;
  const timeout = checkSpan(options.timeout ?? 60_000, "timeout");
  if (timeout > LONGEST_TIMER) throw new RangeError("A wait's timeout must be at most 24 days");
  signal?.throwIfAborted();

  let id: string | undefined;
  let cause: unknown;
  let over = false;

  async function poll(resolve: (outcome: Found) => void): Promise<void> {
    id = await start();
    const began = performance.now();
    while (!over) {
      try {
        const outcome = await read();
        if (outcome !== undefined) return resolve(outcome);
        cause = undefined;
      } catch (error) {
        // The outcome outlasts a lost connection or a failover, so only Redis's refusal ends the wait.
        if (error instanceof Error && REFUSAL.test(error.message)) throw error;
        if (error instanceof UnknownOutcomeError && !(error instanceof StreamRefused)) throw error;
        cause = error;
      }
      await sleep(Math.min(2 + (performance.now() - began) / 5, 250), undefined, { ref: false });
    }
  }

  let timer: NodeJS.Timeout | undefined;
  let abort = () => {};
  try {
    // Clients hold commands back while Redis is away, so the timeout cannot depend on a reply.
    return await new Promise((resolve, reject) => {
      abort = () => reject(signal?.reason);
      signal?.addEventListener("abort", abort);
      const tooLate = () => new WaitTimeoutError(id, timeout, cause ? { cause } : {});
      timer = setTimeout(() => reject(cause instanceof StreamRefused ? cause : tooLate()), timeout);
      poll(resolve).catch(reject);
    });
  } finally {
    over = true;
    clearTimeout(timer);
    signal?.removeEventListener("abort", abort);
  }
}
