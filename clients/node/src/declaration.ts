import { checkCount, checkFlag, checkKnown, checkSpan, checkSpanOrZero, checkTimeout } from "./checks.js";

/**
 * Settings for every job of a type, whoever adds it. Durations are in milliseconds.
 * They override the worker's `[worker]` table. Its `[handlers.TYPE]` table and a job's own options override them.
 */
export interface HandlerSettings {
  /** How long one attempt may run. With `Infinity`, there is no limit. */
  timeout?: number;
  /** How long the handler has to stop once its signal has aborted. */
  killAfter?: number;
  maxAttempts?: number;
  /** The delay before the first retry. */
  backoff?: number;
  /** The longest delay before a retry. */
  maxBackoff?: number;
  /** How long a job can be snoozed in total. */
  maxSnooze?: number;
  /** How many times a job can crash its worker. */
  maxCrashes?: number;
  /** A run that is cut off by a crash, a shutdown or its timeout makes the job dead, and is not repeated. */
  atMostOnce?: boolean;
  /** How long the outcome is kept. With 0, none is stored. */
  resultTtl?: number;
  /** Start no attempt later than this long after the job was added. */
  expiresIn?: number;
  /** The payload comes as a `Buffer`, byte for byte, even if it is JSON. */
  raw?: boolean;
}

/** @internal What the hello says of one type. */
export interface Declaration {
  raw: boolean;
  options: Record<string, string | number | boolean>;
}

type Encoder = (value: unknown, option: string) => string | number | boolean;

const span: Encoder = (value, option) => `${checkSpan(value, option)}ms`;

const spanOrZero: Encoder = (value, option) => `${checkSpanOrZero(value, option)}ms`;

const OPTIONS: Record<Exclude<keyof HandlerSettings, "raw">, [name: string, encode: Encoder]> = {
  timeout: ["timeout", checkTimeout],
  killAfter: ["kill_after", spanOrZero],
  maxAttempts: ["max_attempts", checkCount],
  backoff: ["backoff", spanOrZero],
  maxBackoff: ["max_backoff", spanOrZero],
  maxSnooze: ["max_snooze", spanOrZero],
  maxCrashes: ["max_crashes", checkCount],
  atMostOnce: ["at_most_once", checkFlag],
  resultTtl: ["result_ttl", spanOrZero],
  expiresIn: ["expires_in", span],
};

/** @internal Checks the options of `handle`. */
export function toDeclaration(settings: HandlerSettings): Declaration {
  checkKnown(settings, [...Object.keys(OPTIONS), "raw", "parse"]);
  const options: Declaration["options"] = {};
  for (const [option, [name, encode]] of Object.entries(OPTIONS)) {
    const value = settings[option as keyof typeof OPTIONS];
    if (value !== undefined) options[name] = encode(value, option);
  }
  return { raw: checkFlag(settings.raw ?? false, "raw"), options };
}
