// Writes the JSON that `parse` reads back as an equal value, and refuses a value that has none.

import { types } from "node:util";

const MAX_DEPTH = 1000;
const MAX_SAFE_BIGINT = BigInt(Number.MAX_SAFE_INTEGER);
/** Text without control characters, quotes, backslashes and surrogates. */
const UNESCAPED = /^[ !#-[\]-\ud7ff]*$/;

/**
 * @param name What errors call the value, at the start of a path such as `payload.items[2].due`.
 * @throws A `TypeError` with the path of the part that would not arrive as it is, and what to use in its place.
 */
export function serialize(value: unknown, name: string, maxDepth = MAX_DEPTH): string {
  // No value at all, as from a function that returns nothing.
  return value === undefined ? "null" : new Writer(name, maxDepth).write(value);
}

export function checkSize(json: string, what: string, kibibytes: number): string {
  if (Buffer.byteLength(json) > kibibytes * 1024) throw new RangeError(`${what} is larger than ${kibibytes} KiB`);
  return json;
}

class Writer {
  readonly #name: string;
  readonly #maxDepth: number;
  readonly #parents: object[] = [];
  /** For each parent, the key of the member that is being written. */
  readonly #keys: (string | number)[] = [];

  constructor(name: string, maxDepth: number) {
    this.#name = name;
    this.#maxDepth = maxDepth;
  }

  write(value: unknown): string {
    switch (typeof value) {
      case "string":
        return quote(value);
      case "boolean":
        return String(value);
      case "number":
        return this.#number(value);
      case "bigint":
        if (value > MAX_SAFE_BIGINT || value < -MAX_SAFE_BIGINT) return String(value);
        return this.#refuse("is a bigint that would arrive as a number", "Use String(value) or Number(value)");
      case "object":
        return value === null ? "null" : this.#container(value);
      case "undefined":
        return this.#refuse("is undefined or a hole, which JSON cannot carry in an array", "Use null");
      default:
        return this.#refuse(`is a ${typeof value}, which JSON cannot carry`, "Leave it out");
    }
  }

  #number(value: number): string {
    if (!Number.isFinite(value)) this.#refuse("is NaN or infinite, which JSON cannot carry", "Use null or a string");
    if (Object.is(value, -0)) return "-0";
    // Plain digits would be read as a bigint.
    return Math.abs(value) > Number.MAX_SAFE_INTEGER ? value.toExponential() : String(value);
  }

  #container(value: object): string {
    if (!isPlain(value)) this.#refuse(`is ${kindOf(value)}, which JSON cannot carry`, adviceFor(value));
    if (this.#parents.includes(value)) this.#refuse("is a cycle, which JSON cannot carry", "Refer to it by an id");
    if (this.#parents.length === this.#maxDepth) {
      this.#refuse(`is nested more than ${this.#maxDepth} levels deep`, "Flatten it");
    }
    if (Object.getOwnPropertySymbols(value).some((key) => Object.prototype.propertyIsEnumerable.call(value, key))) {
      this.#refuse("has a symbol as a key, which JSON cannot carry", "Use structuredClone(value), which drops it");
    }
    const depth = this.#parents.push(value) - 1;
    const json = Array.isArray(value) ? this.#array(value, depth) : this.#object(value, depth);
    this.#parents.pop();
    return json;
  }

  #array(array: unknown[], depth: number): string {
    let json = "";
    for (let index = 0; index < array.length; index++) {
      this.#keys[depth] = index;
      json += index === 0 ? this.write(array[index]) : `,${this.write(array[index])}`;
    }
    if (Object.values(array).length > array.length) {
      this.#keys[depth] = String(Object.keys(array).at(-1));
      this.#refuse("is a named member of an array, which JSON cannot carry", "Use [...array] or an object");
    }
    return `[${json}]`;
  }

  #object(object: object, depth: number): string {
    let json = "";
    for (const key of Object.keys(object)) {
      const member = object[key as keyof object];
      if (member === undefined) continue;
      this.#keys[depth] = key;
      json += `${json === "" ? "" : ","}${quote(key)}:${this.write(member)}`;
    }
    return `{${json}}`;
  }

  #refuse(problem: string, advice: string): never {
    const steps = this.#keys.slice(0, this.#parents.length).map(toStep);
    if (steps.length > 20) steps.splice(10, steps.length - 20, "…");
    throw new TypeError(`${this.#name}${steps.join("")} ${problem}. ${advice}`);
  }
}

/** Calling `JSON.stringify` for every short string would double the cost of an ordinary value. */
function quote(text: string): string {
  return text.length < 100 && UNESCAPED.test(text) ? `"${text}"` : JSON.stringify(text);
}

/** It goes by the shape of the prototype, since an object from another realm, as under Jest, has its own. */
export function isPlain(value: object): boolean {
  const prototype: object | null = Object.getPrototypeOf(value);
  // `Array.prototype` is itself an array, and the prototype of a subclass is not.
  if (Array.isArray(value)) return Array.isArray(prototype);
  if (prototype === Object.prototype || prototype === null) return true;
  return Object.getPrototypeOf(prototype) === null && Object.keys(prototype).length === 0;
}

function kindOf(value: object): string {
  const name: unknown = value.constructor?.name;
  return name && name !== "Object" ? `an instance of ${name}` : "an object that inherits members";
}

function adviceFor(value: object): string {
  if (types.isDate(value)) return "Use value.toISOString()";
  if (Buffer.isBuffer(value)) return 'Use value.toString("base64")';
  if (types.isMap(value)) return "Use Object.fromEntries(value)";
  if (types.isPromise(value)) return "Await it";
  if (types.isNativeError(value)) return "Use value.message";
  if ("toJSON" in value) return "Use value.toJSON()";
  return Symbol.iterator in value ? "Use [...value]" : "Use a plain object, such as { ...value }";
}

function toStep(key: string | number): string {
  if (typeof key === "number") return `[${key}]`;
  return /^[A-Za-z_$][\w$]{0,63}$/.test(key) ? `.${key}` : `[${JSON.stringify(key.slice(0, 64))}]`;
}
