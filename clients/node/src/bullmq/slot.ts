// One connection of the pool protocol (docs/pool.md), which runs one job at a time.

import type { Socket } from "node:net";
import { splitLines } from "../lines.js";
import type { RunMessage, WorkerMessage } from "../messages.js";

/** One run, as the connection sees it. */
export interface Delivery {
  message: RunMessage;
  /** Its `reason` is the worker's, or `lost` if the connection has closed. */
  signal: AbortSignal;
  send(line: string): void;
  /** The job's state once Redis has recorded the end of the run, or `lost`. */
  settled: Promise<string>;
}

export function serveSlot(socket: Socket, hello: object, onRun: (delivery: Delivery) => void): void {
  const runs = new Map<number, { controller: AbortController; settle(state: string): void }>();
  const send = (line: string) => void (socket.writable && socket.write(`${line}\n`));

  function receive(message: WorkerMessage): void {
    if (message.op === "run") {
      const controller = new AbortController();
      const settled = new Promise<string>((settle) => runs.set(message.run, { controller, settle }));
      onRun({ message, signal: controller.signal, send, settled });
    } else if (message.op === "cancel") {
      runs.get(message.run)?.controller.abort(message.reason);
    } else if (message.op === "settled") {
      runs.get(message.run)?.settle(message.state);
      runs.delete(message.run);
    }
  }

  socket.setEncoding("utf8").on("error", () => {});
  socket.on(
    "data",
    splitLines((line) => receive(JSON.parse(line))),
  );
  socket.on("close", () => {
    for (const { controller, settle } of runs.values()) {
      controller.abort("lost");
      settle("lost");
    }
  });
  send(JSON.stringify({ op: "hello", protocol: 1, slots: 1, raw: ["*"], settled: true, ...hello }));
}
