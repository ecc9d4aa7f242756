import { connect } from "node:net";
import { checkCount, checkFunction, checkKnown, checkName } from "./checks.js";
import { Connection } from "./connection.js";
import { type Declaration, type HandlerSettings, toDeclaration } from "./declaration.js";
import { PermanentError, Snooze } from "./errors.js";
import type { Job } from "./job.js";
import type { Dispatch } from "./run.js";
import { describe } from "./trace.js";
import type { AnyJobs, JobTypes, OutputOf, PayloadOf, TypeOf } from "./types.js";
import { watchUncaught } from "./uncaught.js";

export interface AppOptions {
  /** How many jobs one process runs at once. The default is 256. Use 1 for handlers that keep the CPU busy. */
  slots?: number;
  /** Called after this process's last job. The process then exits, and the worker kills it if that takes long. */
  onExit?: () => unknown;
}

export type Handler<Jobs extends JobTypes<Jobs> = AnyJobs, Type extends TypeOf<Jobs> = TypeOf<Jobs>> = (
  payload: PayloadOf<Jobs, Type>,
  job: Job<Jobs>,
) => OutputOf<Jobs, Type> | PromiseLike<OutputOf<Jobs, Type>>;

export interface HandlerOptions<Payload> extends HandlerSettings {
  /** Checks the payload, and returns what the handler gets. If it throws anything but a `Snooze`, the job is dead. */
  parse?: (payload: unknown) => Payload | PromiseLike<Payload>;
}

/** The handlers of a program that `ackline worker --pool` runs. */
export class App<Jobs extends JobTypes<Jobs> = AnyJobs> {
  readonly #handlers = new Map<string, Dispatch>();
  readonly #declarations = new Map<string, Declaration>();
  readonly #slots: number;
  readonly #onExit: AppOptions["onExit"];
  #running = false;

  constructor(options: AppOptions = {}) {
    checkKnown(options, ["slots", "onExit"]);
    this.#slots = checkCount(options.slots ?? 256, "slots");
    this.#onExit = options.onExit === undefined ? undefined : checkFunction(options.onExit, "onExit");
  }

  /** Sets the handler of a type. What it returns is the job's output. If it throws, the job is retried. */
  handle<Type extends TypeOf<Jobs>>(
    type: Type,
    handler: Handler<Jobs, Type>,
    options: HandlerOptions<PayloadOf<Jobs, Type>> = {},
  ): this {
    checkName(type, "type");
    const declaration = toDeclaration(options);
    if (this.#running) throw new Error(`The handler for "${type}" was added after run()`);
    if (this.#handlers.has(type)) throw new Error(`There is already a handler for "${type}"`);
    const call = openingWorkflow(checkFunction(handler, "The handler") as Dispatch);
    const { parse } = options;
    this.#handlers.set(type, parse === undefined ? call : parsing(checkFunction(parse, "parse"), call));
    this.#declarations.set(type, declaration);
    return this;
  }

  /** Takes jobs from the worker that started this program, and ends the process when the worker lets go of it. */
  run(): void {
    if (this.#running) throw new Error("The app is running already");
    if (this.#handlers.size === 0) throw new Error("The app has no handlers. Call handle() before run()");
    const path = process.env.ACKLINE_SOCKET;
    if (!path) {
      const command = `ackline worker --queue QUEUE --pool -- node ${process.argv[1] ?? "worker.js"}`;
      quit(`ACKLINE_SOCKET is not set. Start this program through a worker:\n  ${command}`);
    }
    this.#running = true;
    // A child process that runs this file again must not take this process's place.
    delete process.env.ACKLINE_SOCKET;

    // systemd sends SIGTERM to every process of a service, and running jobs should still get the worker's grace.
    process.on("SIGTERM", () => {});

    const socket = connect(path);
    const connection = new Connection(socket, this.dispatch);
    // Until the first job comes, an uncaught error is a failure to start, and the worker has to see the process end.
    socket.prependOnceListener("data", () => watchUncaught(connection));
    socket.on("error", (error) => quit(`The connection to the worker failed: ${error.message}`));
    socket.on("end", async () => {
      // The jobs will be given to another worker, and must not run on here.
      if (!connection.idle) quit("The worker has gone while jobs were running");
      try {
        await this.#onExit?.();
      } catch (error) {
        const { message, trace = message } = describe(error);
        quit(`onExit failed:\n${trace}`);
      }
      // The application's own connections would keep the process alive.
      process.exit(0);
    });
    connection.send(JSON.stringify(this.hello()));
  }

  /** @internal */
  hello(): object {
    const declared = [...this.#declarations];
    return {
      op: "hello",
      protocol: 1,
      slots: this.#slots,
      types: declared.map(([type]) => type),
      raw: declared.filter(([, { raw }]) => raw).map(([type]) => type),
      options: Object.fromEntries(declared.map(([type, { options }]) => [type, options])),
    };
  }

  /** @internal */
  declarationOf(type: string | null): Declaration | undefined {
    const all = this.#declarations;
    if (type !== null) return all.get(type);
    return all.size === 1 ? all.values().next().value : undefined;
  }

  /** @internal */
  readonly dispatch: Dispatch = (payload, job) => {
    const handlers = this.#handlers;
    if (job.type === null && handlers.size !== 1) {
      throw new PermanentError("The job has no type, and this program has several handlers");
    }
    const handler = job.type === null ? handlers.values().next().value : handlers.get(job.type);
    if (!handler) throw new Error(`There is no handler for "${job.type}"`);
    return handler(payload, job);
  };
}

/** A run sees only the branches that are made after its first use of `job.workflow`, which may be inside one of them. */
function openingWorkflow(handler: Dispatch): Dispatch {
  if (!/\.workflow\b/.test(Function.prototype.toString.call(handler))) return handler;
  return (payload, job) => {
    void job.workflow;
    return handler(payload, job);
  };
}

function parsing(parse: (payload: unknown) => unknown, handler: Dispatch): Dispatch {
  return async (payload, job) => {
    let parsed: unknown;
    try {
      parsed = await parse(payload);
    } catch (cause) {
      if (cause instanceof Snooze) throw cause;
      throw new PermanentError(`The payload is not valid: ${cause instanceof Error ? cause.message : cause}`, {
        cause,
      });
    }
    return handler(parsed, job);
  };
}

function quit(message: string): never {
  console.error(message);
  process.exit(1);
}
