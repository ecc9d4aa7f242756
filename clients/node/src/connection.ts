import type { Socket } from "node:net";
import { parse } from "./json.js";
import type { Channel, Reply, RunMessage, WorkerMessage } from "./messages.js";
import { type Dispatch, Run } from "./run.js";

const FLUSH_AT = 64 * 1024;

/** The program's end of the worker's socket. */
export class Connection implements Channel {
  readonly #socket: Socket;
  readonly #dispatch: Dispatch;
  readonly #runs = new Map<number, Run>();
  readonly #requests = new Map<number, (reply: Reply) => void>();
  #lastRequest = 0;
  #partialLine = "";
  #unsent = "";

  constructor(socket: Socket, dispatch: Dispatch) {
    this.#socket = socket;
    this.#dispatch = dispatch;
    socket.setEncoding("utf8").on("data", (chunk: string) => this.#read(chunk));
  }

  get idle(): boolean {
    return this.#runs.size === 0;
  }

  /** Writes at once, since the handler may go on to block the event loop, or to crash. */
  send(line: string): void {
    this.#unsent += `${line}\n`;
    this.#flush();
  }

  request(op: string, run: number, members: string): Promise<Reply> {
    const request = ++this.#lastRequest;
    return new Promise((resolve, reject) => {
      this.#requests.set(request, (reply) =>
        reply.error ? reject(new Error(`The ${op} failed: ${reply.error}`)) : resolve(reply),
      );
      this.send(`{"op":"${op}","run":${run},"request":${request},${members}}`);
    });
  }

  #read(chunk: string): void {
    let start = 0;
    for (let end = chunk.indexOf("\n"); end !== -1; end = chunk.indexOf("\n", start)) {
      const line = this.#partialLine + chunk.slice(start, end);
      this.#partialLine = "";
      start = end + 1;
      this.#receive(parse(line) as WorkerMessage);
    }
    this.#partialLine += chunk.slice(start);
  }

  #receive(message: WorkerMessage): void {
    switch (message.op) {
      case "run":
        this.#start(message);
        break;
      case "cancel":
        this.#runs.get(message.run)?.cancel(message.reason);
        break;
      case "reply":
        this.#requests.get(message.request)?.(message);
        this.#requests.delete(message.request);
        break;
    }
  }

  #start(message: RunMessage): void {
    const run = new Run(message, this);
    this.#runs.set(message.run, run);
    void run.perform(this.#dispatch, (line) => {
      this.#runs.delete(message.run);
      // The jobs that end in one turn of the event loop share a write.
      if (this.#unsent === "") setImmediate(this.#flush);
      this.#unsent += `${line}\n`;
      if (this.#unsent.length >= FLUSH_AT) this.#flush();
    });
  }

  readonly #flush = (): void => {
    if (this.#unsent !== "") this.#socket.write(this.#unsent);
    this.#unsent = "";
  };
}
