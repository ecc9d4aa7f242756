import { AsyncLocalStorage, AsyncResource } from "node:async_hooks";

const storage = new AsyncLocalStorage<CleanUp>();
let underWay = 0;

/** The functions that a handler has passed to `onCancel`, in the run that follows a cancel. */
export class CleanUp {
  readonly #functions: (() => unknown)[] = [];
  #hasBegun = false;

  get hasBegun(): boolean {
    return this.#hasBegun;
  }

  /** Whether the calling code is part of the clean-up, and not a branch of the handler that a timer has woken. */
  get isCaller(): boolean {
    return storage.getStore() === this;
  }

  /** The function keeps the async context in which it was added, such as its tenant. */
  add(work: () => unknown): void {
    this.#functions.push(AsyncResource.bind(() => storage.run(this, work)));
  }

  begin(): void {
    this.#hasBegun = true;
    underWay++;
  }

  /** `currentBranch` knows this method by its name. */
  async callAcklineCleanUp(): Promise<void> {
    for (let work = this.#functions.pop(); work; work = this.#functions.pop()) await work();
  }

  end(): void {
    // Before Node 24, an enabled storage slows every promise in the process.
    if (this.#hasBegun && --underWay === 0) storage.disable();
  }
}
