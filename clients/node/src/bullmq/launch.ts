// A Worker's options, as the settings of the child process that takes its jobs.

import { checkCount, checkFunction, checkSpan } from "../checks.js";
import { TEN_YEARS } from "./entry.js";
import { BASE_OPTIONS, checkOptions, toKeep } from "./options.js";
import type { WorkerOptions } from "./types.js";

const SUPPORTED = [
  ...["name", "autorun", "concurrency", "limiter", "removeOnComplete", "removeOnFail"],
  ...["maxStalledCount", "lockDuration", "settings", ...BASE_OPTIONS],
];
const NEEDLESS = ["stalledInterval", "lockRenewTime", "drainDelay", "runRetryDelay", "maximumRateLimitDelay"];
const FOR_GOOD = `${TEN_YEARS}ms`;

export function checkWorkerOptions(options: WorkerOptions | undefined): asserts options is WorkerOptions {
  if (!options?.connection) throw new TypeError("Worker requires a connection");
  checkOptions(options, "Worker", SUPPORTED, NEEDLESS);
  const { limiter, settings, lockDuration, maxStalledCount = 1 } = options;
  if (!(maxStalledCount >= 0)) throw new RangeError("maxStalledCount must be greater or equal than 0");
  if (lockDuration !== undefined) checkSpan(lockDuration, "lockDuration");
  if (settings) checkOptions(settings, "Worker's settings", ["backoffStrategy"]);
  if (settings?.backoffStrategy) checkFunction(settings.backoffStrategy, "backoffStrategy");
  toKeep(options.removeOnComplete, "removeOnComplete");
  toKeep(options.removeOnFail, "removeOnFail");
  if (!limiter) return;
  checkOptions(limiter, "limiter", ["max", "duration"]);
  checkCount(limiter.max, "limiter.max");
  checkSpan(limiter.duration, "limiter.duration");
}

/** BullMQ has no timeout, and keeps finished jobs with their data. Variables such as `ACKLINE_MAX_HISTORY` override this. */
export function toConfig(queue: string, { limiter, lockDuration }: WorkerOptions): string {
  // The lease is renewed outside the event loop, so it needs no more than an hour however long a job blocks that.
  const lease = lockDuration && `${Math.min(Math.max(Math.ceil(lockDuration), 500), 3_600_000)}ms`;
  return `
    [worker]
    ${lease ? `lease = "${lease}"` : ""}
    grace = "${FOR_GOOD}"
    dead_ttl = "${FOR_GOOD}"
    keep_payloads = true
    max_history = "1GiB"
    max_output = "64MiB"
    max_log = "1MiB"

    [queues."${queue}"]
    ${limiter ? `rate = "${limiter.max}/${Math.ceil(limiter.duration)}ms"` : ""}`;
}

export function toHello({ maxStalledCount = 1 }: WorkerOptions): object {
  const options = {
    timeout: "none",
    max_attempts: 1,
    at_most_once: maxStalledCount === 0,
    // Ackline counts a job's crashes from the third on, once it has told the culprit from the jobs beside it.
    max_crashes: Math.min(Math.max(Math.floor(maxStalledCount) - 1, 1), 2 ** 31),
    max_snooze: FOR_GOOD,
    result_ttl: FOR_GOOD,
    // So that a job that has stalled too often gets its event, and is removed like any other.
    final_run: true,
  };
  return { options: { "*": options } };
}
