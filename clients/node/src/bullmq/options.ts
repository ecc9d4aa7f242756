// No option is ignored silently: it works, it throws, or it only tunes a mechanism that Ackline lacks and gets a warning.

import { checkCount, checkDelay, checkSpanOrZero } from "../checks.js";
import { UNSUPPORTED } from "../connect/environment.js";
import { warnOnce } from "../warnings.js";
import { UnsupportedError } from "./errors.js";
import type { DeduplicationOptions, JobsOptions, KeepJobs } from "./types.js";

export const BASE_OPTIONS = ["connection", "prefix", "skipVersionCheck", "skipWaitingForReady", "sharedConnection"];

const TEMPLATE_OPTIONS = [
  ...["attempts", "backoff", "priority", "removeOnComplete", "removeOnFail"],
  ...["keepLogs", "stackTraceLimit", "sizeLimit"],
];
export const JOB_OPTIONS = [...TEMPLATE_OPTIONS, "jobId", "delay", "timestamp", "deduplication", "debounce"];

const CONNECTION_OPTIONS = [
  ...["url", "host", "port", "path", "db", "username", "password", "tls"],
  ...["sentinels", "name", "sentinelUsername", "sentinelPassword", "skipVersionCheck"],
];

export const MAX_PRIORITY = 2 ** 21;

/** `false` and `null` ask for nothing, so they pass like `undefined`. */
function given(options: object): string[] {
  if (typeof options !== "object" || options === null) throw new TypeError("The options must be an object");
  return Object.entries(options).flatMap(([name, value]) => ((value ?? false) === false ? [] : [name]));
}

export function checkOptions(options: object, owner: string, supported: string[], needless: string[] = []): void {
  for (const name of given(options)) {
    if (needless.includes(name))
      warnOnce(`The ${owner} option "${name}" has no effect, since Ackline does not need it`);
    else if (!supported.includes(name)) throw new UnsupportedError(`The ${owner} option "${name}"`);
  }
}

export function checkConnection(connection: object): void {
  const names = given(connection);
  if ("sendCommand" in connection) return;
  // It would otherwise pass for options without a host, and so for localhost.
  if (["then", "duplicate", "connect", "socket"].some((name) => name in connection)) {
    throw new UnsupportedError("This kind of connection", "Pass the options of ioredis, a url, or a client");
  }
  const { tls } = connection as { tls?: unknown };
  const ofTls = typeof tls === "object" && tls !== null ? given(tls) : [];
  const unused = [
    ...names.filter((name) => !CONNECTION_OPTIONS.includes(name) && !UNSUPPORTED.includes(name)),
    ...ofTls.filter((name) => !/^(ca|cert|key|servername|rejectUnauthorized)$/.test(name)).map((name) => `tls.${name}`),
  ];
  for (const name of unused)
    warnOnce(`The connection option "${name}" has no effect, since Ackline connects by itself`);
}

export function checkTemplateOptions(options: JobsOptions): void {
  checkOptions(options, "job scheduler's job", TEMPLATE_OPTIONS);
  checkJobOptions(options);
}

export function checkJobOptions(options: JobsOptions): void {
  checkOptions(options, "job", JOB_OPTIONS);
  const { attempts, backoff, delay, timestamp, priority } = options;
  if (attempts) checkCount(attempts, "attempts");
  if (delay) checkDelay(delay, "delay");
  if (timestamp && !(timestamp > 0 && timestamp < 2 ** 47)) throw new RangeError("timestamp must be a time in ms");
  if (priority) checkPriority(priority);
  if (typeof backoff === "object" && backoff !== null) {
    checkOptions(backoff, "backoff", ["type", "delay", "jitter"]);
    if (typeof backoff.type !== "string") throw new TypeError("backoff needs a type");
    checkSpanOrZero(backoff.delay ?? 0, "backoff.delay");
    const { jitter = 0 } = backoff;
    if (!(jitter >= 0 && jitter <= 1)) throw new RangeError("Jitter should be between 0 and 1");
  } else if (backoff) checkSpanOrZero(backoff, "backoff");
  toKeep(options.removeOnComplete, "removeOnComplete");
  toKeep(options.removeOnFail, "removeOnFail");
  const deduplication = deduplicationOf(options);
  if (!deduplication) return;
  checkOptions(deduplication, "deduplication", ["id", "ttl", "extend", "replace"]);
  if (!deduplication.id) throw new TypeError("Deduplication id must be provided");
  checkSpanOrZero(deduplication.ttl ?? 0, "deduplication.ttl");
}

export function checkPriority(priority: number): void {
  if (!Number.isInteger(priority)) throw new RangeError("Priority should not be float");
  if (priority < 0 || priority > MAX_PRIORITY) throw new RangeError(`Priority should be between 0 and ${MAX_PRIORITY}`);
}

export function deduplicationOf(options: JobsOptions): DeduplicationOptions | undefined {
  return options.deduplication || options.debounce || undefined;
}

/** Gives `removeOnComplete` and `removeOnFail` one form. `{}` keeps every job, and `undefined` leaves it to the worker. */
export function toKeep(option: JobsOptions["removeOnComplete"], name: string): KeepJobs | undefined {
  if (option === undefined || option === null) return undefined;
  if (typeof option === "boolean") return option ? { count: 0 } : {};
  const keep = typeof option === "object" ? option : { count: option };
  checkOptions(keep, name, ["age", "count", "limit"]);
  const { age, count, limit } = keep;
  if ([age, count, limit].some((value) => !Number.isFinite(value ?? 0))) {
    throw new TypeError(`${name} must be true, false, a number, or an object of numbers`);
  }
  // A negative count keeps them all.
  return { age: age ?? undefined, count: (count ?? -1) < 0 ? undefined : count, limit: limit || undefined };
}
