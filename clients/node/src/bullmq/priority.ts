// In BullMQ, jobs without a priority come first, and then 1 to 2,097,152. Ackline has 100 levels below its default.

import { warnOnce } from "../warnings.js";
import { MAX_PRIORITY } from "./options.js";

const EXACT = 60;
/** Each of the other levels covers priorities up to this many times those of the level before. */
const RATIO = (MAX_PRIORITY / EXACT) ** (1 / (100 - EXACT));

export function toAcklinePriority(priority: number): number {
  if (priority <= EXACT) return 0 - priority;
  return -Math.min(100, EXACT + Math.ceil(Math.log(priority / EXACT) / Math.log(RATIO)));
}

export function fromAcklinePriority(level: number): number {
  return level >= -EXACT ? Math.max(0, -level) : Math.floor(EXACT * RATIO ** (-level - EXACT));
}

/** Notices when two priorities of one queue fall on the same level. */
export class PriorityWatch {
  readonly #firstOnLevel = new Map<number, number>();

  constructor(readonly queue: string) {}

  note(priority = 0): void {
    if (!(priority > EXACT)) return;
    const level = toAcklinePriority(priority);
    if (!this.#firstOnLevel.has(level)) this.#firstOnLevel.set(level, priority);
    if (this.#firstOnLevel.get(level) === priority) return;
    warnOnce(`The queue "${this.queue}" has priorities above ${EXACT} that are too close for Ackline to tell apart`);
  }
}
