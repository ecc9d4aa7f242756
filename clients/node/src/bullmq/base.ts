import { EventEmitter } from "node:events";
import { Backend } from "./backend.js";
import { UnsupportedError } from "./errors.js";
import type { Any, QueueBaseOptions } from "./types.js";
import { refuseMembers } from "./unsupported.js";

/** What a `Queue`, a `Worker` and a `QueueEvents` share. */
export class QueueBase<Options extends QueueBaseOptions = QueueBaseOptions> extends EventEmitter {
  readonly name: string;
  readonly opts: Options;
  readonly qualifiedName: string;
  /** It is set once `close` has been called. */
  closing: Promise<void> | undefined;
  /** @internal */
  declare readonly backend: Backend;

  /** @param refused Whether BullMQ has such an event and Ackline does not, so that its listener would never be called. */
  protected constructor(name: string, opts: Options, refused: (event: string) => boolean) {
    super();
    this.name = name;
    this.opts = { ...opts, prefix: opts.prefix ?? "bull" };
    this.qualifiedName = `${this.opts.prefix}:${name}`;
    Object.defineProperty(this, "backend", { value: new Backend(name, opts.connection ?? {}, opts.prefix) });
    this.on("newListener", (event) => {
      if (refused(String(event))) throw new UnsupportedError(`The event "${String(event)}" of ${new.target.name}`);
    });
  }

  /** A listener's error becomes the event `error`, which is printed if nothing listens for it. */
  override emit(event: string | symbol, ...args: Any[]): boolean {
    // That is how a listener is refused.
    if (event === "newListener") return super.emit(event, ...args);
    try {
      return super.emit(event, ...args);
    } catch (error) {
      if (event === "error") console.error(error);
      else this.emit("error", error);
      return false;
    }
  }

  /** Resolves once Redis has answered. Unlike BullMQ's, it gives no client. */
  async waitUntilReady(): Promise<void> {
    await this.backend.queue();
  }

  close(): Promise<void> {
    this.closing ??= this.backend.close();
    return this.closing;
  }

  disconnect(): Promise<void> {
    return this.close();
  }
}

refuseMembers(QueueBase.prototype, "QueueBase", "toKey trace", "client keys redisVersion databaseType");
