// Writes what a step has thrown, so that a replay can throw its like.

import { types } from "node:util";
import { fit } from "../messages.js";
import { isPlain, serialize } from "../serialize.js";
import { describe, isError } from "../trace.js";
import { type Lineage, lineageOf, ownPrototypes } from "./error-classes.js";

export type Member = [key: string, value: Stored, isEnumerable: boolean];

/** Each object says what it stands for, so that no data can pass for an error. */
export type Stored =
  | null
  | string
  | number
  | bigint
  | boolean
  | Stored[]
  | { is: "undefined" }
  | { is: "date"; time: number }
  | { is: "map"; entries: Stored[] }
  | { is: "object"; members: Member[] }
  | ({ is: "error"; members: Member[] } & Lineage);

const MAX_BYTES = 256 * 1024;
const MAX_DEPTH = 16;
/** Of a longer `message` or `stack`, only the start is kept. */
const MAX_TEXT = 16 * 1024;
/** The worker only shows this copy of the class and the message. */
const MAX_SUMMARY = 4000;
/** What the brackets and labels around one value take, at most. */
const OVERHEAD = 48;

/** Returns the `value` of a `fail_step`. */
export function storeFailure(thrown: unknown): string {
  const { class: name = "", message } = describe(thrown);
  const summary = { class: fit(name.slice(0, MAX_SUMMARY)), message: fit(message.slice(0, MAX_SUMMARY)) };
  return serialize({ ...summary, thrown: new Writer().write(thrown, MAX_BYTES) }, "failure");
}

class Writer {
  readonly #parents: object[] = [];
  #bytes = 0;

  /** Returns `undefined` for a value that would not come back as it is, or that takes the total past `limit`. */
  write(value: unknown, limit: number): Stored | undefined {
    if (!this.#spend(OVERHEAD, limit)) return undefined;
    if (value === undefined) return { is: "undefined" };
    try {
      if (typeof value === "object" && value !== null) return this.#nested(value, limit);
      return this.#spend(sizeOf(value), limit) ? (value as Stored) : undefined;
    } catch {
      // JSON cannot carry it, or it throws when it is read.
      return undefined;
    }
  }

  #spend(bytes: number, limit: number): boolean {
    if (this.#bytes + bytes > limit) return false;
    this.#bytes += bytes;
    return true;
  }

  #nested(value: object, limit: number): Stored | undefined {
    if (this.#parents.length === MAX_DEPTH || this.#parents.includes(value)) return undefined;
    this.#parents.push(value);
    try {
      return this.#object(value, limit);
    } finally {
      this.#parents.pop();
    }
  }

  #object(value: object, limit: number): Stored | undefined {
    if (isError(value)) return this.#error(value, limit);
    if (Array.isArray(value)) return this.#list(value, limit);
    if (types.isDate(value)) return Number.isNaN(value.getTime()) ? undefined : { is: "date", time: value.getTime() };
    if (types.isMap(value)) {
      const entries = this.#list(value as Map<unknown, unknown>, limit);
      return entries && { is: "map", entries };
    }
    // Instances inside an error are sockets, requests and headers. One that was itself thrown is the failure.
    if (!isPlain(value) && this.#parents.length > 1) return undefined;
    return { is: "object", members: this.#members(value, Object.keys(value), limit) };
  }

  #error(error: Error, limit: number): Stored | undefined {
    const prototype = Object.getPrototypeOf(error);
    const lineage = lineageOf(prototype);
    if (!this.#spend(sizeOf(lineage), limit)) return undefined;
    const keys = [error, ...ownPrototypes(prototype)].flatMap((holder) => Object.getOwnPropertyNames(holder));
    return { is: "error", ...lineage, members: this.#members(error, new Set(["name", "message", ...keys]), limit) };
  }

  /** A list that lacks an item would mislead, so it is kept whole or not at all. */
  #list(items: Iterable<unknown>, limit: number): Stored[] | undefined {
    const list: Stored[] = [];
    for (const item of items) {
      const stored = this.write(item, limit);
      if (stored === undefined) return undefined;
      list.push(stored);
    }
    return list;
  }

  #members(holder: object, keys: Iterable<string>, limit: number): Member[] {
    const members: Member[] = [];
    for (const key of keys) {
      const value = read(holder, key);
      if (value === undefined || typeof value === "function" || !this.#spend(sizeOf(key), limit)) continue;
      // Half of the room stays free, so that a large body cannot crowd out the status that follows it.
      const stored = this.write(value, (this.#bytes + limit) / 2);
      if (stored !== undefined) members.push([key, stored, Object.prototype.propertyIsEnumerable.call(holder, key)]);
    }
    return members;
  }
}

function read(holder: object, key: string): unknown {
  try {
    const value: unknown = Reflect.get(holder, key);
    const isText = typeof value === "string" && (key === "message" || key === "stack") && isError(holder);
    return isText ? value.slice(0, MAX_TEXT) : value;
  } catch {
    return undefined;
  }
}

function sizeOf(value: unknown): number {
  return Buffer.byteLength(serialize(value, "value"));
}
