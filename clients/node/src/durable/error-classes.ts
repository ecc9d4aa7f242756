// Gives a replayed error its class, even in a process that has never seen the original.

import * as errors from "../errors.js";
import { OutputUnavailableError } from "../outcome.js";

/** A class, in a form that can be stored. */
export interface Lineage {
  /** The nearest class that every process has: a built-in one, or one of Ackline's. */
  base: string;
  /** The names of the application's classes, from the base down. */
  classes: string[];
}

type Class = { prototype: object };

const MAX_CLASSES = 32;

const { DOMException } = globalThis as unknown as { DOMException: new (message: string, name: string) => Error };

const BUILT_IN = { Error, AggregateError, EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError };
const BASES = new Map<string, Class>(Object.entries({ ...BUILT_IN, DOMException, ...errors, OutputUnavailableError }));
const BASE_NAMES = new Map([...BASES].map(([name, { prototype }]) => [prototype, name]));

/** For each replayed error of an application's class, the most specific real prototype that is known so far. */
const replayed = new WeakMap<object, Lineage & { known: object }>();
let isInstanceofExtended = false;

/** The prototypes of the application's classes, starting with this one. */
export function ownPrototypes(first: object | null): object[] {
  const prototypes: object[] = [];
  let prototype = first;
  // The last prototype is that of `Object`, in whichever realm.
  while (prototype && !BASE_NAMES.has(prototype) && Object.getPrototypeOf(prototype)) {
    if (prototypes.push(prototype) === MAX_CLASSES) break;
    prototype = Object.getPrototypeOf(prototype);
  }
  return prototypes;
}

export function lineageOf(prototype: object): Lineage {
  const own = ownPrototypes(prototype).reverse();
  const base = BASE_NAMES.get(own[0] ? Object.getPrototypeOf(own[0]) : prototype) ?? "Error";
  return { base, classes: own.map((each) => String(each.constructor?.name).slice(0, 256)) };
}

/** Makes an error without calling the constructor of its class, whose arguments are unknown. */
export function createError({ base, classes }: Lineage, name: string, message: string): Error {
  const known = (BASES.get(base) ?? Error).prototype;
  const error = base === "DOMException" ? new DOMException(message, name) : new Error();
  const className = classes.at(-1);
  if (className === undefined) return Object.setPrototypeOf(error, known);

  extendInstanceof();
  replayed.set(error, { base, classes, known });
  // It stands in for the class until that is seen, so that `constructor.name` is right.
  const standIn = Object.defineProperty(class {}, "name", { value: className });
  return Object.setPrototypeOf(error, Object.setPrototypeOf(standIn.prototype, known));
}

/** Every class that extends `Error` inherits this. There is no other way to find a class by its name. */
function extendInstanceof(): void {
  if (isInstanceofExtended) return;
  isInstanceofExtended = true;
  const usual = Error[Symbol.hasInstance];
  Reflect.defineProperty(Error, Symbol.hasInstance, {
    configurable: true,
    writable: true,
    value(this: Class, candidate: object): boolean {
      return usual.call(this, candidate) || adopt(candidate, this.prototype);
    },
  });
}

/** Gives a replayed error the prototype, if that is of its class or of an ancestor. */
function adopt(candidate: object, prototype: object): boolean {
  const stored = replayed.get(candidate);
  if (!stored || !Object.prototype.isPrototypeOf.call(stored.known, prototype)) return false;
  const { base, classes } = lineageOf(prototype);
  if (base !== stored.base || classes.some((name, depth) => name !== stored.classes[depth])) return false;

  stored.known = prototype;
  const isOwnClass = classes.length === stored.classes.length;
  Reflect.setPrototypeOf(isOwnClass ? candidate : Object.getPrototypeOf(candidate), prototype);
  return true;
}
