const HUNDRED_YEARS = 100 * 365 * 86_400_000;

/** Refuses a misspelt option, which would otherwise do nothing. */
export function checkKnown(options: object, known: readonly string[]): void {
  if (typeof options !== "object" || options === null) throw new TypeError("The options must be an object");
  for (const name of Object.keys(options)) {
    if (!known.includes(name)) throw new TypeError(`Unknown option "${name}". The options are: ${known.join(", ")}`);
  }
}

export function checkQueue(name: unknown): string {
  if (typeof name === "string" && /^[\w.-]{1,128}$/.test(name)) return name;
  throw new TypeError("A queue's name must be 1 to 128 of A-Z a-z 0-9 _ . -");
}

export function checkPrefix(value: unknown): string {
  const prefix = checkName(value, "prefix");
  if (/[{}]/.test(prefix)) throw new TypeError("prefix must not have braces");
  return prefix;
}

export function checkName(value: unknown, what: string): string {
  if (typeof value === "string" && /^[^\p{Cc}\p{Cs}]+$/u.test(value) && Buffer.byteLength(value) <= 256) return value;
  throw new TypeError(`${what} must be a string of 1 to 256 bytes, without control characters`);
}

export function checkText(value: unknown, what: string): string {
  if (typeof value === "string" && !/\p{Cs}/u.test(value)) return value;
  throw new TypeError(`${what} must be a well-formed string`);
}

export function checkCount(value: unknown, what: string): number {
  if (typeof value === "number" && Number.isInteger(value) && value >= 1 && value < 2 ** 32) return value;
  throw new RangeError(`${what} must be a whole number from 1 to ${2 ** 32 - 1}`);
}

/** Returns whole milliseconds. A negative delay means now. */
export function checkDelay(value: unknown, what: string): number {
  if (typeof value === "number" && Number.isFinite(value) && value <= HUNDRED_YEARS) {
    return Math.max(0, Math.ceil(value));
  }
  throw new RangeError(`${what} must be a number of milliseconds, and at most 100 years`);
}

export function checkSpanOrZero(value: unknown, what: string): number {
  if (typeof value === "number" && value < 0) throw new RangeError(`${what} must not be negative`);
  return checkDelay(value, what);
}

export function checkSpan(value: unknown, what: string): number {
  const milliseconds = checkDelay(value, what);
  if (milliseconds === 0) throw new RangeError(`${what} must be more than 0 milliseconds`);
  return milliseconds;
}

/** Returns a time limit as the worker reads it. */
export function checkTimeout(value: unknown, what: string): string {
  return value === Number.POSITIVE_INFINITY ? "none" : `${checkSpan(value, what)}ms`;
}

export function checkFlag(value: unknown, what: string): boolean {
  if (typeof value !== "boolean") throw new TypeError(`${what} must be true or false`);
  return value;
}

export function checkFunction<Value>(value: Value, what: string): Value {
  if (typeof value !== "function") throw new TypeError(`${what} must be a function`);
  return value;
}
