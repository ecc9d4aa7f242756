import type { Socket } from "node:net";
import { checkCount, checkKnown, checkQueue, checkSpan } from "../checks.js";
import { type RedisSource, toEnvironment } from "../connect/environment.js";
import { Connection, type Program } from "../connection.js";
import { captureContext } from "../context.js";
import { WorkerProcess } from "./process.js";

export interface WorkerOptions {
  /**
   * A list of queues, which share `concurrency` in that order.
   * Or an object that gives each queue a concurrency of its own, such as `{ emails: 50, video: 2 }`.
   */
  queues: readonly string[] | Readonly<Record<string, number>>;
  /** How many jobs of a list of queues run at once. The default is the worker's setting, which is 16. */
  concurrency?: number;
  /** Without it, the worker reads its variables and its config file. */
  redis?: RedisSource;
  prefix?: string;
  /** How many milliseconds `close` gives the running jobs. The default is the worker's setting, which is 25 s. */
  grace?: number;
}

/** A worker whose handlers run in this process. `App.start` makes it. */
export class Worker {
  readonly #processes: WorkerProcess[];
  readonly #program: Program;

  /** @internal */
  constructor(program: Program, hello: object, options: WorkerOptions) {
    checkKnown(options, ["queues", "concurrency", "redis", "prefix", "grace"]);
    const environment = toEnvironment(options.redis, options.prefix);
    const grace = options.grace === undefined ? [] : [`--grace=${checkSpan(options.grace, "grace")}ms`];
    const context = captureContext()();
    const serve = (socket: Socket) => {
      const connection = context(() => new Connection(socket, program));
      socket.on("error", () => {}).on("close", () => connection.abandon());
      // A connection for each job, so that giving up on one harms no other.
      connection.send(JSON.stringify({ ...hello, slots: 1 }));
    };
    const onError = (error: Error) => console.error(`${error.message}\nIt is being started again.`);
    this.#program = program;
    this.#processes = toFlags(options).map(
      (flags) => new WorkerProcess({ flags: [...flags, ...grace], environment, serve, onError }),
    );
  }

  /** @internal */
  async started(): Promise<this> {
    try {
      await Promise.all(this.#processes.map(({ ready }) => ready));
      return this;
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  /** Takes no more jobs, and waits for the running ones. Those that outlast the grace go back to their queue. */
  async close(): Promise<void> {
    await Promise.all(this.#processes.map((each) => each.stop()));
    await this.#program.listeners.idle();
  }
}

/** Those of each child process. */
function toFlags({ queues, concurrency }: WorkerOptions): string[][] {
  if (typeof queues !== "object" || queues === null || Object.keys(queues).length === 0) {
    throw new TypeError("queues must be a list of names, or an object with a concurrency for each name");
  }
  const queue = (name: string) => `--queue=${checkQueue(name)}`;
  const slots = (count: unknown) => `--concurrency=${checkCount(count, "A concurrency")}`;
  if (Array.isArray(queues))
    return [[...queues.map(queue), ...(concurrency === undefined ? [] : [slots(concurrency)])]];
  if (concurrency !== undefined) throw new TypeError("concurrency cannot go with queues that each have their own");
  return Object.entries(queues).map(([name, count]) => [queue(name), slots(count)]);
}
