import { randomUUID } from "node:crypto";

// Node 20 can neither read nor write the raw digits of a number. So they pass through its JSON functions as a string
// with this prefix, which no data can guess.
const MARK = `bigint-${randomUUID()}:`;
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, "g");
const LONG_NUMBER = /(?:^|[:,[\s])-?\d{16}/;
const TOKEN = /\\.|"|-?\d[\d.eE+-]*/g;

/** Like `JSON.parse`, but an integer that a number would round becomes a bigint. */
export function parse(text: string): unknown {
  if (!LONG_NUMBER.test(text)) return JSON.parse(text);
  let inString = false;
  const marked = text.replace(TOKEN, (token) => {
    if (token === '"') inString = !inString;
    return !inString && /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${MARK}${token}"` : token;
  });
  return JSON.parse(marked, (_, value: unknown) =>
    typeof value === "string" && value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value,
  );
}

/** Like `JSON.stringify`, but it writes bigints, and refuses the values that would silently turn into others. */
export function stringify(value: unknown, what: string): string {
  if (value === undefined || value === null) return "null";
  try {
    const text: string | undefined = JSON.stringify(value, replace);
    return text?.includes(MARK) ? text.replace(MARKED, "$1") : (text ?? "null");
  } catch (cause) {
    throw new TypeError(`${what} has no JSON form: ${cause instanceof Error ? cause.message : cause}`, { cause });
  }
}

/** Like `stringify`, with a limit on the size. */
export function bounded(value: unknown, what: string, kibibytes: number): string {
  const json = stringify(value, what);
  if (Buffer.byteLength(json) > kibibytes * 1024) throw new RangeError(`${what} is larger than ${kibibytes} KiB`);
  return json;
}

function replace(key: string, value: unknown): unknown {
  if (typeof value === "bigint") return MARK + value;
  const kind = lossyKind(value);
  if (kind) throw new TypeError(`found ${kind}${key && ` at "${key}"`}`);
  return value;
}

function lossyKind(value: unknown): string | undefined {
  if (typeof value === "number") return Number.isFinite(value) ? undefined : String(value);
  if (typeof value === "function" || typeof value === "symbol") return `a ${typeof value}`;
  if (value instanceof Map || value instanceof Set || value instanceof Promise) return `a ${value.constructor.name}`;
  return undefined;
}
