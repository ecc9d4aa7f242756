import { QueueBase } from "./base.js";
import { BASE_OPTIONS, checkOptions } from "./options.js";
import type { QueueBaseOptions } from "./types.js";
import { watched } from "./waiting.js";

/** It is only for `job.waitUntilFinished`. Ackline has no stream of events, so listening for one throws. */
export class QueueEvents extends QueueBase {
  constructor(name: string, opts: QueueBaseOptions & { autorun?: boolean } = {}) {
    checkOptions(opts, "QueueEvents", [...BASE_OPTIONS, "autorun"], ["blockingTimeout"]);
    super(name, opts, (event) => !["error", "removeListener"].includes(event));
    watched.push(this.backend.stream);
  }

  override close(): Promise<void> {
    if (!this.closing) watched.splice(watched.indexOf(this.backend.stream), 1);
    return super.close();
  }

  /** There is nothing to run. */
  async run(): Promise<void> {}
}
