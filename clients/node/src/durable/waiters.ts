// Counts the code that waits for a promise.

const waitersOf = new WeakMap<object, Waiters>();

/** `await` calls the `then` of a subclass, which it does not do for a plain promise. */
class Watched<Value> extends Promise<Value> {
  static override get [Symbol.species](): PromiseConstructor {
    return Promise;
  }

  // biome-ignore lint/suspicious/noThenProperty: it is a promise.
  override then<Next = Value, Caught = never>(
    onValue?: ((value: Value) => Next | PromiseLike<Next>) | null,
    onError?: ((error: unknown) => Caught | PromiseLike<Caught>) | null,
  ): Promise<Next | Caught> {
    const next = super.then(onValue, onError);
    // `await` and the combinators pass both. A lone callback holds nothing up until its own promise is awaited.
    if (onValue && onError) waitersOf.get(this)?.add();
    else waitersOf.get(this)?.watch(next);
    return next;
  }

  override finally(onEnd?: (() => void) | null): Promise<Value> {
    const next = super.then().finally(onEnd);
    waitersOf.get(this)?.watch(next);
    return next;
  }
}

/** The code that waits for one promise, or for those that are chained to it. */
export class Waiters {
  readonly #onChange: (difference: number) => void;
  readonly #promises: object[] = [];
  #count = 0;

  constructor(onChange: (difference: number) => void) {
    this.#onChange = onChange;
  }

  /** It leaves alone whatever is not a plain promise, which includes one that is watched already. */
  watch(promise: unknown): void {
    if (!(promise instanceof Promise) || Object.getPrototypeOf(promise) !== Promise.prototype) return;
    if (!Reflect.setPrototypeOf(promise, Watched.prototype)) return;
    waitersOf.set(promise, this);
    this.#promises.push(promise);
  }

  add(): void {
    this.#count++;
    this.#onChange(1);
  }

  /** Makes the promises plain again, since a subclass is slower to await, and would lose a race that it has won. */
  release(): void {
    for (const promise of this.#promises) {
      Reflect.setPrototypeOf(promise, Promise.prototype);
      waitersOf.delete(promise);
    }
    this.#onChange(-this.#count);
  }
}
