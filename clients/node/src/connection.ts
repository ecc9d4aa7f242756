import type { Socket } from "node:net";
import { type Context, captureContext } from "./context.js";
import { endTurn, openTurn } from "./durable/activity.js";
import { PermanentError } from "./errors.js";
import { parse } from "./json.js";
import { splitLines } from "./lines.js";
import { type Channel, fit, type RunMessage, retiring, threw, type WorkerMessage } from "./messages.js";
import { origins } from "./origin.js";
import { Requests } from "./requests.js";
import { type Dispatch, Run } from "./run.js";

const FLUSH_AT = 64 * 1024;

/** The program's end of the worker's socket. */
export class Connection implements Channel {
  readonly requests = new Requests();

  readonly #socket: Socket;
  readonly #dispatch: Dispatch;
  readonly #newContext = captureContext();
  readonly #runs = new Map<number, { run: Run; enter: Context }>();
  #unsent = "";
  #isFlushDue = false;
  #isRetiring = false;

  constructor(socket: Socket, dispatch: Dispatch) {
    this.#socket = socket;
    this.#dispatch = dispatch;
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
    const end = (line: string) => {
      origin.hasEnded = true;
      this.#runs.delete(message.run);
      this.#end(line);
    };
    this.#runs.set(message.run, { run, enter });
    void enter(() => run.callAcklineHandler(this.#dispatch, end));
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
