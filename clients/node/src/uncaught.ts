// Node ends a process on an error that nothing catches, and the worker would blame whichever job was running in it.

import type { Connection } from "./connection.js";
import { nameOf, type Origin, origins } from "./origin.js";
import { describe } from "./trace.js";

/** Unhandled rejections come here too, unless the application listens for them itself or has turned them off. */
export function watchUncaught(connection: Connection): void {
  process.on("uncaughtException", (thrown, source) => {
    const origin = origins.getStore();
    const isRejection = source === "unhandledRejection";
    const { message, trace = message } = describe(thrown);
    const report = `${isRejection ? "Unhandled rejection" : "Uncaught exception"} ${whence(origin)}:\n${trace}`;

    // The handler may never settle now. A crash stops all that it has started, and the worker finds the culprit among
    // several jobs. An application with a listener of its own has chosen what happens instead.
    if (origin && !origin.hasEnded && process.listenerCount("uncaughtException") === 1) {
      connection.flush();
      console.error(report);
      process.exit(1);
    }

    connection.logError(report);
    // An exception may have cut shared code short, but a job's forgotten promise has harmed nothing else.
    if (!(isRejection && origin)) connection.retire();
  });
}

function whence(origin: Origin | undefined): string {
  if (!origin) return "outside any job";
  return `from ${nameOf(origin)}${origin.hasEnded ? ", which has ended" : ""}`;
}
