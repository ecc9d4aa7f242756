// Describes what was thrown. It leaves out an error's properties, since those of HTTP clients hold requests' secrets.

import { basename, dirname, sep } from "node:path";
import { inspect, types } from "node:util";

/** Of a longer trace, the worker keeps only both ends. */
const MAX_BYTES = 16 * 1024;
const MAX_ERRORS = 10_000;
/** The outermost message is also sent by itself, so it can leave room for the others. */
const MAX_OUTER_MESSAGE = 1000;
const MIN_MESSAGE = 32;
const FRAME = /^\s+at |^\/.+:\d+$/;
const NODE_FRAME = /[ (]node:|\((<anonymous>|index \d+)\)$/;
/** In a bundle, this code shares its file with the application's, so no frame is known to be its own. */
const OWN_FOLDER =
  typeof __filename === "string" && basename(__filename) === "trace.js" ? dirname(__filename) + sep : undefined;

export interface Description {
  class?: string;
  message: string;
  trace?: string;
}

interface Entry {
  /** How it relates to the error that holds it, and its class. */
  label: string;
  message: string;
  frames: string[];
  repeats: number;
}

export function describe(thrown: unknown): Description {
  try {
    if (!isError(thrown)) return { message: toText(thrown) };
    return { class: classOf(thrown), message: toText(thrown.message), trace: toTrace(toEntries(thrown)) };
  } catch {
    return { message: "The handler threw an object that throws when it is read" };
  }
}

export function toText(value: unknown): string {
  return typeof value === "string" ? value : inspect(value);
}

/** Lists an error and all that it wraps, each once and outermost first. */
function toEntries(outermost: Error): Entry[] {
  const entries = new Map<string, Entry>();
  const seen = new Set<unknown>();
  const pending: [relation: string, thrown: unknown][] = [["", outermost]];
  for (let next = pending.pop(); next && seen.size < MAX_ERRORS; next = pending.pop()) {
    const [relation, thrown] = next;
    if (seen.has(thrown)) continue;
    seen.add(thrown);
    const entry = toEntry(relation, thrown);
    if (thrown === outermost) entry.message = shorten(entry.message, MAX_OUTER_MESSAGE);
    // A group may hold the same failure hundreds of times.
    const key = `${entry.label}\n${entry.message}`;
    const earlier = entries.get(key);
    if (earlier) earlier.repeats++;
    else entries.set(key, entry);
    for (const inner of innerErrors(thrown).reverse()) pending.push(inner);
  }
  return [...entries.values()];
}

function innerErrors(thrown: unknown): [relation: string, thrown: unknown][] {
  if (typeof thrown !== "object" || thrown === null) return [];
  const { cause, errors, error, suppressed } = thrown as Record<string, unknown>;
  const inner = Array.isArray(errors) ? errors.map((each): [string, unknown] => ["Includes: ", each]) : [];
  // A `SuppressedError`, from `using`.
  if (suppressed !== undefined) inner.push(["Includes: ", error], ["Suppressed: ", suppressed]);
  inner.push(["Caused by: ", cause]);
  return inner.filter(([, each]) => each !== undefined && each !== null);
}

function toEntry(relation: string, thrown: unknown): Entry {
  if (isError(thrown)) {
    // The top of the stack is not used, since it misses a name or a message that was set later.
    const frames = String(thrown.stack)
      .split("\n")
      .filter((line) => FRAME.test(line));
    return {
      label: `${relation}${classOf(thrown)}: `,
      message: toText(thrown.message),
      frames: shown(frames),
      repeats: 1,
    };
  }
  const { message = thrown } = thrown as { message?: unknown };
  const text = typeof message === "string" ? message : inspect(message, { depth: -1 });
  return { label: relation, message: text, frames: [], repeats: 1 };
}

/** Leaves out this library's frames, and those of Node that only lead to the application's. */
function shown(frames: string[]): string[] {
  if (frames.every((frame) => NODE_FRAME.test(frame))) return frames;
  const kept: string[] = [];
  let isInApplication = false;
  for (const frame of [...frames].reverse()) {
    if (!NODE_FRAME.test(frame)) isInApplication = OWN_FOLDER === undefined || !frame.includes(OWN_FOLDER);
    if (isInApplication) kept.push(frame);
  }
  return kept.reverse();
}

/** Leaves out frames until the trace fits. Only when none is left does it shorten the longest messages. */
function toTrace(entries: Entry[]): string {
  let frames = Math.max(...entries.map((entry) => entry.frames.length));
  let length = MAX_BYTES;
  for (;;) {
    const trace = entries.map((entry) => format(entry, frames, length)).join("\n");
    if (Buffer.byteLength(trace) <= MAX_BYTES || length <= MIN_MESSAGE) return trace;
    if (frames > 0) frames = Math.floor(frames * 0.75);
    else length = Math.floor(length * 0.75);
  }
}

function format({ label, message, frames, repeats }: Entry, maxFrames: number, maxLength: number): string {
  const heading = `${label}${shorten(message, maxLength)}${repeats > 1 ? ` (${repeats} times)` : ""}`;
  return [heading, ...frames.slice(0, maxFrames)].join("\n");
}

function shorten(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length)}…` : text;
}

function classOf(error: Error): string {
  return toText(error.name === "Error" ? error.constructor.name : error.name);
}

export function isError(value: unknown): value is Error {
  return value instanceof Error || types.isNativeError(value);
}
