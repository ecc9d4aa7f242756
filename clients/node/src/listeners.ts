import { checkFunction } from "./checks.js";
import type { Job } from "./job.js";
import { describe } from "./trace.js";
import type { AnyJobs, JobTypes } from "./types.js";

/** Each comes once Redis has recorded it, in the process that has run the job. */
export interface AppEvents<Jobs extends JobTypes<Jobs> = AnyJobs> {
  completed: (job: Job<Jobs>, output: unknown) => unknown;
  /** It comes for each failed attempt. After the last one, `state` is `dead`. */
  failed: (job: Job<Jobs>, error: unknown, state: "retrying" | "dead") => unknown;
}

type Listener = (...args: unknown[]) => unknown;

/** @internal A listener's error is printed, and changes nothing for the job or for other listeners. */
export class Listeners {
  readonly #byEvent = new Map<string, Listener[]>();
  readonly #running = new Set<Promise<void>>();

  get isEmpty(): boolean {
    return this.#byEvent.size === 0;
  }

  add(event: string, listener: unknown): void {
    if (event !== "completed" && event !== "failed") {
      throw new TypeError(`Unknown event "${event}". The events are: completed, failed`);
    }
    this.#byEvent.set(event, [
      ...(this.#byEvent.get(event) ?? []),
      checkFunction(listener, "The listener") as Listener,
    ]);
  }

  emit<Event extends keyof AppEvents>(event: Event, ...args: Parameters<AppEvents[Event]>): void {
    for (const listener of this.#byEvent.get(event) ?? []) {
      const running = call(event, listener, args).then(() => void this.#running.delete(running));
      this.#running.add(running);
    }
  }

  /** Resolves once the listeners that have been called have ended. */
  async idle(): Promise<void> {
    await Promise.all(this.#running);
  }
}

async function call(event: string, listener: Listener, args: unknown[]): Promise<void> {
  try {
    await listener(...args);
  } catch (error) {
    const { message, trace = message } = describe(error);
    console.error(`A listener for "${event}" has failed:\n${trace}`);
  }
}
