import { randomUUID } from "node:crypto";

// Node 20 cannot read the raw digits of a number. So they pass through `JSON.parse` as a string with this prefix, which
// no data can guess.
const MARK = `bigint-${randomUUID()}:`;
const LONG_NUMBER = /(?:^|[:,[\s])-?\d{16}/;
const TOKEN = /\\.|"|-?\d[\d.eE+-]*/g;

const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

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

export function isJson(bytes: Buffer): boolean {
  try {
    JSON.parse(utf8.decode(bytes as Uint8Array));
    return true;
  } catch {
    return false;
  }
}
