export interface Reply {
  request: number;
  error?: string | null;
  status?: "ready" | "run" | "failed" | "suspended";
  value?: unknown;
  step?: unknown;
}

/** The requests of one channel that have no reply yet. */
export class Requests {
  readonly #waiting = new Map<number, (reply: Reply) => void>();
  #last = 0;

  /** Returns the number for a new request. */
  add(onReply: (reply: Reply) => void): number {
    this.#waiting.set(++this.#last, onReply);
    return this.#last;
  }

  answer(reply: Reply): void {
    const onReply = this.#waiting.get(reply.request);
    this.#waiting.delete(reply.request);
    onReply?.(reply);
  }

  forget(request: number): void {
    this.#waiting.delete(request);
  }
}
