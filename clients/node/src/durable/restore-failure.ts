import { createError } from "./error-classes.js";
import type { Member, Stored } from "./store-failure.js";

/** Returns the like of what `storeFailure` was given. */
export function restoreFailure(value: unknown): unknown {
  const { message, thrown = message } = value as { message: string; thrown?: Stored };
  return restore(thrown);
}

function restore(stored: Stored): unknown {
  if (typeof stored !== "object" || stored === null) return stored;
  if (Array.isArray(stored)) return stored.map(restore);
  switch (stored.is) {
    case "undefined":
      return undefined;
    case "date":
      return new Date(stored.time);
    case "map":
      return new Map(stored.entries.map(restore) as [unknown, unknown][]);
    case "object":
      return define({}, stored.members);
    case "error": {
      const text = (name: string) => String(stored.members.find(([key]) => key === name)?.[1] ?? "");
      return define(createError(stored, text("name"), text("message")), stored.members);
    }
  }
}

/** An assignment would call the setters of the prototype. */
function define(target: object, members: Member[]): object {
  for (const [key, stored, enumerable] of members) {
    Object.defineProperty(target, key, { value: restore(stored), enumerable, writable: true, configurable: true });
  }
  return target;
}
