import type { Socket } from "node:net";
import { type Context, captureContext } from "./context.js";
import { endTurn, openTurn } from "./durable/activity.js";
import { PermanentError, Snooze } from "./errors.js";
import { parse } from "./json.js";
import { splitLines } from "./lines.js";
import type { Listeners } from "./listeners.js";
import { type Channel, fit, type RunMessage, retiring, threw, type WorkerMessage } from "./messages.js";
import { origins } from "./origin.js";
import { Requests } from "./requests.js";
import { type Dispatch, Run } from "./run.js";
import { traceRun } from "./telemetry/index.js";
import type { Finish } from "./telemetry/types.js";

const FLUSH_AT = 64 * 1024;

export interface Program {
  dispatch: Dispatch;
  /** If there are any, the hello has asked to hear what becomes of each run. */
  listeners: Listeners;
}

interface Started {
  run: Run;
  enter: Context;
  finish?: Finish;
}

/** The program's end of the worker's socket. */
export class Connection implements Channel {
  readonly requests = new Requests();

  readonly #socket: Socket;
  readonly #program: Program;
  readonly #newContext = captureContext();
  readonly #runs = new Map<number, Started>();
  /** The runs that have ended, and that Redis has yet to record. */
  readonly #unsettled = new Map<number, Started>();
  #unsent = "";
  #isFlushDue = false;
  #isRetiring = false;

  constructor(socket: Socket, program: Program) {
    this.#socket = socket;
    this.#program = program;
    const read = splitLines((line) => this.#receive(line));
    socket.setEncoding("utf8").on("data", read);
  }

  get idle(): boolean {
    return this.#runs.size === 0;
  }

  /** Writes at once, since the handler may go on to block the event loop, or to crash. */
  send(line: string): void {
    this.#unsent += `${line}\n`;
    this.flush();
  }

  sendLater(line: string): void {
    this.#unsent += `${line}\n`;
  }

  /** Writes to the worker's log. What is printed instead would become the error of a job that crashes later. */
  logError(message: string): void {
    if (this.#socket.writable) this.send(JSON.stringify({ op: "log", level: "error", message: fit(message) }));
    else console.error(message);
  }

  /** Lets the running jobs finish, starts no other, and has the worker replace this process. */
  retire(): void {
    this.#isRetiring = true;
  }

  /** For a process that lives on after the worker has closed the connection, and so has given up on its jobs. */
  abandon(): void {
    const running = [...this.#runs.values()];
    this.#runs.clear();
    for (const { run, enter, finish } of running) {
      enter(() => {
        run.cancel("lost");
        const { failure } = run;
        finish?.(failure);
        if (!failure) return;
        const isLast = run.attempt >= run.maxAttempts;
        this.#program.listeners.emit("failed", run, failure.thrown, isLast ? "dead" : "retrying");
      });
    }
  }

  flush(): void {
    if (this.#unsent !== "") this.#socket.write(this.#unsent);
    this.#unsent = "";
  }

  #flushSoon(): void {
    if (!this.#isFlushDue) setImmediate(this.#afterEvents);
    this.#isFlushDue = true;
  }

  readonly #afterEvents = (): void => {
    this.#isFlushDue = false;
    endTurn();
    this.flush();
  };

  #receive(line: string): void {
    let message: WorkerMessage;
    try {
      message = parse(line) as WorkerMessage;
    } catch (error) {
      this.#refuse(line, error as Error);
      return;
    }
    switch (message.op) {
      case "run":
        if (this.#isRetiring) this.#handBack(message);
        else this.#start(message);
        break;
      case "cancel": {
        const { reason } = message;
        const running = this.#runs.get(message.run);
        running?.enter(() => running.run.cancel(reason));
        break;
      }
      case "settled":
        this.#settle(message.run, message.state);
        break;
      case "reply":
        this.requests.answer(message);
        break;
    }
  }

  #start(message: RunMessage): void {
    // A query that the handler starts cannot be answered before the immediate, so that is soon enough to end its turn.
    this.#flushSoon();
    const origin = { id: message.id, type: message.type, queue: message.queue, hasEnded: false };
    const run = new Run(message, this, origin, openTurn());
    const context = this.#newContext();
    const enter: Context = (work) => context(() => origins.run(origin, work));
    const started: Started = { run, enter };
    const end = (line: string) => {
      origin.hasEnded = true;
      if (!this.#runs.delete(message.run)) return;
      if (!this.#program.listeners.isEmpty) this.#unsettled.set(message.run, started);
      started.finish?.(run.failure);
      this.#end(line);
    };
    this.#runs.set(message.run, started);
    enter(() =>
      traceRun(run, (finish) => {
        started.finish = finish;
        void run.callAcklineHandler(this.#program.dispatch, end);
      }),
    );
  }

  #settle(number: number, state: string): void {
    const ended = this.#unsettled.get(number);
    this.#unsettled.delete(number);
    if (!ended) return;
    const { run, enter } = ended;
    const { listeners } = this.#program;
    const { output, thrown } = (run.result ?? {}) as { output?: unknown; thrown?: unknown };
    const hasThrown = run.result !== undefined && "thrown" in run.result;
    if (state === "succeeded") {
      enter(() => listeners.emit("completed", run, output));
    } else if (state === "dead" || (state === "retrying" && hasThrown && !(thrown instanceof Snooze))) {
      const error = hasThrown ? thrown : new Error("The worker has made the job dead, and its outcome says why");
      enter(() => listeners.emit("failed", run, error, state));
    }
  }

  #handBack({ run }: RunMessage): void {
    this.#end(JSON.stringify({ op: "snooze", run, delay: "0s", reason: "its process is being replaced" }));
  }

  /** For a line that is nested too deeply to parse. Unless it is a run, only a crash ends the job that waits for it. */
  #refuse(line: string, error: Error): void {
    const run = /^\{"op":"run","run":(\d+)/.exec(line)?.[1];
    if (run) this.#end(threw(Number(run), new PermanentError(`The job cannot be read: ${error.message}`)));
    else this.#socket.destroy(error);
  }

  #end(line: string): void {
    // The jobs that end in one turn of the event loop share a write.
    this.#flushSoon();
    this.#unsent += `${this.#isRetiring ? retiring(line) : line}\n`;
    if (this.#unsent.length >= FLUSH_AT) this.flush();
  }
}
