// Shows a workflow's run the branches that its code makes. For all other code, the combinators do what they did.

import { origins } from "../origin.js";

let areWrapped = false;

/** The wrappers stay, since another library may have wrapped them in turn by the end of the run. */
export function wrapCombinators(): void {
  if (areWrapped) return;
  areWrapped = true;
  for (const kind of ["all", "allSettled", "any", "race"] as const) {
    const wrapper = new Proxy(Promise[kind], {
      apply(original, self, args) {
        const branches = self === Promise ? origins.getStore()?.branches?.() : undefined;
        if (!branches || !args[0]?.[Symbol.iterator]) return Reflect.apply(original, self, args);
        try {
          return branches.join([...args[0]], kind, (members) => Reflect.apply(original, self, [members]));
        } catch (thrown) {
          return Promise.reject(thrown);
        }
      },
    });
    // An assignment would throw under --frozen-intrinsics.
    Reflect.set(Promise, kind, wrapper);
  }
}
