// The members and classes of BullMQ that throw. They have no types, so TypeScript finds their uses too.

import { UnsupportedError } from "./errors.js";

/** Both lists are words with spaces between them. */
export function refuseMembers(target: object, label: string, methods: string, properties = ""): void {
  const refusing = (name: string) => () => {
    throw new UnsupportedError(`${label}.${name}`);
  };
  for (const name of words(methods)) {
    Object.defineProperty(target, name, { value: refusing(name), configurable: true, writable: true });
  }
  for (const name of words(properties))
    Object.defineProperty(target, name, { get: refusing(name), configurable: true });
}

export function refusedClass(name: string, advice?: string): new (...args: never[]) => object {
  return class {
    constructor() {
      throw new UnsupportedError(name, advice);
    }
  };
}

function words(text: string): string[] {
  return text.match(/\S+/g) ?? [];
}
