// Tells when a run's code has come to rest, and whether it is moving because of the worker or of something else.

import * as timers from "node:timers";

// They are read once, so that a test's fake timers cannot stall a workflow.
const { setImmediate } = timers;
const { nextTick } = process;

const resolved = Promise.resolve();
let turn = 0;
let isTurnEnding = false;

/**
 * Numbers the current callback of the event loop, together with the microtasks that follow from it. An immediate would
 * end the turn too late, since the answer to a query can come before it.
 */
export function currentTurn(): number {
  if (!isTurnEnding) {
    isTurnEnding = true;
    resolved.then(endTurnAfterMicrotasks);
  }
  return turn;
}

/** The same, but the caller has to call `endTurn`. One that has an immediate anyway then pays nothing for the turn. */
export function openTurn(): number {
  return turn;
}

function endTurnAfterMicrotasks(): void {
  nextTick(endTurn);
}

export function endTurn(): void {
  turn++;
  isTurnEnding = false;
}

export class Activity {
  onRest: (() => void) | undefined;

  /** The turn in which the run has started, or has had its last reply. */
  #turn: number;
  #checkpoints = 0;
  #isRestDue = false;

  constructor(firstTurn: number) {
    this.#turn = firstTurn;
  }

  /** Whether the calling code has waited for something that a replay does not repeat, such as a timer or a query. */
  get isLate(): boolean {
    return this.#turn !== turn;
  }

  replied(): void {
    this.#turn = currentTurn();
    this.awaitRest();
  }

  checkpointSent(): void {
    this.#checkpoints++;
  }

  checkpointAnswered(): void {
    this.#checkpoints--;
    this.replied();
  }

  /** Has `onRest` called once the code has gone as far as it can. */
  awaitRest(): void {
    if (this.#isRestDue || !this.onRest) return;
    this.#isRestDue = true;
    setImmediate(this.#rest);
  }

  readonly #rest = (): void => {
    this.#isRestDue = false;
    if (this.#checkpoints === 0) this.onRest?.();
  };
}
