// The process `ackline kit`, and the messages of clients/kit-protocol.md.

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { findBinary } from "../binary.js";
import { parse } from "../json.js";
import { splitLines } from "../lines.js";
import type { RunMessage } from "../messages.js";
import type { StoredOutcome } from "../outcome.js";
import type { Reply } from "../requests.js";
import type { RunResult } from "./results.js";

/** Where a job stands after a run, or at rest. */
export interface Report {
  id: string;
  parent?: string | null;
  state: RunResult["state"];
  error?: string | null;
  delay_ms?: number | null;
  outcome?: StoredOutcome | null;
  waiting_for?: string[];
}

export type EngineRun = RunMessage & { parent: string | null; generation: number };

export type EngineEvent = EngineRun | ({ op: "reply" } & Reply) | ({ op: "ran" } & Report);

type Message = EngineEvent | ({ op: "rest" } & Report) | { op: "error"; message: string };

/** Runs one workflow with the worker's own code. */
export class Engine {
  readonly #process: ChildProcessWithoutNullStreams;
  readonly #onEvent: (event: EngineEvent) => void;
  #command: { resolve(rest: Report): void; reject(error: Error): void } | undefined;
  #failure: Error | undefined;

  constructor(hello: object, onEvent: (event: EngineEvent) => void) {
    const binary = findBinary();
    this.#onEvent = onEvent;
    this.#process = spawn(binary, ["kit"]);
    let printed = "";
    this.#process.on("error", (cause) => {
      const advice = "Put it on the PATH, or name it in ACKLINE_BINARY";
      this.#fail(new Error(`Testing a workflow needs the ackline binary (${cause.message}). ${advice}`, { cause }));
    });
    this.#process.on("close", (code, signal) => {
      const advice = "It has to be of the same version as this package";
      this.#fail(new Error(`"${binary} kit" has ended with ${signal ?? code}. ${advice}.\n${printed}`.trim()));
    });
    // A write fails only if the process has gone, and the listeners above say why.
    this.#process.stdin.on("error", () => {});
    this.#process.stderr.setEncoding("utf8").on("data", (text: string) => {
      printed += text;
    });
    const read = splitLines((line) => this.#receive(parse(line) as Message));
    this.#process.stdout.setEncoding("utf8").on("data", read);
    this.send(JSON.stringify(hello));
  }

  send(line: string): void {
    this.#process.stdin.write(`${line}\n`);
  }

  /** Sends `begin`, `cancel`, `resume` or `replay`, and resolves once the workflow is at rest. */
  command(message: object): Promise<Report> {
    return new Promise((resolve, reject) => {
      if (this.#failure) return reject(this.#failure);
      this.#command = { resolve, reject };
      this.#keepNodeAlive("ref");
      this.send(JSON.stringify(message));
    });
  }

  close(): void {
    this.#fail(new Error("The kit has been closed"));
  }

  #receive(message: Message): void {
    if (this.#failure) return;
    if (message.op === "error") this.#fail(new Error(message.message));
    else if (message.op === "rest") this.#takeCommand()?.resolve(message);
    else this.#onEvent(message);
  }

  #fail(error: Error): void {
    this.#failure ??= error;
    this.#process.stdin.end();
    this.#takeCommand()?.reject(this.#failure);
  }

  #takeCommand() {
    const command = this.#command;
    this.#command = undefined;
    // A workflow may stay suspended when the tests are over. The process then exits at the end of its stdin.
    this.#keepNodeAlive("unref");
    return command;
  }

  #keepNodeAlive(method: "ref" | "unref"): void {
    this.#process[method]();
    for (const pipe of this.#process.stdio) (pipe as Socket)[method]();
  }
}
