import { connect } from "node:net";
import { checkCount, checkFunction, checkKnown, checkName } from "./checks.js";
import { Connection } from "./connection.js";
import { type Declaration, type HandlerSettings, toDeclaration } from "./declaration.js";
import { Worker, type WorkerOptions } from "./embedded/worker.js";
import { PermanentError, Snooze } from "./errors.js";
import type { Job } from "./job.js";
import { type AppEvents, Listeners } from "./listeners.js";
import { around, type Middleware } from "./middleware.js";
import type { Dispatch } from "./run.js";
import { flushTelemetry } from "./telemetry/index.js";
import { describe } from "./trace.js";
import type { AnyJobs, JobTypes, OutputOf, PayloadOf, TypeOf } from "./types.js";
import { watchUncaught } from "./uncaught.js";

export interface AppOptions {
  /** How many jobs one process runs at once. The default is 256. Use 1 for handlers that keep the CPU busy. */
  slots?: number;
  /** Called after this process's last job. The process then exits. A stopping worker waits for what is left of its grace. */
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

const CATCH_ALL = "*";

/** The handlers of a program that `ackline worker --pool` runs, or that starts a worker itself. */
export class App<Jobs extends JobTypes<Jobs> = AnyJobs> {
  readonly #handlers = new Map<string, Dispatch>();
  readonly #declarations = new Map<string, Declaration>();
  readonly #middleware: Middleware[] = [];
  readonly #listeners = new Listeners();
  readonly #slots: number;
  readonly #onExit: AppOptions["onExit"];
  #running = false;
  #pipeline: Dispatch = (payload, job) => this.#route(payload, job);

  constructor(options: AppOptions = {}) {
    checkKnown(options, ["slots", "onExit"]);
    this.#slots = checkCount(options.slots ?? 256, "slots");
    this.#onExit = options.onExit === undefined ? undefined : checkFunction(options.onExit, "onExit");
  }

  /** Sets the handler of a type. What it returns is the job's output. If it throws, the job is retried. */
  handle<Type extends TypeOf<Jobs>>(
    type: Type,
    handler: Handler<Jobs, Type>,
    options?: HandlerOptions<PayloadOf<Jobs, Type>>,
  ): this;
  /** Sets the catch-all handler, which gets the jobs that have no other. */
  handle(type: "*", handler: (payload: unknown, job: Job<Jobs>) => unknown, options?: HandlerOptions<unknown>): this;
  handle(type: string, handler: unknown, options: HandlerOptions<unknown> = {}): this {
    checkName(type, "type");
    const declaration = toDeclaration(options);
    this.#checkNotRunning(`The handler for "${type}"`);
    if (this.#handlers.has(type)) throw new Error(`There is already a handler for "${type}"`);
    const call = openingWorkflow(checkFunction(handler, "The handler") as Dispatch);
    const { parse } = options;
    this.#handlers.set(type, parse === undefined ? call : parsing(checkFunction(parse, "parse"), call));
    this.#declarations.set(type, declaration);
    return this;
  }

  /** Adds a middleware around every handler. The first is the outermost. */
  use(middleware: Middleware<Jobs>): this {
    this.#checkNotRunning("A middleware");
    this.#middleware.push(checkFunction(middleware, "The middleware") as Middleware);
    const route: Dispatch = (payload, job) => this.#route(payload, job);
    this.#pipeline = this.#middleware.reduceRight<Dispatch>((inner, each) => around(each, inner), route);
    return this;
  }

  /** Adds a listener for the jobs that this process runs. */
  on<Event extends keyof AppEvents>(event: Event, listener: AppEvents<Jobs>[Event]): this {
    this.#checkNotRunning("A listener");
    this.#listeners.add(event, listener);
    return this;
  }

  /** Starts a worker whose handlers run in this process, such as that of a web server. */
  async start(options: WorkerOptions): Promise<Worker> {
    if (this.#handlers.size === 0) throw new Error("The app has no handlers. Call handle() before start()");
    const worker = new Worker({ dispatch: this.dispatch, listeners: this.#listeners }, this.hello(), options);
    this.#running = true;
    return worker.started();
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
    const connection = new Connection(socket, { dispatch: this.dispatch, listeners: this.#listeners });
    // Until the first job comes, an uncaught error is a failure to start, and the worker has to see the process end.
    socket.prependOnceListener("data", () => watchUncaught(connection));
    socket.on("error", (error) => quit(`The connection to the worker failed: ${error.message}`));
    socket.on("end", async () => {
      // The jobs will be given to another worker, and must not run on here.
      if (!connection.idle) quit("The worker has gone while jobs were running");
      await this.#listeners.idle();
      await flushTelemetry();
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
    if (this.#declarations.get(CATCH_ALL)?.raw && declared.some(([, { raw }]) => !raw)) {
      throw new TypeError("The catch-all handler can be raw only if all the other handlers are");
    }
    return {
      op: "hello",
      protocol: 1,
      slots: this.#slots,
      types: this.#handlers.has(CATCH_ALL) ? undefined : declared.map(([type]) => type),
      raw: declared.filter(([, { raw }]) => raw).map(([type]) => type),
      options: Object.fromEntries(declared.map(([type, { options }]) => [type, options])),
      settled: this.#listeners.isEmpty ? undefined : true,
    };
  }

  /** @internal */
  declarationOf(type: string | null): Declaration | undefined {
    return select(this.#declarations, type);
  }

  /** @internal */
  readonly dispatch: Dispatch = (payload, job) => this.#pipeline(payload, job);

  #route(payload: unknown, job: Job): unknown {
    const handler = select(this.#handlers, job.type);
    if (handler) return handler(payload, job);
    if (job.type === null) throw new PermanentError("The job has no type, and this program has several handlers");
    throw new Error(`There is no handler for "${job.type}"`);
  }

  #checkNotRunning(what: string): void {
    if (this.#running) throw new Error(`${what} was added after run() or start()`);
  }
}

function select<Value>(byType: Map<string, Value>, type: string | null): Value | undefined {
  if (type === null && byType.size === 1) return byType.values().next().value;
  return byType.get(type ?? CATCH_ALL) ?? byType.get(CATCH_ALL);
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
